"""Attestations for tests, with throwaway keys and made-up approvers, by the steps in docs/cutover.md."""

import json
import subprocess
from pathlib import Path

from harness.manual import examples
from harness.sandbox import Sandbox
from harness.schema import Json

CI_RUN = {
    "url": "https://ci.invalid/runs/1",
    "headSha": "0" * 40,
    "conclusion": "success",
    "jobs": [{"name": "tests", "conclusion": "success"}],
}


class Signer:
    def __init__(self, sandbox: Sandbox, folder: Path, smoke: Json) -> None:
        self.sandbox = sandbox
        self.folder = folder
        make_key, self._attest = examples("cutover.md", "sh")
        approvals = json.loads(examples("cutover.md", "json")[0])
        self.approvals = [{**entry, "approver": f"test-{entry['role']}"} for entry in approvals]

        folder.mkdir(exist_ok=True)
        self._shell(make_key).check_returncode()
        self.public_key = (folder / "cutover-keys.pem").read_text()
        for name, paper in {"smoke": smoke, "ci": CI_RUN, "approvals": self.approvals}.items():
            self.put(name, paper)

    def put(self, name: str, paper: object) -> None:
        (self.folder / f"{name}.json").write_text(json.dumps(paper))

    def attempt(self) -> subprocess.CompletedProcess[str]:
        done = self._shell(self._attest)
        done.stdout = (self.folder / "cutover-attestation.json").read_text()
        return done

    def attest(self) -> Json:
        done = self.attempt()
        assert done.returncode == 0, done.stderr
        attestation: Json = json.loads(done.stdout)
        return attestation

    def sign(self, attestation: Json, **changes: object) -> Json:
        """Changes the statement and signs it with OpenSSL, which has none of the scruples of `attest`."""
        statement = attestation["statement"] | changes
        canonical = json.dumps(statement, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        (self.folder / "signed").write_text(f"humanwork-sandbox cutover attestation v1\n{canonical}", "utf-8")
        done = self._shell("openssl pkeyutl -sign -rawin -inkey attestation.key -in signed | base64 -w0")
        return attestation | {"statement": statement, "signature": done.stdout}

    def install(self, sandbox: Sandbox, attestation: Json) -> None:
        """Until the test ends."""
        sandbox.override_file("cutover-keys.pem", self.public_key)
        sandbox.override_file("cutover-attestation.json", json.dumps(attestation))

    def _shell(self, script: str) -> subprocess.CompletedProcess[str]:
        env = self.sandbox.env | {"PATH": f"{self.sandbox.programs}:{self.sandbox.env['PATH']}"}
        return subprocess.run(["sh", "-ec", script], cwd=self.folder, env=env, capture_output=True, text=True)
