"""A standby is a supervisor that has launched a sandbox as far as the gate before its request is known."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.both_backends


def stand_by(sandbox, program="true"):
    connection = sandbox.connect()
    connection.send({"control": "events", "steps": True})
    connection.send(
        {"control": "prepare", "op": "exec_argv", "allowedExecutables": [f"/sandbox/bin/{program}"], "acknowledge": True}
    )
    assert connection.receive() == {"event": "prepared", "ready": True}
    return connection


def serve(connection, request):
    connection.send(request)
    result = connection.result()
    return result, [event["name"] for event in connection.events if event["event"] == "step"]


def test_a_right_guess_saves_the_launch_and_serves_once(sandbox):
    with stand_by(sandbox) as connection:
        result, steps = serve(connection, sandbox.exec_request(["true"]))
        assert result["status"] == "ok" and "launch" not in steps
        connection.send(sandbox.exec_request(["true"]))
        assert connection.receive() is None
    assert result["sandboxProfileHash"] == sandbox.run(["true"])["sandboxProfileHash"]
    sandbox.assert_nothing_left()


def test_a_wrong_guess_is_rebuilt_and_leaves_the_program_nothing_extra(sandbox):
    with stand_by(sandbox, "python3") as connection:
        result, steps = serve(connection, sandbox.exec_request(["true"]))
    assert result["status"] == "ok" and "launch" in steps
    assert result["sandboxProfileHash"] == sandbox.run(["true"])["sandboxProfileHash"]
    sandbox.assert_nothing_left()


def test_no_standby_outlives_a_policy_change(sandbox):
    with stand_by(sandbox) as asked, stand_by(sandbox) as idle:
        with sandbox.manifest() as manifest:
            manifest["limits"]["pidsMax"] = 33
        asked.send(sandbox.exec_request(["true"]))
        while (reply := asked.receive()) and "event" in reply:
            pass
        assert reply is None or reply["limits"]["pidsMax"] == 33  # It may have retired first.
        assert idle.receive() is None
    sandbox.assert_nothing_left()


def test_a_standby_gives_its_slot_to_a_real_request(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="1")
    with stand_by(sandbox) as connection:
        assert sandbox.run(["true"])["status"] == "ok"
        assert connection.receive() is None
    sandbox.assert_nothing_left()


def test_a_standby_goes_with_its_client(sandbox):
    stand_by(sandbox).close()
    sandbox.assert_nothing_left()


def test_bwrap_is_shown_none_of_the_mounts_that_it_has_no_use_for(sandbox):
    with stand_by(sandbox):
        bwrap = max(pid for pid, name in sandbox.processes().items() if name == "bwrap")
        tops = {line.split()[4].split("/")[1] for line in Path(f"/proc/{bwrap}/mountinfo").read_text().splitlines()}
    assert tops - {"bin", "lib", "lib64"} == {"", "dev", "etc", "proc", "run", "usr"}
