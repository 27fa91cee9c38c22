"""Attestations for tests, by the steps in docs/cutover.md, with throwaway keys, made-up approvers and a mock of GitHub.

    signer = Signer(sandbox, folder)
    signer.prepare_host()
    signer.use(artifact_of_a_smoke)  # or, on the development backend, signer.make_up_smoke()
    signer.install(sandbox, signer.attest())
"""

import base64
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

from harness import github
from harness.manual import examples
from harness.paths import CHECKOUT
from harness.sandbox import Sandbox
from harness.schema import Json
from harness.waiting import PATIENCE_S
from smoke.artifact import VERSION, seal, utc_now

PRODUCTION_BACKEND = "linux-bwrap-supervisor"

# What `attest` requires of a smoke.
CHECKS = """host_primitives token artifacts exec_argv refusals forged_evidence limits cancel browser evidence ledger
    deny_battery deny_battery_proxy_only one_subject""".split()
LAYERS = "seccomp mounts noexec network pid ipc user init cgroup quota teardown evidence".split()
PROXY_LAYERS = ["firewall", "proxy"]
RECEIPTS = [(op, "ok") for op in ("artifact_write", "artifact_read", "exec_argv", "browser_action")]
RECEIPTS += [("exec_argv", status) for status in ("timeout", "error", "cancelled")]


def _openssl(*args: str | Path) -> bytes:
    return subprocess.run(["openssl", *args], check=True, capture_output=True, timeout=PATIENCE_S).stdout


def _signature(key: Path, purpose: str, document: Json) -> str:
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    signed = key.with_name("signed")
    signed.write_text(f"humanwork-sandbox {purpose}\n{canonical}", "utf-8")
    return base64.b64encode(_openssl("pkeyutl", "-sign", "-rawin", "-inkey", key, "-in", signed)).decode()


def made_up_approvals() -> list[Json]:
    return [entry | {"approver": f"test-{entry['role']}"} for entry in json.loads(examples("cutover.md", "json")[0])]


class Signer:
    def __init__(self, sandbox: Sandbox, folder: Path, smoke: Json | None = None) -> None:
        self.sandbox = sandbox
        self.folder = folder
        self.github = github.GitHub()
        sandbox.undo.callback(self.github.close)

        # `attest` always reads this policy, so it cannot learn the address of the real GitHub.
        self.policy = folder / "policy"
        shutil.copytree(CHECKOUT / "policy", self.policy, ignore=shutil.ignore_patterns("cutover.json"))
        self.approvals = made_up_approvals()
        self.rules: Json = json.loads((CHECKOUT / "policy/cutover.json").read_text()) | {
            "approvers": [approval["approver"] for approval in self.approvals],
            "github": {"apiUrl": self.github.url, "repository": github.REPOSITORY, "workflow": github.WORKFLOW},
        }
        self.put("policy/cutover", self.rules)
        self.put("approvals", self.approvals)
        self.env = {
            "PATH": f"{sandbox.programs}:{sandbox.env['PATH']}",
            "HUMANWORK_SANDBOX_POLICY_DIR": str(self.policy),
            "RUN_ID": str(github.RUN_ID),
            "GH_TOKEN": github.TOKEN,
            "GITHUB_TOKEN": "",
        }

        make_key, self.command = examples("cutover.md", "sh")
        self._shell(make_key).check_returncode()
        self.public_key = (folder / "cutover-keys.pem").read_text()
        if smoke is not None:
            self.use(smoke)

    def put(self, name: str, paper: object) -> None:
        (self.folder / f"{name}.json").write_text(json.dumps(paper))

    def rules_hash(self) -> str:
        return "sha256:" + hashlib.sha256((self.policy / "cutover.json").read_bytes()).hexdigest()

    def prepare_host(self) -> None:
        """Gives the host this signer's rules and turns launchers off, until the test ends. It must precede the smoke."""
        if self.sandbox.is_dev:
            self.sandbox.env["HUMANWORK_SANDBOX_POLICY_DIR"] = str(self.policy)
        else:
            rules = (self.policy / "cutover.json").read_bytes()
            self.sandbox.override_file(self.sandbox.programs.parent / "policy/cutover.json", rules)
        with self.sandbox.manifest() as manifest:
            manifest["launchers"] = False

    def use(self, smoke: Json) -> None:
        """Takes a smoke that the host ran, and the host's key. GitHub gets a green run of the host's commit."""
        self.put("smoke", smoke)
        shutil.copyfile(self.sandbox.runtime_dir / "registry/receipt.pub", self.folder / "receipt.pub")
        self.github.pass_commit(smoke["host"].get("commit"))

    def make_up_smoke(self, host: Json | None = None, started_at: str | None = None) -> Json:
        """Takes the artifact that this host would give if it were eligible, with receipts by a key that is made here."""
        host = (host or self.sandbox.control({"control": "health"})["checks"]["hostPrimitives"]) | {
            "sandboxBackend": PRODUCTION_BACKEND
        }
        started_at = started_at or utc_now()
        build = {name: host[name] for name in ("sandboxBackend", "supervisorBuildId", "operationManifestHash")}

        key = self.folder / "receipt.key"
        _openssl("genpkey", "-algorithm", "ed25519", "-out", key)
        _openssl("pkey", "-in", key, "-pubout", "-out", self.folder / "receipt.pub")
        key_id = "sha256:" + hashlib.sha256(_openssl("pkey", "-in", key, "-pubout", "-outform", "DER")[-32:]).hexdigest()

        def receipt(op: str, status: str) -> Json:
            record = build | {"op": op, "status": status, "correlationId": f"smoke_{started_at}"}
            return {"receiptVersion": 1, "keyId": key_id, "signature": _signature(key, "receipt v1", record), "record": record}

        def battery(network: str, layers: list[str]) -> Json:
            probes = [{"name": layer, "layer": layer, "verdict": "held"} for layer in layers]
            return build | {"network": network, "holds": True, "probes": probes}

        smoke = seal(
            {
                "smokeVersion": VERSION,
                "status": "GO",
                "startedAt": started_at,
                "checks": [{"name": name, "status": "GO", "detail": "é\x1f/\U0001f600"} for name in CHECKS],
                "host": host,
                "battery": battery("off", LAYERS),
                "batteryProxyOnly": battery("proxy-only", LAYERS + PROXY_LAYERS),
                "receipts": [receipt(op, status) for op, status in RECEIPTS],
            }
        )
        self.put("smoke", smoke)
        self.github.pass_commit(host["commit"])
        return smoke

    def attempt(self) -> subprocess.CompletedProcess[str]:
        done = self._shell(self.command)
        done.stdout = (self.folder / "cutover-attestation.json").read_text()
        return done

    def attest(self) -> Json:
        done = self.attempt()
        assert done.returncode == 0, done.stderr
        attestation: Json = json.loads(done.stdout)
        return attestation

    def refusal(self) -> str:
        """What `attest` says when it signs nothing."""
        done = self.attempt()
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        return done.stderr

    def sign(self, attestation: Json, **changes: object) -> Json:
        """Changes the statement and signs it with OpenSSL, which has none of the scruples of `attest`."""
        statement = attestation["statement"] | changes
        purpose = f"cutover attestation v{attestation['attestationVersion']}"
        return attestation | {
            "statement": statement,
            "signature": _signature(self.folder / "attestation.key", purpose, statement),
        }

    def install(self, sandbox: Sandbox, attestation: Json) -> None:
        """Until the test ends."""
        sandbox.override_file("cutover-keys.pem", self.public_key)
        sandbox.override_file("cutover-attestation.json", json.dumps(attestation))

    def _shell(self, script: str) -> subprocess.CompletedProcess[str]:
        env = self.sandbox.env | self.env
        return subprocess.run(["sh", "-ec", script], cwd=self.folder, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
