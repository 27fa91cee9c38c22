"""The C library's calls for sessions, by way of tests/library/use-sessions.c."""

import json
import signal
import subprocess

import pytest

from harness import check_result, helper
from harness.worker import serve

PYTHON = "/sandbox/bin/python3"


@pytest.fixture
def call(sandbox):
    if sandbox.is_dev:
        serve(sandbox, standbys=0)
    process = sandbox.popen([helper("use-sessions")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def make_call(*words):
        print(*(json.dumps(word) if isinstance(word, dict) else word for word in words), sep="\t", file=process.stdin, flush=True)
        answer = json.loads(process.stdout.readline())
        if "result" in answer:
            check_result(answer["result"])
        return answer | {"live": bytes.fromhex(answer["liveHex"])}

    yield make_call
    process.stdin.close()
    assert process.wait() == 0


def opening(sandbox, program=PYTHON):
    return sandbox.request("session", {}, allowedExecutables=[program])


def python(code, **args):
    return {"op": "exec_argv", "args": {"argv": [PYTHON, "-u", "-c", code], **args}}


def verified(sandbox, answer):
    """The result, whose evidence has no fault but those of the development backend."""
    of_development = ("sandboxBackend", "limits.", "enforcement.", "cleanup.") if sandbox.is_dev else ()
    assert [field for field in answer["findings"] if not field.startswith(of_development)] == []
    assert ("sandboxBackend" in answer["findings"]) == sandbox.is_dev
    return answer["result"]


@pytest.mark.both_backends
def test_each_result_of_a_session_is_verified(sandbox, call):
    dispatch = opening(sandbox)
    opened = call("open", dispatch)
    assert opened["session"] == dispatch["id"] and verified(sandbox, opened)["sequence"] == 0

    step = call("step", python("import os; open('a', 'w').write('kept'); os.write(1, b'\\xff')"))
    assert step["live"] == b"\xff" and verified(sandbox, step)["exitCode"] == 0
    assert call("describe")["state"]["stepsTotal"] == 1
    assert verified(sandbox, call("save"))["eventType"] == "sandbox.session.saved"
    assert verified(sandbox, call("close"))["session"]["records"] == 3
    assert sandbox.get("a") == b"kept"

    late = call("step", python("pass"))
    assert (late["error"], late["refusal"]) == ("ESHUTDOWN", "session_ended")


def test_a_second_handle_controls_steps_in_the_background(sandbox, call):
    session_id = call("open", opening(sandbox))["session"]
    counter = call("start", python("import sys; print(len(sys.stdin.read()))", background=True))["step"]
    code = "import os, time; input(); print(*os.get_terminal_size()); input()"
    terminal = call("start", python(code, background=True, tty={"columns": 80, "rows": 24}))["step"]
    sleeper = call("start", python("import time; time.sleep(1000)", background=True))["step"]
    assert call("find", session_id)["session"] == session_id

    assert "error" not in call("write", counter, "abc", 1_000_000) | call("end", counter)
    counted = call("wait", counter)
    assert counted["live"] == b"3000000\n" and verified(sandbox, counted)["input"]["bytes"] == 3_000_000
    assert call("end", counter)["error"] == "EPIPE"

    assert "error" not in call("resize", terminal, 100, 40) | call("write", terminal, "\r", 2)
    assert b"100 40" in call("wait", terminal)["live"]

    assert call("signal", sleeper, "TERM")["error"] == "EINVAL"
    assert "error" not in call("signal", sleeper, "SIGTERM")
    assert call("wait", sleeper)["result"]["signal"] == signal.SIGTERM
    assert call("wait", "unknown")["refusal"] == "step_not_found"
    assert verified(sandbox, call("discard"))["session"]["endedBy"] == "close"


def test_what_is_given_to_the_wrong_call_runs_nothing(sandbox, call):
    assert call("run", opening(sandbox))["error"] == "EINVAL"
    assert call("open", sandbox.exec_request(["true"]))["error"] == "EINVAL"
    assert call("find", "unknown")["error"] == "ENOENT"
    refused = call("open", opening(sandbox, "/sandbox/bin/nothing"))
    assert "session" not in refused and refused["result"]["reason"] == "executable_not_allowed"

    call("open", opening(sandbox))
    wrong = [("step", python("pass", background=True)), ("start", python("pass")), ("step", {"control": "close"}), ("step", "{")]
    assert [call(*words)["error"] for words in wrong] == ["EINVAL"] * len(wrong)
    assert call("describe")["state"]["stepsTotal"] == 0
