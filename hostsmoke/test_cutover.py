"""The smoke and the cutover gate on an eligible host: from the installed state to GO, and each way back."""

import json
import subprocess

import pytest

from harness.attesting import Signer
from harness.paths import CHECKOUT
from harness.waiting import wait_until
from harness.worker import serve

OTHER_HASH = "sha256:" + "0" * 64


@pytest.fixture(scope="module")
def smoke(shared_sandbox, tmp_path_factory):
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
def signer(shared_sandbox, smoke, tmp_path_factory):
    return Signer(shared_sandbox, tmp_path_factory.mktemp("signer"), smoke)


@pytest.fixture(scope="module")
def attestation(signer):
    return signer.attest()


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


def test_a_faulty_attestation_does_not(sandbox, worker, signer, attestation, smoke, tmp_path):
    statement, pending = attestation["statement"], "adr_cosign_pending"
    cases = [
        (attestation | {"signature": None}, "attestation_unsigned", pending),
        (signer.sign(attestation, issuedAt="2001-01-01T00:00:00Z", expiresAt="2001-01-02T00:00:00Z"), "attestation_expired"),
        (attestation | {"statement": statement | {"decision": "ADR-023"}}, "attestation_altered", pending),
        (Signer(sandbox, tmp_path, smoke).attest(), "attestation_key_untrusted", pending),
        (signer.sign(attestation, approvals=statement["approvals"][1:]), pending),
        (signer.sign(attestation, supervisorBuildId=OTHER_HASH), "attestation_for_another_build"),
        (signer.sign(attestation, operationManifestHash=OTHER_HASH), "attestation_for_another_policy"),
    ]
    for faulty, *reasons in cases:
        signer.install(sandbox, faulty)
        assert_shut(worker, *reasons)
