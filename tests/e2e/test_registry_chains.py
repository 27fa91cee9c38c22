"""The registry's rules for sessions, with stand-ins for their supervisors."""

import json

import pytest

from harness.sandbox import Sandbox
from harness.waiting import wait_until
from registry import INTERFACE, Registry
from registry.chains import SOCKET_NAME, ScriptedSession, record_hash


@pytest.fixture
def registry(sandbox: Sandbox) -> Registry:
    return Registry(sandbox, SLOTS="5")


def ending_of(registry: Registry, session_id: str = "s") -> object:
    return wait_until(lambda: registry.inspect(session_id).get("record"), "the closing record")["session"]


def test_a_session_is_shown_from_its_opening_to_its_closing(registry: Registry) -> None:
    session = ScriptedSession(registry)
    assert "socket" not in registry.inspect("s")
    session.open().step()
    session.add("append", session.next_record("sessionSave"))

    seen = registry.inspect("s")
    assert (seen["socket"], seen["records"], seen["lastHash"]) == (SOCKET_NAME, 3, record_hash(session.records[2]))
    assert [row[:4] for row in registry.call(INTERFACE, "ListOperations")] == [["s", "org_test", "run_test", "session"]]
    names = ["SessionsOpen", "SessionsMax", "SessionsOpened", "StepsFinished", "OperationsStarted", "OperationsOk"]
    assert [registry.counters()[name] for name in names] == [1, 2, 1, 1, 1, 0]

    closing = session.close()
    assert registry.inspect("s")["record"] == closing
    assert [registry.counters()[name] for name in names] == [0, 2, 1, 1, 1, 1]
    assert registry.records("--session", "s") == [*session.records, closing]
    assert "no session is open" in session.offer("append", session.next_record())


def test_only_the_next_record_of_the_session_is_signed(registry: Registry) -> None:
    session = ScriptedSession(registry)
    opening = session.next_record("sessionOpening")
    assert "no session is open" in session.offer("append", session.next_record())
    assert "32 hex digits" in session.offer("open", opening, "../registry.sock")
    assert "not that of an opening" in session.offer("open", session.next_record())
    session.open().step()
    session.step()

    for record, cause in [
        (session.next_record(sequence=4), "does not follow"),
        (session.next_record(previous=record_hash(opening)), "does not follow"),
        (session.records[1], "does not follow"),
        (session.records[2] | {"status": "error"}, "does not follow"),
        (session.next_record(sessionId="other"), "another session"),
        (session.next_record(orgId="other"), "another session"),
        (session.next_record("operation"), "not that of a step or a save"),
        (session.next_record("sessionOpening"), "not that of a step or a save"),
    ]:
        assert cause in session.offer("append", record)
    assert "does not follow" in session.offer("open", opening | {"nonce": "other"})
    assert registry.records("--session", "s") == session.records

    session.supervisor = registry.supervisor("register op")
    assert "no session is registered" in session.offer("open", opening)


@pytest.mark.parametrize("change", [{"records": 1}, {"lastHash": record_hash({})}, None])
def test_a_closing_record_cannot_leave_a_step_out(registry: Registry, change: dict[str, object] | None) -> None:
    session = ScriptedSession(registry).open()
    session.step()
    closing = session.closing_record()
    closing["session"] = change and closing["session"] | change
    assert "does not follow the session's 2 records" in session.offer("close", closing)


def test_a_step_is_never_taken_for_an_operation(sandbox: Sandbox, registry: Registry) -> None:
    registry.supervisor("register done", "finish done timeout")
    session = ScriptedSession(registry).open()
    for step_id in ["done", "fresh", *(f"step{n}" for n in range(1100))]:  # It remembers 1,024 operations.
        session.step(step_id)

    assert registry.inspect("done")["record"]["status"] == "timeout"
    assert registry.inspect("fresh")["state"] == registry.cancel("fresh") == "unknown"
    assert "knows no operation fresh" in sandbox.ctl("inspect", "fresh").stderr
    assert [record["id"] for record in registry.records()] == ["done"]
    assert len(registry.records("--steps", "--id", "done")) == 1
    assert "cannot end an operation" in session.offer("close", session.next_record())


def test_a_repeat_gets_the_same_receipt_and_no_second_record(registry: Registry) -> None:
    session = ScriptedSession(registry)
    for verb, kind in [("open", "sessionOpening"), ("append", "sessionStep")]:
        answer = session.add(verb, session.next_record(kind))
        registry.crash_and_restart()
        assert session.offer(verb, session.records[-1]) == answer
    session.step()
    assert registry.inspect("s")["socket"] == SOCKET_NAME
    assert registry.counters()["StepsFinished"] == 2
    assert len((registry.sandbox.runtime_dir / "registry/chains.jsonl").read_text().splitlines()) == 3


def test_a_cancelled_session_still_records_the_steps_that_it_cuts_short(registry: Registry) -> None:
    session = ScriptedSession(registry).open()
    assert registry.cancel("s") == "cancelling"
    assert session.supervisor.next_handler() == "cancel"
    session.step()
    assert session.offer("close", session.closing_record() | {"status": "cancelled"}).startswith("ok")


def test_sessions_leave_slots_for_other_operations(registry: Registry) -> None:
    first, _ = ScriptedSession(registry, "a").open(), ScriptedSession(registry, "b")
    registry.crash_and_restart()
    third = registry.supervisor()
    third.send("session c")
    assert third.answer() == "EBUSY this host allows 2 open sessions (HUMANWORK_SANDBOX_SESSIONS), and has that many"
    registry.supervisor("register op", "slot")
    first.close()
    third("session c")


@pytest.mark.parametrize("value, is_valid", [("0", True), ("2", True), ("3", False), ("many", False)])
def test_sessions_may_never_have_every_slot(sandbox: Sandbox, value: str, is_valid: bool) -> None:
    done = sandbox.ctl("list", env={"HUMANWORK_SANDBOX_SLOTS": "3", "HUMANWORK_SANDBOX_SESSIONS": value})
    assert (done.returncode == 0) == is_valid
    assert ("HUMANWORK_SANDBOX_SESSIONS must be a number from 0 to 2" in done.stderr) != is_valid


def test_the_registry_closes_the_chain_of_a_lost_supervisor(registry: Registry) -> None:
    session, unopened = ScriptedSession(registry).open(), ScriptedSession(registry, "unopened")
    session.step()
    session.supervisor.kill()
    unopened.supervisor.kill()
    assert ending_of(registry) == session.ending("loss")
    assert ending_of(registry, "unopened") is None


@pytest.mark.parametrize("is_lost", [True, False])
def test_a_record_that_was_sent_but_not_saved_still_counts(registry: Registry, is_lost: bool) -> None:
    """Putting the earlier state back is the same as a kill of the registry just before it saves."""
    state = registry.sandbox.runtime_dir / "registry/chains.v1"
    session = ScriptedSession(registry).open()
    before = state.read_bytes()
    answer = session.step()
    registry.kill()
    assert state.read_bytes() != before
    state.write_bytes(before)
    if is_lost:
        session.supervisor.kill()
    registry.start()

    if not is_lost:
        assert session.offer("append", session.records[-1]) == answer
        session.close()
    assert ending_of(registry) == session.ending("loss" if is_lost else "close")
    assert registry.records("--session", "s")[:-1] == session.records


def test_a_chain_does_not_pass_to_the_next_holder_of_its_place(registry: Registry) -> None:
    earlier = ScriptedSession(registry).open()
    earlier.step("old")
    earlier.supervisor.kill()
    ending_of(registry)

    later = ScriptedSession(registry)
    registry.crash_and_restart()
    assert "records" not in registry.inspect("s")
    later.open().step("new")
    assert registry.records("--session", "s") == later.records
    assert registry.records("--session", "s", "--lines", "1") == later.records[1:]


def test_log_shows_and_follows_the_steps(sandbox: Sandbox, registry: Registry) -> None:
    session = ScriptedSession(registry).open()
    session.step("build")
    follower = sandbox.spawn("log", "--follow", "--json", "--session", "s")
    assert follower.stdout
    assert [json.loads(follower.stdout.readline())["record"] for _ in range(2)] == session.records

    registry.kill()
    state = sandbox.runtime_dir / "registry"
    (state / "chains.jsonl").rename(state / "chains.jsonl.1")
    registry.start()
    session.add("append", session.next_record("sessionSave"))
    closing = session.close()
    assert [json.loads(follower.stdout.readline())["record"] for _ in range(2)] == [session.records[-1], closing]

    rows = [" ".join(line.split()[2:]) for line in sandbox.ctl("log", "--steps").stdout.splitlines()[1:]]
    assert rows == [
        "s#0 org_test/run_test session - opened",
        "s#1 build org_test/run_test exec_argv - ok",
        "s#2 org_test/run_test save - ok",
        "s org_test/run_test session - ok, ended by close",
    ]
    assert "no record of a session other" in sandbox.ctl("log", "--session", "other").stderr
