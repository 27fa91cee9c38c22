"""The registry's own rules, with stand-ins for the supervisors."""

import json
import os
import signal
import socket
import struct
import subprocess
import time

import pytest

from harness.namespaces import Namespace
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S, wait_until
from registry import INTERFACE, OBJECT, Registry, ScriptedSupervisor


@pytest.fixture
def registry(sandbox: Sandbox) -> Registry:
    return Registry(sandbox, SLOTS="2", PROXY_POOL="169.254.200.0/29")


def outcomes(registry: Registry) -> list[tuple[str, str | None]]:
    return [(record["id"], record["reason"]) for record in registry.records()]


def now_usec() -> int:
    return time.time_ns() // 1000


def test_a_cancel_before_settling_is_accepted(registry: Registry) -> None:
    supervisor = registry.supervisor("register op", "slot")
    assert [registry.cancel("op"), registry.cancel("op")] == ["cancelling", "cancelling"]
    assert supervisor.next_handler() == "cancel"
    assert supervisor.attempt("settle") == "ECANCELED"
    assert registry.cancel("op") == "cancelling"

    supervisor.send("finish op")
    assert "a cancelled operation cannot end as ok" in supervisor.answer()


def test_a_cancel_after_settling_is_too_late(registry: Registry) -> None:
    supervisor = registry.supervisor("register op", "settle")
    assert registry.cancel("op") == "finished"
    receipt = json.loads(supervisor("finish op"))
    assert registry.cancel("op") == "finished"
    assert supervisor.handled == []
    assert registry.inspect("op")["receipt"] == receipt
    assert registry.supervisor().attempt("register op") == "ok"


def test_a_cancel_that_comes_first_is_remembered(registry: Registry) -> None:
    assert registry.cancel("late") == "unknown"
    registry.crash_and_restart()
    assert registry.inspect("late") == {"id": "late", "state": "unknown", "cancelPending": True}
    assert registry.supervisor().attempt("register late") == "ECANCELED"
    assert registry.supervisor().attempt("register other") == "ok"


@pytest.mark.parametrize("earlier, state", [([], "cancelling"), (["settle"], "unknown"), (["finish op"], "unknown")])
def test_the_cancel_of_a_retry_is_not_spent_on_the_earlier_attempt(registry: Registry, earlier: list[str], state: str) -> None:
    first = registry.supervisor("register op")
    sent = now_usec()
    for call in earlier:
        first(call)
    registry.crash_and_restart()
    assert registry.cancel("op", sent) == state

    first.attempt("finish op cancelled")
    assert registry.supervisor().attempt("register op") == "ECANCELED"


@pytest.mark.parametrize("last, state", [("slot", "cancelling"), ("settle", "finished"), ("finish op", "finished")])
def test_the_cancel_of_a_dispatch_that_has_come_leaves_its_id_free(registry: Registry, last: str, state: str) -> None:
    sent = now_usec()
    supervisor = registry.supervisor("register op", last)
    assert registry.cancel("op", sent) == state

    supervisor.attempt("finish op cancelled")
    assert registry.supervisor().attempt("register op") == "ok"


def test_a_cancel_reaches_an_operation_whose_registration_was_saved_but_not_answered(registry: Registry) -> None:
    """The supervisor first talks to a go-between, which lets its calls through and keeps the answer to Register."""
    path = registry.path.with_name("between.sock")
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        supervisor = ScriptedSupervisor(registry.sandbox, {"HUMANWORK_SANDBOX_REGISTRY_SOCK": str(path)})
        near = registry.sandbox.undo.enter_context(listener.accept()[0])
    path.unlink()
    path.symlink_to(registry.path)
    far = registry.sandbox.undo.enter_context(socket.socket(socket.AF_UNIX))
    far.connect(str(registry.path))

    supervisor.send("register op")
    far.sendall(near.recv(4096))
    near.sendall(far.recv(4096))
    wait_until(lambda: far.sendall(data := near.recv(4096)) or b"Register" in data)
    assert far.recv(4096)
    registry.kill()

    # The dossier has the go-between's pid, where the supervisor's own connection would have put its own.
    state = registry.sandbox.runtime_dir / "registry/sessions.v1"
    ours, theirs = (struct.pack("i", pid) for pid in (os.getpid(), supervisor.process.pid))
    state.write_bytes(state.read_bytes().replace(ours, theirs, 1))
    registry.start()

    assert registry.cancel("op") == "cancelling"
    near.close()
    assert supervisor.answer().split()[0] == "ECANCELED"
    supervisor("finish op cancelled_before_start")
    assert outcomes(registry) == [("op", "cancelled_before_start")]


@pytest.mark.parametrize("reason", ["duplicate_operation", "invalid_request"])
def test_a_refused_request_does_not_disturb_the_holder_of_its_id(registry: Registry, reason: str) -> None:
    holder, intruder = registry.supervisor("register op", "slot"), registry.supervisor()
    assert intruder.attempt("register op") == "EEXIST"
    intruder(f"finish op {reason}")
    intruder.kill()

    assert registry.inspect("op")["state"] == "running"
    assert registry.leases() == [("slot", "0", "held", "op")]
    holder("finish op")
    assert outcomes(registry) == [("op", reason), ("op", None)]


def test_finishing_twice_gives_one_record_and_signs_no_other(registry: Registry) -> None:
    supervisor = registry.supervisor("register op")
    receipt = supervisor("finish op")
    registry.crash_and_restart()
    assert supervisor("finish op") == receipt
    supervisor.send("finish op timeout")
    assert "another record" in supervisor.answer()
    assert outcomes(registry) == [("op", None)]


@pytest.mark.parametrize("kind", ["slot", "subnet"])
def test_leases_are_distinct_and_run_out(registry: Registry, kind: str) -> None:
    first, second, third = (registry.supervisor(f"register op{n}") for n in range(3))
    held = first(kind)
    assert first(kind) == held != second(kind)
    assert third.attempt(kind) == "EBUSY"
    registry.crash_and_restart()
    assert third.attempt(kind) == "EBUSY"
    first("finish op0")
    assert third(kind) == held


@pytest.mark.skipif(os.getuid() != 0, reason="making a network namespace needs root")
def test_a_subnet_that_is_routed_or_still_has_its_link_is_passed_over(sandbox: Sandbox) -> None:
    with Namespace.new() as host:
        with host.entered():
            registry = Registry(sandbox, PROXY_POOL="169.254.200.0/28")
        host.ip(
            *(f"route add 10.{n // 256}.{n % 256}.0/24 dev lo table 5" for n in range(2000)),
            "route add 169.254.0.0/16 dev lo",
            "route add 169.254.200.2/32 dev lo table 7",
            "address add 169.254.200.5/32 dev lo",
            "link add hwsba9fec808 type veth peer name other",
        )
        assert registry.supervisor()("subnet") == "169.254.200.12"
        assert registry.supervisor().attempt("subnet") == "EBUSY"
        host.ip("link delete other")
        assert registry.supervisor()("subnet") == "169.254.200.8"


@pytest.mark.parametrize("kind", ["slot", "subnet"])
def test_a_standby_gives_way_to_an_operation_and_to_no_standby(registry: Registry, kind: str) -> None:
    standby = registry.supervisor()
    held = standby(kind)
    registry.supervisor("register running", kind)
    assert registry.supervisor().attempt(kind) == "EBUSY"
    assert registry.counters()["StandbysRevoked"] == 0

    waiting = registry.supervisor("register op")
    waiting.send(kind)
    assert standby.next_handler() == "revoke"
    standby("release")
    assert waiting.answer() == f"ok {held}"


def test_a_standby_that_registers_keeps_its_lease(registry: Registry) -> None:
    first, second = registry.supervisor("slot"), registry.supervisor("slot")
    waiting = registry.supervisor("register op")
    waiting.send("slot")
    for n, standby in enumerate((first, second)):
        assert standby.next_handler() == "revoke"
        standby(f"register kept{n}")
    assert waiting.answer().startswith("EBUSY")
    assert registry.leases() == [("slot", "0", "held", "kept0"), ("slot", "1", "held", "kept1")]


def test_a_cancel_ends_the_wait_for_a_lease(registry: Registry) -> None:
    standby = registry.supervisor("slot")
    registry.supervisor("register running", "slot")
    waiting = registry.supervisor("register op")
    waiting.send("slot")
    assert standby.next_handler() == "revoke"
    assert registry.cancel("op") == "cancelling"
    assert waiting.answer().startswith("EBUSY")
    assert waiting.attempt("settle") == "ECANCELED"


def test_a_lost_supervisor_gets_a_record_and_a_lost_standby_none(registry: Registry) -> None:
    for supervisor in (registry.supervisor("register op", "slot", "subnet"), registry.supervisor("slot")):
        supervisor.kill()
    wait_until(lambda: not registry.leases())
    assert outcomes(registry) == [("op", "supervisor_lost")]
    assert registry.inspect("op")["record"]["cleanup"]["workspaceTornDown"] is False


def test_a_restart_tells_the_dead_from_the_slow(registry: Registry) -> None:
    dead, slow = registry.supervisor("register dead", "slot"), registry.supervisor("register slow", "slot")
    slow.process.send_signal(signal.SIGSTOP)
    registry.kill()
    dead.kill()
    registry.start()
    assert registry.leases() == [("slot", "1", "held", "slow")]

    slow.kill()
    wait_until(lambda: not registry.leases())
    assert outcomes(registry) == [("dead", "supervisor_lost"), ("slow", "supervisor_lost")]


def test_an_idle_supervisor_learns_of_a_cancel_that_it_missed(registry: Registry) -> None:
    supervisor = registry.supervisor("register op")
    supervisor.process.send_signal(signal.SIGSTOP)
    registry.crash_and_restart()
    assert registry.cancel("op") == "cancelling"
    supervisor.process.send_signal(signal.SIGCONT)
    assert supervisor.next_handler() == "cancel"


def test_supervisors_stop_when_the_state_is_gone(registry: Registry) -> None:
    running, standby = registry.supervisor("register op", "slot"), registry.supervisor("slot")
    registry.kill()
    (registry.sandbox.runtime_dir / "registry/sessions.v1").write_bytes(b"\xff" * 5000)
    registry.start()
    assert (running.next_handler(), standby.next_handler()) == ("cancel", "revoke")
    assert running.attempt("settle") == "ENOTCONN"


def test_a_supervisor_that_wrote_its_own_record_gets_no_second(registry: Registry) -> None:
    supervisor = registry.supervisor("register op", "slot")
    registry.kill()
    registry.path.rename(aside := registry.path.with_name("aside"))
    assert supervisor.attempt("finish op") == "ENOTCONN"
    supervisor.kill()

    aside.rename(registry.path)
    registry.start()
    assert (outcomes(registry), registry.leases()) == ([], [])


def test_without_a_registry_a_supervisor_fails_at_once(sandbox: Sandbox) -> None:
    assert ScriptedSupervisor(sandbox).answer() == "ENOTCONN connect to the registry: No such file or directory"


def test_a_standalone_registry_leaves_with_its_last_client(registry: Registry) -> None:
    supervisor = registry.supervisor("register op")
    registry.keepalive.close()
    supervisor("finish op")
    supervisor.kill()
    assert registry.process.wait(PATIENCE_S) == 0
    assert not registry.path.exists()
    assert registry.sandbox.ctl("cancel", "op", check=True).stdout == "finished\n"


def test_a_bad_pool_stops_the_registry_with_the_cause(sandbox: Sandbox) -> None:
    done = sandbox.ctl("list", env={"HUMANWORK_SANDBOX_PROXY_POOL": "10.0.0.0/8"})
    assert done.returncode == 1
    assert "HUMANWORK_SANDBOX_PROXY_POOL must lie within 169.254.0.0/16" in done.stderr


@pytest.mark.parametrize("op_id", ["", "../x", "a b", "a" * 129, "\x1b[2J"])
def test_a_malformed_id_is_refused(registry: Registry, op_id: str) -> None:
    call = ["busctl", f"--address=unix:path={registry.path}", "call", *OBJECT, INTERFACE, "Cancel", "s", op_id]
    for done in (subprocess.run(call, capture_output=True, text=True), registry.sandbox.ctl("cancel", op_id)):
        assert done.returncode == 1
        assert "id must match" in done.stderr


def test_list_and_inspect(sandbox: Sandbox, registry: Registry) -> None:
    assert sandbox.ctl("list").stdout == "No operations in flight.\n"
    supervisor = registry.supervisor("register op", "slot", "subnet")

    (row,) = json.loads(sandbox.ctl("list", "--json").stdout)
    assert (row["id"], row["state"], row["slot"], row["pid"]) == ("op", "running", 0, supervisor.process.pid)
    assert sandbox.ctl("list").stdout.splitlines()[1].split()[:6] == "op org_test run_test exec_argv off running".split()
    assert "subnet  169.254.200.0/30  held   op\n" in sandbox.ctl("list", "--leases").stdout
    assert json.loads(sandbox.ctl("inspect", "--json", "op").stdout)["subnet"] == "169.254.200.0/30"

    supervisor("finish op timeout")
    assert ["status", "timeout"] in [line.split() for line in sandbox.ctl("inspect", "op").stdout.splitlines()]
    missing = sandbox.ctl("inspect", "other")
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "knows no operation other" in missing.stderr


def test_log_filters_and_follows(sandbox: Sandbox, registry: Registry) -> None:
    assert sandbox.ctl("log").stdout == "No records.\n"
    for call in ("finish a", "finish b timeout", "finish c"):
        registry.supervisor(call)
    assert [record["id"] for record in registry.records("--status", "ok")] == ["a", "c"]
    assert [line.split()[2] for line in sandbox.ctl("log", "--lines", "2").stdout.splitlines()[1:]] == ["b", "c"]
    assert "--status must be" in sandbox.ctl("log", "--status", "fine").stderr

    follower = sandbox.spawn("log", "--follow", "--json", "--lines", "1")
    assert follower.stdout
    assert json.loads(follower.stdout.readline())["record"]["id"] == "c"
    registry.supervisor("finish d")
    assert json.loads(follower.stdout.readline())["record"]["id"] == "d"

    registry.kill()
    state = sandbox.runtime_dir / "registry"
    (state / "records.jsonl").rename(state / "records.jsonl.1")
    registry.start()
    registry.supervisor("finish e")
    assert json.loads(follower.stdout.readline())["record"]["id"] == "e"
