"""The smoke and the cutover gate on an eligible host: from the installed state to GO, and each way back."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.attesting import Signer
from harness.paths import CHECKOUT
from harness.waiting import wait_until
from harness.worker import serve

OTHER_HASH = "sha256:" + "0" * 64


@pytest.fixture(scope="module")
def signer(shared_sandbox, tmp_path_factory):
    return Signer(shared_sandbox, tmp_path_factory.mktemp("signer"))


@pytest.fixture(scope="module")
def smoke(shared_sandbox, signer, tmp_path_factory):
    signer.prepare_host()
    with shared_sandbox.manifest() as manifest:  # Half of an emulated core is too little for a quick test.
        manifest["operations"]["browser_action"]["limits"] = {"cpuPercent": 200}
    output = tmp_path_factory.mktemp("smoke") / "smoke.json"
    env = shared_sandbox.env | serve(shared_sandbox, standbys=0).env
    done = subprocess.run([CHECKOUT / "hostsmoke/run", "--output", output], env=env, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(output.read_text())


@pytest.fixture(scope="module")
def worker(shared_sandbox, smoke):
    return serve(shared_sandbox, stage="production", standbys=0)


@pytest.fixture(scope="module")
def attestation(signer, smoke):
    signer.use(smoke)
    return signer.attest()


@contextlib.contextmanager
def changed(path):
    """Puts a program that is one byte longer in this one's place, as an upgrade would."""
    with tempfile.TemporaryDirectory(dir="/opt") as folder:
        os.link(path, f"{folder}/original")
        with open(shutil.copy(path, f"{folder}/changed"), "ab") as program:
            program.write(b"\n")
        os.replace(f"{folder}/changed", path)
        try:
            yield
        finally:
            os.replace(f"{folder}/original", path)


def run_true(worker):
    return worker.dispatch(worker.sandbox.exec_request(["true"]))


def assert_shut(worker, *reasons):
    wait_until(lambda: worker.ask("GET", "/health").json["noGoReasons"] == list(reasons), f"/health to say {reasons}")
    health = worker.ask("GET", "/health")
    assert (health.status, health.json["status"], health.json["productionReady"]) == (503, "NO_GO", False)
    assert health.json["checks"]["hostPrimitives"]["status"] == "GO"
    assert (worker.ask("GET", "/ready").status, run_true(worker).status) == (503, 503)


def test_the_smoke_says_go_before_any_approval(smoke):
    assert (smoke["status"], smoke["eligible"], smoke["battery"]["skipped"]) == ("GO", True, 0)
    assert {"browser", "evidence", "deny_battery"} <= {check["name"] for check in smoke["checks"]}
    cutovers = [receipt["record"]["cutover"] for receipt in smoke["receipts"]]
    assert cutovers[0] == {"status": "NO_GO", "reasons": ["adr_cosign_pending"]}


def test_without_an_attestation_production_is_refused(worker):
    assert_shut(worker, "adr_cosign_pending")


def test_an_attestation_opens_the_gate(sandbox, worker, signer, attestation, smoke):
    signer.install(sandbox, attestation)
    wait_until(lambda: worker.ask("GET", "/ready").status == 200)
    answer = worker.ask("GET", "/health")
    health = answer.json
    assert (answer.status, health["status"], health["productionReady"], health["noGoReasons"]) == (200, "GO", True, [])
    assert {check["status"] for check in health["checks"].values()} == {"GO"}
    assert health["checks"]["productionCutoverGate"]["smokeHash"] == smoke["hash"]

    result = run_true(worker).json
    assert (result["status"], result["cutover"]) == ("ok", {"status": "GO", "reasons": []})
    sandbox.ctl("verify", "--production", "-", input=json.dumps(result), check=True)


def shipped_programs(sandbox):
    """Every executable file of the installation, by its name in the attestation."""
    top = sandbox.programs.parent
    programs = {str(path.relative_to(top)): path for path in top.rglob("*") if path.is_file() and os.access(path, os.X_OK)}
    assert {"bin/sandbox-init", "bin/humanwork-sandbox-egress", "bin/humanwork-sandbox-worker"} <= programs.keys()
    return programs | {"bwrap": Path("/usr/bin/bwrap")}


def test_the_attestation_binds_every_shipped_program(sandbox, attestation):
    hashes = {name: f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}" for name, path in shipped_programs(sandbox).items()}
    assert attestation["statement"]["programs"].items() >= hashes.items()


def test_a_change_to_any_one_program_shuts_the_gate(sandbox, signer, attestation):
    signer.install(sandbox, attestation)
    for name, path in shipped_programs(sandbox).items():
        with changed(path):
            assert sandbox.control({"control": "cutover"})["cutover"]["reasons"] == ["attestation_for_another_build"], name
    assert sandbox.control({"control": "cutover"})["cutover"]["status"] == "GO"


def test_a_running_worker_notices_a_changed_program_unasked(sandbox, worker, signer, attestation):
    signer.install(sandbox, attestation)
    wait_until(lambda: worker.ask("GET", "/ready").status == 200)
    with changed(sandbox.programs / "humanwork-sandbox-egress"):
        worker.await_metric("cutover_go", 0)
        assert run_true(worker).outcome == (503, "cutover_no_go")
    worker.await_metric("cutover_go", 1)


def test_a_faulty_attestation_does_not_open_the_gate(sandbox, worker, signer, attestation):
    statement, pending = attestation["statement"], "adr_cosign_pending"
    cases = [
        (attestation | {"signature": None}, "attestation_unsigned", pending),
        (signer.sign(attestation, expiresAt="2001-01-02T00:00:00Z"), "attestation_expired"),
        (attestation | {"statement": statement | {"decision": "ADR-023"}}, "attestation_altered", pending),
        (attestation | {"keyId": OTHER_HASH}, "attestation_key_untrusted", pending),
        (signer.sign(attestation, approvals=statement["approvals"][1:]), pending),
        (signer.sign(attestation | {"attestationVersion": 1}), "attestation_covers_too_little"),
        (signer.sign(attestation, supervisorBuildId=OTHER_HASH), "attestation_for_another_build"),
        (signer.sign(attestation, operationManifestHash=OTHER_HASH), "attestation_for_another_policy"),
    ]
    for faulty, *reasons in cases:
        signer.install(sandbox, faulty)
        assert_shut(worker, *reasons)
