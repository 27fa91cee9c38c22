"""What an installed attestation binds. hostsmoke/test_cutover.py has the gate on the real units."""

import hashlib
import shutil
from pathlib import Path

import pytest

from harness import CHECKOUT
from harness.attesting import Signer

GO = {"status": "GO", "reasons": []}


def attest(sandbox, folder):
    signer = Signer(sandbox, folder)
    signer.prepare_host()
    signer.make_up_smoke()
    signer.install(sandbox, signer.attest())


@pytest.fixture
def attested(sandbox, tmp_path):
    attest(sandbox, tmp_path)
    return sandbox


def checks(sandbox):
    return sandbox.control({"control": "health"})["checks"]


def test_health_gives_the_hash_of_each_program(sandbox):
    paths = {f"bin/{path.name}": path for path in sandbox.programs.iterdir()} | {"bwrap": Path("/usr/bin/bwrap")}
    expected = {name: f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}" for name, path in paths.items()}
    assert "bin/sandbox-init" in expected and checks(sandbox)["hostPrimitives"]["programs"].items() >= expected.items()


def test_a_change_to_any_one_program_shuts_the_gate(sandbox, tmp_path):
    sandbox.programs = shutil.copytree(sandbox.programs, tmp_path / "bin")
    programs = {f"bin/{path.name}": path for path in sandbox.programs.iterdir()}
    programs["bwrap"] = sandbox.env["HUMANWORK_SANDBOX_BWRAP"] = shutil.copy("/usr/bin/bwrap", str(tmp_path))
    attest(sandbox, tmp_path)

    for name, path in programs.items():
        assert sandbox.control({"control": "cutover"})["cutover"] == GO
        Path(path).rename(tmp_path / "original")
        with open(shutil.copy(tmp_path / "original", path), "ab") as program:
            program.write(b"\0")
        assert sandbox.run(["true"])["cutover"] == {"status": "NO_GO", "reasons": ["attestation_for_another_build"]}, name
        (tmp_path / "original").replace(path)


def test_health_names_the_program_that_was_put_in_anothers_place(attested, tmp_path):
    attested.env["SANDBOX_INIT_BIN"] = shutil.copy(attested.programs / "sandbox-init", str(tmp_path))
    objection = {
        "reason": "attestation_for_another_build",
        "detail": "The program in-use/sandbox-init is not in the attestation.",
    }
    assert objection in checks(attested)["productionCutoverGate"]["objections"]


def test_no_attestation_lets_the_development_backend_into_production(attested):
    health = attested.control({"control": "health"})
    assert health["checks"]["adrCosign"]["status"] == "GO"
    assert not health["productionReady"] and "backend_not_for_production" in health["noGoReasons"]


def test_a_refused_dispatch_states_the_gate_as_any_other_does(attested):
    """A worker shuts its gate on a result that says NO_GO, so one caller's mistake must not say it."""
    for refused in (attested.run(["true"], inputs=["../x"]), attested.dispatch(b"{")):
        assert (refused["status"], refused["cutover"]) == ("denied", GO)


def test_another_seccomp_file_shuts_the_gate(attested):
    name = "seccomp/exec-argv-allowlist.json"
    attested.override_file(name, (CHECKOUT / "policy" / name).read_text().replace('"getcpu"', '"getcpu", "kcmp"'))
    assert attested.run(["true"])["cutover"] == {"status": "NO_GO", "reasons": ["attestation_for_another_policy"]}


def test_no_signature_opens_the_gate_while_launchers_are_allowed(sandbox, tmp_path):
    signer = Signer(sandbox, tmp_path)
    signer.prepare_host()
    signer.make_up_smoke()
    attestation = signer.attest()
    sandbox.override_file("operation-manifest.json", None)

    host = checks(sandbox)["hostPrimitives"]
    signer.install(sandbox, signer.sign(attestation, operationManifestHash=host["operationManifestHash"]))
    assert host["launchers"] and sandbox.run(["true"])["cutover"] == {"status": "NO_GO", "reasons": ["launchers_allowed"]}


def test_an_operators_copy_of_the_rules_names_no_approvers(attested):
    attested.override_file("cutover.json", Path(attested.env.pop("HUMANWORK_SANDBOX_POLICY_DIR"), "cutover.json").read_text())
    assert checks(attested)["adrCosign"]["reason"] == "adr_cosign_pending"
