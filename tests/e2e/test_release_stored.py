"""The second promise: what users stored with the release opens, whole, in this build."""

import hashlib
import json
import os
import shutil
import subprocess

import pytest

from harness import PATIENCE_S, wait_until
from harness.library import use_library
from harness.worker import serve
from release import IN_FLIGHT, ORG, RUN, exchanges, read_lines, unpack

EXCHANGES = exchanges()
LISTING = read_lines("listing.jsonl.xz")
JOURNAL = read_lines("journal.jsonl.xz")
SAVED = {a["path"]: a["sha256"] for e in EXCHANGES.values() for a in e.result["artifacts"] or [] if "sha256" in a}


@pytest.fixture
def host(sandbox):
    """Has the release's store, registry state and policy, with the operator's files."""
    unpack("store.tar.xz", sandbox.root)
    os.utime(sandbox.root / "runs" / ORG / RUN)  # A run expires a day after its last use.
    unpack("registry.tar.xz", sandbox.runtime_dir)
    unpack("policy.tar.xz", sandbox.config_dir)
    sandbox.env["HUMANWORK_SANDBOX_POLICY_DIR"] = str(sandbox.config_dir / "policy")
    sandbox.org_id, sandbox.run_id = ORG, RUN
    return sandbox


def verify(host, result, *options):
    return json.loads(host.ctl("verify", "--json", "--production", "-", *options, input=json.dumps(result)).stdout)


def described(entry):
    """The archive of the store keeps times to the second."""
    return entry["path"], entry["bytes"], entry["executable"], entry["modifiedMs"] // 1000


def listing(host):
    files = host.control({"control": "listArtifacts", "orgId": ORG, "runId": RUN})["artifacts"]
    return [*map(described, files)]


def test_the_results_cover_every_kind_and_status_on_the_production_backend():
    results = [exchange.result for exchange in EXCHANGES.values()]
    assert {r["op"] for r in results if r["status"] == "ok"} == {"artifact_read", "artifact_write", "exec_argv", "browser_action"}
    assert {r["status"] for r in results} == {"ok", "denied", "timeout", "cancelled", "error"}
    assert {(r["sandboxBackend"], r["supervisorVersion"]) for r in results} == {("linux-bwrap-supervisor", "0.1.0")}


@pytest.mark.parametrize("id", EXCHANGES)
def test_a_result_verifies_against_its_dispatch_and_policy(host, tmp_path, id):
    exchange, dispatch = EXCHANGES[id], tmp_path / "dispatch.json"
    dispatch.write_text(exchange.dispatch)
    assert exchange.verdict["evidenceHolds"]
    assert verify(host, exchange.result, "--dispatch", dispatch).items() >= exchange.verdict.items()

    (verdict,), _ = use_library(
        host, "verify", exchange.dispatch, host.config_dir / "policy", host.config_dir, lines=[json.dumps(exchange.result)]
    )
    assert (verdict["fields"], verdict["event"]) == ([], exchange.verdict["ledgerEvent"])
    assert verdict["record"] == exchange.result["receipt"]["record"]


def test_a_result_verifies_on_another_host_with_the_key_alone(sandbox, tmp_path):
    key = unpack("registry.tar.xz", tmp_path) / "registry/receipt.pub"
    for id, exchange in EXCHANGES.items():
        assert verify(sandbox, exchange.result, "--key", key, "--any-policy")["findings"] == [], id


@pytest.mark.parametrize("id", ["op_exec", "op_browser"])
def test_a_result_is_refused_with_any_field_changed_or_missing(host, id):
    exchange = EXCHANGES[id]
    result, other = exchange.result, EXCHANGES["op_denied"].result
    faulty = {f"no {field}": {k: v for k, v in result.items() if k != field} for field in result}
    faulty |= {f"another {field}": result | {field: other[field]} for field in result if other[field] != result[field]}
    policy = (host.config_dir / "policy", host.config_dir)
    verdicts, _ = use_library(host, "verify", exchange.dispatch, *policy, lines=[*map(json.dumps, faulty.values())])
    assert [fault for fault, verdict in zip(faulty, verdicts, strict=True) if not verdict["fields"]] == []


def test_a_run_is_listed_and_read_whole(host):
    assert listing(host) == [*map(described, LISTING)]
    assert {entry["path"]: hashlib.sha256(host.get(entry["path"])).hexdigest() for entry in LISTING} == SAVED


def test_the_worker_serves_a_run(host):
    worker = serve(host, standbys=0)
    assert {path: hashlib.sha256(worker.ask("GET", worker.artifact(path)).body).hexdigest() for path in SAVED} == SAVED


def test_a_run_is_checked_out_changed_and_deleted(host):
    code = "import os; print(os.listdir('empty folder'), os.stat('tool').st_mode & 0o100 > 0); os.remove('src/deep/er/note.txt')"
    result = host.python(code, checkout=["src/", "empty folder/", "tool"])
    assert (result["status"], result["stdout"]) == ("ok", "[] True\n"), result["stderr"]
    assert [path for path, *_ in listing(host)] == [e["path"] for e in LISTING if e["path"] != "src/deep/er/note.txt"]
    assert host.control({"control": "deleteRun", "orgId": ORG, "runId": RUN})["deleted"]
    assert listing(host) == []


def test_the_policy_has_the_hash_that_the_release_gave_it(host):
    result = host.run(["own-true"])
    assert (result["status"], result["exitCode"]) == ("ok", 0)
    assert result["operationManifestHash"] == EXCHANGES["op_own_runtime"].result["operationManifestHash"]


def test_an_operators_copies_of_every_policy_file_work_over_the_shipped_ones(sandbox, tmp_path):
    policy = unpack("policy.tar.xz", tmp_path) / "policy"
    shutil.copytree(policy, sandbox.config_dir, dirs_exist_ok=True)
    sandbox.put("kept", "kept")
    assert sandbox.python("print(open('/workspace/input/kept').read())", inputs=["kept"])["stdout"] == "kept\n"
    loaded = {runtime["name"] for runtime in sandbox.control({"control": "runtimes"})["runtimes"]}
    released = {path.stem for path in policy.glob("runtimes/*.json") if "entryPoints" in json.loads(path.read_text())}
    assert "python3" in released and loaded >= released


def test_an_attestation_is_believed_but_covers_too_little(host):
    statement = json.loads((host.config_dir / "cutover-attestation.json").read_text())["statement"]
    checks = host.control({"control": "health"})["checks"]
    assert (checks["adrCosign"]["status"], checks["adrCosign"]["approvals"]) == ("GO", statement["approvals"])

    gate = checks["productionCutoverGate"]
    assert (gate["expiresAt"], gate["smokeHash"]) == (statement["expiresAt"], statement["smoke"]["hash"])
    by_date_or_host = {
        "attestation_expired",
        "attestation_not_yet_valid",
        "backend_not_for_production",
        "host_primitives_not_ready",
    }
    assert set(gate["reasons"]) - by_date_or_host == {
        "attestation_covers_too_little",
        "cutover_rules_incomplete",
        "launchers_allowed",
    }

    del host.env["HUMANWORK_SANDBOX_POLICY_DIR"]  # After an upgrade, the policy is this build's.
    cutover = host.run(["true"])["cutover"]
    assert cutover["status"] == "NO_GO" and "attestation_covers_too_little" in cutover["reasons"]


def test_the_registry_takes_over_the_saved_state(host):
    def inspect(id):
        return json.loads(host.ctl("inspect", "--json", id, check=True).stdout)

    for id, exchange in EXCHANGES.items():
        assert inspect(id)["receipt"] == exchange.result["receipt"]
    assert host.ctl("cancel", "op_exec").stdout == "finished\n"

    lost = inspect(IN_FLIGHT)["record"]
    assert (lost["orgId"], lost["runId"], lost["op"], lost["reason"]) == (ORG, RUN, "exec_argv", "supervisor_lost")


@pytest.mark.both_backends
def test_the_log_shows_every_record(sandbox):
    """The development backend reads the registry's file. An installed host reads the journal."""
    if sandbox.is_dev:
        unpack("registry.tar.xz", sandbox.runtime_dir)
    else:
        for entry in JOURNAL:
            fields = "".join(f"{field}={value}\n" for field, value in entry.items())
            logger = ["logger", "--journald"]
            subprocess.run(logger, input=fields, text=True, user="humanwork-sandbox-registry", check=True, timeout=PATIENCE_S)

    def shown():
        lines = sandbox.ctl("log", "--json", "--org", ORG, check=True).stdout.splitlines()
        return [(entry["recordId"], entry["receipt"]) for entry in map(json.loads, lines)]

    def written(entry):
        return entry["SANDBOX_RECORD_ID"], json.loads(entry["SANDBOX_RECEIPT"]) | {
            "record": json.loads(entry["SANDBOX_EVIDENCE"])
        }

    wait_until(lambda: len(shown()) >= len(JOURNAL), "the records")
    assert shown() == [written(entry) for entry in JOURNAL]
