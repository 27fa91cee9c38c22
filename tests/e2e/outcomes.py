"""For tests of programs that should simply work."""

from harness.schema import Json


def output(result: Json) -> str:
    """What a program printed, once it is seen to have succeeded with no call refused and no limit reached."""
    assert (result["status"], result["exitCode"]) == ("ok", 0), f"{result['message']}\n{result['stderr']}"
    assert result["denials"]["syscalls"] == [], result["denials"]
    assert result["limitsHit"] == [], result["limitsHit"]
    return str(result["stdout"])
