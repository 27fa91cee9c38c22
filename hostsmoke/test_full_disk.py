"""The state directory's disk runs short, through something that no quota of ours holds."""

import pytest

from disks import fill
from harness import wait_until
from registry import replies, start_sleeper

MIB = 1 << 20


def health(sandbox):
    primitives = sandbox.control({"control": "health"})["checks"]["hostPrimitives"]
    (check,) = (check for check in primitives["checks"] if check["name"] == "disk")
    return check["status"], primitives["operable"]


def assert_refused(result):
    assert (result["reason"], result["exitCode"]) == ("host_not_ready", None), result["message"]
    assert "disk" in result["message"] and "free" in result["message"]
    assert result["cleanup"]["quotaReleased"]


@pytest.mark.usefixtures("filesystem")
class TestOnEachFilesystem:
    def test_operations_are_refused_until_there_is_room(self, sandbox):
        request = sandbox.exec_request(["true"])
        standby = sandbox.connect()
        standby.send(
            {"control": "prepare", "acknowledge": True, **{key: request[key] for key in ("op", "network", "allowedExecutables")}}
        )
        assert standby.receive()["ready"]
        running, op_id = start_sleeper(sandbox)

        filler = fill(sandbox, leaving=400 * MIB)
        assert_refused(sandbox.run(["true"]))
        assert health(sandbox) == ("NO_GO", False)
        assert standby.receive() is None

        # What was running meanwhile is cleaned up as usual.
        sandbox.ctl("cancel", op_id, check=True)
        result = running.result()
        assert (result["reason"], result["cleanup"]["quotaReleased"]) == ("cancelled", True)

        filler.unlink()
        wait_until(lambda: health(sandbox) == ("GO", True))
        assert sandbox.run(["true"])["status"] == "ok"
        sandbox.assert_nothing_left()

    def test_a_disk_that_fills_up_is_not_blamed_on_the_program(self, sandbox):
        running, _ = start_sleeper(sandbox)
        filler = fill(sandbox, leaving=MIB // 32)
        result = next(reply for reply in replies(running) if "status" in reply)
        assert (result["reason"], result["limitsHit"]) == ("host_not_ready", []), result["message"]
        assert "disk" in result["message"]

        filler.unlink()
        wait_until(lambda: sandbox.run(["true"])["status"] == "ok")
        sandbox.assert_nothing_left()
