"""`sandboxctl attest` signs only what the gate would take. hostsmoke/test_cutover.py has the gate itself."""

import pytest

from harness import CHECKOUT
from harness.attesting import CI_RUN, Signer
from smoke.artifact import seal

HOST = {
    "sandboxBackend": "linux-bwrap-supervisor",
    "supervisorBuildId": "sha256:" + "1" * 64,
    "operationManifestHash": "sha256:" + "2" * 64,
}
SMOKE = {"smokeVersion": 1, "status": "GO", "host": HOST, "checks": [{"status": "GO", "detail": "é\x1f/\U0001f600"}]}


@pytest.fixture
def signer(sandbox, tmp_path):
    return Signer(sandbox, tmp_path, seal(SMOKE))


def test_it_binds_the_papers_and_signs_as_openssl_does(signer):
    attestation = signer.attest()
    statement = attestation["statement"]
    assert statement["smoke"] == {"hash": seal(SMOKE)["hash"], "status": "GO"}
    assert (statement["supervisorBuildId"], statement["approvals"]) == (HOST["supervisorBuildId"], signer.approvals)
    assert statement["ci"]["commit"] == CI_RUN["headSha"]
    assert signer.sign(attestation) == attestation


@pytest.mark.parametrize(
    "name, paper, cause",
    [
        ("smoke", seal(SMOKE | {"status": "NO_GO"}), "the smoke said NO_GO"),
        ("smoke", seal(SMOKE | {"checks": [{"status": "NO_GO"}]}), "the smoke said NO_GO"),
        ("smoke", seal(SMOKE | {"host": HOST | {"sandboxBackend": "linux-bwrap-dev"}}), "the smoke said NO_GO"),
        ("smoke", seal(SMOKE | {"status": "NO_GO"}) | {"status": "GO"}, "does not match its hash"),
        ("smoke", SMOKE, "does not match its hash"),
        ("smoke", CI_RUN, "not an artifact of hostsmoke/run"),
        ("ci", CI_RUN | {"conclusion": "failure"}, "ci_not_green"),
        ("ci", CI_RUN | {"conclusion": ""}, "has not ended"),
        ("ci", CI_RUN | {"jobs": []}, "The CI job tests did not succeed"),
        ("approvals", [], "The approval of the role security is missing"),
        ("approvals", [{"role": "security", "aprover": "a"}], 'did you mean "approver"'),
        ("approvals", {}, "expected an array"),
    ],
)
def test_it_refuses_papers_that_fall_short(signer, name, paper, cause):
    signer.put(name, paper)
    done = signer.attempt()
    assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr


@pytest.fixture
def attested(sandbox, tmp_path):
    result = sandbox.run(["true"])
    host = HOST | {key: result[key] for key in ("supervisorBuildId", "operationManifestHash")}
    signer = Signer(sandbox, tmp_path, seal(SMOKE | {"host": host}))
    signer.install(sandbox, signer.attest())
    return sandbox


def test_no_attestation_lets_the_development_backend_into_production(attested):
    health = attested.control({"control": "health"})
    assert health["checks"]["adrCosign"]["status"] == "GO"
    assert not health["productionReady"] and "backend_not_for_production" in health["noGoReasons"]


def test_a_refused_dispatch_states_the_gate_as_any_other_does(attested):
    """A worker shuts its gate on a result that says NO_GO, so one caller's mistake must not say it."""
    for refused in (attested.run(["true"], inputs=["../x"]), attested.dispatch(b"{")):
        assert (refused["status"], refused["cutover"]) == ("denied", {"status": "GO", "reasons": []})


def test_another_seccomp_file_shuts_the_gate(attested):
    name = "seccomp/exec-argv-allowlist.json"
    attested.override_file(name, (CHECKOUT / "policy" / name).read_text().replace('"getcpu"', '"getcpu", "kcmp"'))
    assert attested.run(["true"])["cutover"] == {"status": "NO_GO", "reasons": ["attestation_for_another_policy"]}
