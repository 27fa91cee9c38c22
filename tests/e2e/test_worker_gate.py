"""A production worker follows the cutover gate by polling. Only a health check launches trial sandboxes.

These tests watch the worker through its metrics, because /ready and /health would make it check the host.
"""

import json
import os

import jsonschema
import pytest

from harness import wait_until
from harness.attesting import Signer
from harness.schema import SCHEMA
from harness.standin import StandIn

CUTOVER = {"control": "cutover"}


@pytest.fixture
def signer(sandbox, tmp_path):
    signer = Signer(sandbox, tmp_path)
    signer.prepare_host()
    return signer


@pytest.fixture
def stand_in(sandbox, signer):
    """The signer comes first, because the real supervisors keep the environment that they are started with."""
    return StandIn(sandbox)


def attest(signer):
    signer.make_up_smoke()
    signer.install(signer.sandbox, signer.attest())


def as_a_production_host(peer):
    """Leaves out the objections that the development backend raises against itself."""
    reply = peer.real_reply()
    if "checks" in reply:
        gate = reply["checks"]["productionCutoverGate"]
        objections = set(gate["reasons"]) - {"backend_not_for_production", "host_primitives_not_ready"}
        gate["status"] = "NO_GO" if objections else "GO"
    peer.write(reply)


def await_controls(stand_in, count):
    wait_until(lambda: len(stand_in.controls) >= count, f"{count} controls")
    return stand_in.controls[:count]


def test_the_control_reads_the_gate_without_a_sandbox(sandbox):
    """Every sandbox needs a lease, and the registry notes each lease in its file of dossiers."""
    sandbox.control({"control": "runtimes"})  # Starts the registry.
    dossiers = wait_until(lambda: next(sandbox.runtime_dir.glob("registry/sessions.*"), None))
    os.utime(dossiers, (0, 0))
    answer = sandbox.control(CUTOVER)
    assert dossiers.stat().st_mtime == 0

    health = sandbox.control({"control": "health"})
    assert dossiers.stat().st_mtime > 0
    assert answer == {"cutover": {"status": "NO_GO", "reasons": ["adr_cosign_pending"]}, "capacity": health["capacity"]}


def test_the_answer_fits_the_schema(sandbox):
    schema = {"$defs": json.loads(SCHEMA.read_text())["$defs"], "$ref": "#/$defs/cutoverAnswer"}
    jsonschema.Draft202012Validator(schema).validate(sandbox.control(CUTOVER))


def test_the_control_is_answered_though_the_policy_is_broken(sandbox, signer):
    """A refusal would be journalled at every poll."""
    attest(signer)
    assert sandbox.control(CUTOVER)["cutover"]["status"] == "GO"
    with sandbox.manifest() as manifest:
        manifest["limits"] = "none"
    assert sandbox.control(CUTOVER) == {"cutover": {"status": "NO_GO", "reasons": ["attestation_for_another_policy"]}}


def test_the_host_is_checked_only_to_open_the_gate(sandbox, stand_in, signer):
    stand_in.on_control = as_a_production_host
    worker = stand_in.worker(stage="production")
    assert await_controls(stand_in, 2) == ["health", "cutover"]

    attest(signer)
    worker.await_metric("cutover_go", 1)
    await_controls(stand_in, len(stand_in.controls) + 1)
    assert worker.metric("cutover_go") == 1

    sandbox.override_file("cutover-attestation.json", None)
    worker.await_metric("cutover_go", 0)
    assert worker.dispatch(sandbox.exec_request(["true"])).outcome == (503, "cutover_no_go")
    assert stand_in.controls.count("health") == 2


def test_an_attestation_alone_does_not_open_the_gate(sandbox, stand_in, signer):
    attest(signer)
    worker = stand_in.worker(stage="production")
    assert await_controls(stand_in, 3) == ["health", "cutover", "health"]
    assert worker.metric("cutover_go") == 0


def test_a_poll_learns_the_capacity(stand_in):
    def shrinking(peer):
        reply = peer.real_reply()
        reply["capacity"].update(slots=3 if "checks" in reply else 2, memoryMaxBytes=1)
        peer.write(reply)

    stand_in.on_control = shrinking
    worker = stand_in.worker(stage="production")
    worker.await_metric("operations_max", 2)
    assert stand_in.controls.count("health") == 1


def test_a_supervisor_that_lacks_the_control_is_asked_once_until_it_is_upgraded(sandbox, stand_in):
    def older(peer):
        if peer.request == CUTOVER:
            peer.write(sandbox.control({"control": "unheardOf"}))
            return
        health = peer.real_reply()
        health["checks"]["hostPrimitives"]["supervisorBuildId"] = "sha256:" + "1" * 64
        health["checks"]["productionCutoverGate"]["status"] = "GO" if len(stand_in.controls) > 3 else "NO_GO"
        peer.write(health)

    stand_in.on_control = older
    worker = stand_in.worker(stage="production")
    worker.await_metric("cutover_go", 1)
    assert stand_in.controls[:4] == ["health", "cutover", "health", "health"]

    stand_in.on_control = as_a_production_host
    worker.ask("GET", "/health")
    wait_until(lambda: stand_in.controls.count("cutover") == 2, "the worker to try the control again")
