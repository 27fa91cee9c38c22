"""Trouble ends a step, and not its session."""

import errno
import signal

import pytest

from harness.session import exec_step, open_session
from outcomes import output

pytestmark = pytest.mark.both_backends


@pytest.fixture
def session(sandbox):
    """After each test the next step runs, and a save and the close keep what it wrote."""
    opened = open_session(sandbox, "perl", "python3", "env", "sleep", "true")
    yield opened
    assert opened.sh("echo saved > after")["status"] == "ok"
    assert [artifact["path"] for artifact in opened.save()["artifacts"]] == ["after"]
    assert opened.put("last", "closed")["status"] == "ok"
    closing = opened.close()
    assert (closing["status"], [artifact["path"] for artifact in closing["artifacts"]]) == ("ok", ["after", "last"])
    sandbox.assert_nothing_left()


def outcome(result):
    return (result["status"], result["reason"], [limit for limit in result["limitsHit"] if limit != "cpuMax"])


def is_running(session, step_id):
    return session.control("readStep", id=step_id)["state"] == "running"


def test_a_timeout_and_a_flood_of_output(session):
    neighbour = session.start(["sleep", "600"])
    assert outcome(session.sh("sleep 600 & sleep 600", timeoutMs=300)) == ("timeout", "timeout", ["timeoutMs"])
    flood = session.run(["perl", "-e", "print 'y' x 4096 while 1"])
    assert outcome(flood) == ("error", "output_cap_exceeded", ["stdioMaxBytes"])
    assert flood["stdout"] == "y" * 262144
    assert is_running(session, neighbour)


def test_a_memory_hog(session):
    neighbour = session.start(["sleep", "600"])
    hog = session.run(["perl", "-e", "fork or sleep 600; push @held, 'x' x (32 << 20) while 1"])
    assert outcome(hog) == ("error", "memory_limit_exceeded", ["memoryMaxBytes"])
    assert is_running(session, neighbour)
    assert outcome(session.run(["true"])) == ("ok", None, [])


def test_a_fork_bomb_cannot_stop_a_file_step_a_save_or_a_signal(session):
    bomb = session.start(["perl", "-e", "$| = 1; while (defined fork) {} print 'full'; sleep 600"])
    session.await_output(bomb, "full")
    assert session.put("during", "x")["status"] == "ok"
    assert session.ask({"op": "artifact_delete", "args": {"path": "during"}})["status"] == "ok"
    assert session.save()["status"] == "ok"
    session.control("signal", id=bomb, signal="SIGKILL")
    assert outcome(session.await_result(bomb))[2] == ["pidsMax"]

    endless = session.start(["perl", "-e", "$| = 1; defined fork or $told++ or print 'full' while 1"])
    session.await_output(endless, "full")
    session.control("signal", id=endless, signal="SIGKILL")
    assert session.await_result(endless)["signal"] == signal.SIGKILL
    assert outcome(session.run(["true"])) == ("ok", None, [])


def test_a_full_workspace(session):
    """Reserving most of the room is quick under the I/O limit."""
    reserve = "import os; os.posix_fallocate(os.open('filler', os.O_WRONLY | os.O_CREAT), 0, 254 << 20)"
    assert outcome(session.run(["python3", "-ISc", reserve])) == ("ok", None, [])
    full = session.sh("head -c 4M /dev/zero > more")
    assert "No space left" in full["stderr"] or "quota exceeded" in full["stderr"]
    assert outcome(full) == ("error", "workspace_quota_exceeded", ["workspaceOutputMaxBytes"])
    assert session.put("another", "x" * 100_000)["reason"] == "workspace_quota_exceeded"
    assert outcome(session.sh("rm filler more")) == ("ok", None, [])


def test_shared_memory_that_outlives_its_step_leaves_room_for_the_next(session):
    def segments_made(keys):
        make = f"print defined(shmget $_, 32 << 20, 01600) ? 0 : $! + 0, ' ' for {keys}"
        result = session.run(["perl", "-e", make])
        assert result["denials"]["syscalls"] == []
        return [int(number) for number in result["stdout"].split()]

    assert segments_made("1 .. 5") == [0, 0, 0, 0, errno.ENOSPC]
    assert segments_made("0, 1") == [errno.ENOSPC, 0]  # The first is private, and the second exists.
    assert outcome(session.run(["perl", "-e", "shmctl shmget(1, 0, 0), 0, 0"])) == ("ok", None, [])
    assert segments_made("0, 0") == [0, errno.ENOSPC]


def test_killing_every_process_kills_the_other_steps(session):
    output(session.run(["true"]))
    background = session.start(["sleep", "600"])
    foreground = session.send(exec_step(["env", "sh", "-c", "echo up; exec sleep 600"], id="waiting"))
    session.await_output("waiting", "up")
    assert session.sh("kill -9 -1; echo alive")["stdout"] == "alive\n"
    for result in (foreground.result(), session.await_result(background)):
        assert (result["exitCode"], result["signal"]) == (None, signal.SIGKILL)


def test_stopping_every_process_does_not_hold_up_the_next_step(session):
    for _ in range(2):
        assert session.sh("kill -STOP -1; echo alive")["stdout"] == "alive\n"


def test_status_137_is_not_a_signal(session):
    exited, killed = session.sh("exit 137"), session.sh("kill -9 $$")
    assert (exited["exitCode"], exited["signal"]) == (137, None)
    assert (killed["exitCode"], killed["signal"]) == (None, signal.SIGKILL)
