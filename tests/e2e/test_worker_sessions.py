"""A session's routes: opening, steps, input, live files, saving and closing."""

import hashlib
import io
import json
import os
import re
import signal
import subprocess
import tarfile

import pytest

from harness import CHECKOUT, PATIENCE_S, wait_until
from harness.worker import OPS, in_background, python_step, receive, serve

MIB = 1 << 20
OK = (200, None)
BACKGROUND = {"background": True}
SLEEP = "import time; time.sleep(600)"
STEP_HEADER = "X-Humanwork-Operation"


@pytest.fixture(scope="module")
def worker(shared_sandbox):
    return serve(shared_sandbox)


@pytest.fixture
def session(worker):
    opened = worker.open_session()
    yield opened
    assert opened.ask("DELETE", "?save=false").status in (200, 410)
    assert worker.ask("DELETE", worker.run_path()).status == 200


@pytest.mark.both_backends
def test_a_session_from_its_opening_to_its_end(worker):
    session = worker.open_session()
    assert (session.opened["eventType"], session.opened["sequence"]) == ("sandbox.session.opened", 0)
    assert session.ask("PUT", "/artifacts/a.txt", b"one").outcome == OK

    body = b"  " + json.dumps(python_step("print(open('/workspace/output/a.txt').read())"), indent=3).encode() + b"\n"
    step = session.step(body).json
    assert (step["stdout"], step["sessionId"], step["sequence"]) == ("one\n", session.id, 2)
    assert step["requestHash"] == "sha256:" + hashlib.sha256(body.strip()).hexdigest()

    assert worker.ask("GET", worker.artifact("a.txt")).status == 404
    assert session.ask("POST", "/save").json["eventType"] == "sandbox.session.saved"
    assert worker.ask("GET", worker.artifact("a.txt")).body == b"one"

    closing = session.ask("DELETE").json
    assert (closing["status"], closing["session"]["records"]) == ("ok", 4)
    ended = session.ask("GET").json
    assert (ended["state"], ended["endedBy"], ended["receipt"]) == ("ended", "close", closing["receipt"])
    for answer in (session.step(python_step("")), session.ask("DELETE"), session.ask("GET", "/artifacts/a.txt")):
        assert answer.outcome == (410, "session_ended") and "close" in answer.json["message"]
    assert worker.ask("DELETE", worker.run_path()).status == 200


def test_the_example_in_the_manual(worker):
    blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/worker.md").read_text(), re.S)
    (example,) = [block for block in blocks if "/sessions" in block]
    env = {**worker.env, "RUN": f"{worker.url}/v1/sandbox/runs/demo/run_1"}
    process = worker.sandbox.popen(["bash", "-euc", example], env, stdout=subprocess.PIPE, text=True)
    answers = [json.loads(line) for line in process.communicate(timeout=PATIENCE_S)[0].splitlines()]
    assert [answer["status"] for answer in answers] == ["ok"] * 4 and answers[2]["stdout"] == "42\n"


def test_an_opening_must_agree_with_its_path(worker):
    for request, field in (
        (worker.opening() | {"orgId": "other"}, "orgId"),
        (worker.opening() | {"runId": "other"}, "runId"),
        (worker.sandbox.exec_request(["true"]), "op"),
    ):
        answer = worker.ask("POST", f"{worker.run_path()}/sessions", request)
        assert answer.outcome == (400, "invalid_request") and answer.json["message"].startswith(f"{field}:")
        assert worker.state(request["id"]) == "unknown"


def test_a_session_that_does_not_open_gets_an_operations_result(worker):
    request = worker.opening(inputs=["missing"])
    assert worker.ask("POST", f"{worker.run_path()}/sessions", request).outcome == (200, "artifact_not_found")
    assert worker.ask("GET", f"{worker.run_path()}/sessions/{request['id']}").outcome == (404, "session_not_found")


def test_the_routes_for_operations_open_inspect_and_cancel_a_session(worker):
    request = worker.opening()
    path = f"{worker.run_path()}/sessions/{request['id']}"
    assert worker.dispatch(request).json["eventType"] == "sandbox.session.opened"
    inspected = worker.ask("GET", f"{OPS}/{request['id']}").json
    assert inspected["op"] == "session" and "socket" not in inspected

    pending = in_background(lambda: worker.ask("POST", f"{path}/steps", python_step(SLEEP)))
    wait_until(lambda: worker.ask("GET", path).json["steps"])
    assert worker.ask("POST", f"{OPS}/{request['id']}/cancel").json["state"] == "cancelling"
    assert pending.result().json["status"] == "cancelled"
    wait_until(lambda: worker.ask("GET", path).json.get("endedBy") == "cancel")


def test_no_other_path_reaches_a_session(worker, session):
    sandbox = worker.sandbox
    operation = sandbox.exec_request(["true"])
    assert worker.dispatch(operation).outcome == session.step(python_step("")).outcome == OK
    strangers = [f"/v1/sandbox/runs/other/{sandbox.run_id}", f"/v1/sandbox/runs/{sandbox.org_id}/other"]

    def assert_not_found():
        for path in [*(f"{run}/sessions/{session.id}" for run in strangers), f"{worker.run_path()}/sessions/{operation['id']}"]:
            for method, tail, body in (("GET", "", None), ("DELETE", "", None), ("POST", "/steps", python_step(""))):
                assert worker.ask(method, path + tail, body).outcome == (404, "session_not_found")

    assert_not_found()
    assert [worker.ask("GET", f"{run}/sessions").json for run in strangers] == [{"sessions": []}] * 2
    assert session.ask("GET").json["stepsTotal"] == 1
    assert session.ask("DELETE").outcome == OK
    assert_not_found()


def test_sessions_are_listed_and_counted(worker, session):
    before = [worker.metric(name) for name in ("sessions_opened_total", "steps_finished_total")]
    second = worker.open_session()
    second.step(python_step(""))
    second.step(python_step(SLEEP, BACKGROUND, id="server"))

    listed = worker.ask("GET", f"{worker.run_path()}/sessions").json["sessions"]
    steps = {state["sessionId"]: [step["id"] for step in state["steps"]] for state in listed}
    assert steps == {session.id: [], second.id: ["server"]}
    assert [worker.metric(name) - 1 for name in ("sessions_opened_total", "steps_finished_total")] == before
    health = worker.ask("GET", "/health").json["checks"]["hostPrimitives"]["sessions"]
    assert worker.metric("sessions_open") == health["open"] == 2
    assert second.ask("DELETE").outcome == OK and worker.metric("sessions_open") == 1


def test_output_comes_while_the_step_runs(session):
    step = python_step("import signal; print('early'); signal.pause()", id="live")
    response = session.worker.send("POST", session.path("/steps"), step, {"Accept": "application/x-ndjson"}).getresponse()
    assert json.loads(response.readline())["data"].startswith("early")
    assert session.ask("POST", "/steps/live/signal", {"signal": "SIGTERM"}).outcome == OK
    assert json.loads(response.read().splitlines()[-1])["signal"] == signal.SIGTERM


def test_a_background_step_takes_50_mib_of_input(session):
    code = "import hashlib, sys; print(hashlib.sha256(sys.stdin.buffer.read()).hexdigest())"
    assert session.step(python_step(code, BACKGROUND, id="sum")).json == {"id": "sum", "state": "running"}
    block = os.urandom(MIB)

    assert session.ask("POST", "/steps/sum/stdin", block * 25).json == {"id": "sum", "bytes": 25 * MIB, "closed": False}
    assert session.ask("POST", "/steps/sum/stdin", iter([block] * 25)).json["bytes"] == 25 * MIB
    assert session.ask("POST", "/steps/sum/stdin?close=true").json["closed"]
    result, digest = session.await_result("sum"), hashlib.sha256(block * 50).hexdigest()
    assert (result["stdout"], result["input"]["hash"]) == (f"{digest}\n", f"sha256:{digest}")
    assert session.ask("POST", "/steps/sum/stdin", block).outcome == (409, "step_ended")


def test_a_terminal_is_resized_and_read_from_an_offset(session):
    code = "import os; print('ready'); input(); print(tuple(os.get_terminal_size()))"
    session.step(python_step(code, BACKGROUND | {"tty": {"columns": 80, "rows": 24}}, id="t"))
    first = wait_until(lambda: (state := session.ask("GET", "/steps/t?waitMs=1000").json)["stdout"].endswith("\n") and state)
    assert (first["state"], first["result"]) == ("running", None)

    assert session.ask("POST", "/steps/t/resize", {"columns": 132, "rows": 50}).outcome == OK
    session.ask("POST", "/steps/t/stdin", b"\n")
    session.await_result("t")
    assert session.ask("GET", f"/steps/t?offset={first['nextOffset']}").json["stdout"].strip() == "(132, 50)"


def test_a_hang_up_ends_only_a_step_without_an_id(session):
    named = python_step(SLEEP, id="named")
    connections = [session.worker.send("POST", session.path("/steps"), step) for step in (named, python_step(SLEEP))]
    session.await_steps(2)
    for connection in connections:
        connection.close()
    session.worker.await_metric("session_requests", 0)
    session.await_steps(1)

    again = session.worker.send("POST", session.path("/steps"), named)
    assert session.ask("POST", "/steps/named/signal", {"signal": "SIGTERM"}).outcome == OK
    assert receive(again).json["signal"] == signal.SIGTERM
    assert session.step(python_step("", id="named")).outcome == (409, "duplicate_operation")


@pytest.mark.parametrize(
    "tail, body, outcome, cause",
    [
        ("/steps", b"", (400, "invalid_request"), "at byte 0"),
        ("/steps", b'{"op":"artifact_list","args":{}}{"control":"close"}', (400, "invalid_request"), "at byte 32"),
        ("/steps", {"control": "close"}, (400, "invalid_request"), "control"),
        ("/steps", {"op": "exec_argv", "args": {}}, (400, "invalid_request"), "argv"),
        ("/steps", {"op": "exec_argv", "args": {"argv": ["/sandbox/bin/node"]}}, (200, "executable_not_allowed"), "node"),
        ("/steps/none/signal", {"signal": "SIGTERM"}, (404, "step_not_found"), ""),
        ("/steps/none/signal", {"signal": "TERM"}, (400, "invalid_request"), "SIGTERM"),
        ("/steps/none/signal", {"control": "close"}, (400, "invalid_request"), "control"),
        ("/steps/none/signal", b" " * 4097, (413, "request_too_large"), "4 KiB"),
        ("/steps/none/resize", {"columns": 80}, (400, "invalid_request"), "rows"),
        ("/steps/none/stdin", bytes(MIB), (404, "step_not_found"), ""),
        ("/steps/none/stdin?close=yes", b"", (400, "invalid_request"), "true or false"),
    ],
    ids=range(12),
)
def test_a_faulty_request_is_refused_and_the_session_stays_open(session, tail, body, outcome, cause):
    answer = session.ask("POST", tail, body)
    assert answer.outcome == outcome and cause in answer.json["message"]
    assert session.ask("GET").json["state"] == "open"


def test_each_file_route_is_a_step_whose_result_can_be_fetched(session):
    content = os.urandom(MIB) * 50
    archive = tarfile.TarInfo("empty.txt").tobuf() + bytes(1024)
    answers = {
        "artifact_write": session.ask("PUT", "/artifacts/dir/big?mode=755", iter([content])),
        "artifact_read": session.ask("GET", "/artifacts/dir/big?id=mine"),
        "tree_write": session.ask("PUT", "/trees/folder", archive),
        "artifact_list": session.ask("GET", "/artifacts?prefix=dir/"),
        "artifact_delete": session.ask("DELETE", "/artifacts/dir/"),
        "tree_read": session.ask("GET", "/trees"),
    }
    for op, answer in answers.items():
        result = session.await_result(answer.headers[STEP_HEADER])
        assert (answer.status, result["op"], result["status"]) == (200, op, "ok")

    assert answers["artifact_read"].body == content and answers["artifact_read"].headers[STEP_HEADER] == "mine"
    (listed,) = answers["artifact_list"].json["artifacts"]
    assert (listed["path"], listed["bytes"], listed["executable"]) == ("dir/big", len(content), True)
    assert answers["artifact_delete"].json == {"deleted": True}
    with tarfile.open(fileobj=io.BytesIO(answers["tree_read"].body)) as tree:
        assert [os.path.normpath(member.name) for member in tree if member.isfile()] == ["folder/empty.txt"]


def test_the_file_routes_fail_as_they_do_for_a_run(worker, session):
    for method, tail, body in (
        ("GET", "/artifacts/missing", None),
        ("GET", "/trees/missing", None),
        ("GET", "/artifacts/..%2Fup", None),
        ("PUT", "/artifacts/.sandbox/own", b"x"),
        ("PUT", "/trees/folder", b"no archive" * 200),
        ("DELETE", "/artifacts/..%2Fup", None),
    ):
        live, stored = session.ask(method, tail, body), worker.ask(method, worker.run_path() + tail, body)
        assert live.outcome == stored.outcome and live.status in (400, 404), tail

    session.ask("PUT", "/artifacts/a", b"x")
    assert session.ask("GET", "/artifacts/a?id=twice").body == b"x"
    assert session.ask("GET", "/artifacts/a?id=twice").outcome == (409, "duplicate_operation")


def test_an_upload_that_is_cut_short_changes_nothing(session):
    session.ask("PUT", "/artifacts/a", b"old")
    peer = session.worker.raw("PUT", session.path("/artifacts/a?id=cut"), "Transfer-Encoding: chunked")
    peer.sendall(b"3\r\nnew\r\n")
    session.await_steps(1)
    peer.close()
    assert session.await_result("cut")["status"] != "ok"
    assert session.ask("GET", "/artifacts/a").body == b"old"


def test_the_run_refuses_to_change_what_a_session_holds(worker):
    assert worker.ask("PUT", worker.artifact("held"), b"saved").outcome == OK
    session = worker.open_session(checkout=["held"])
    for answer in (worker.ask("PUT", worker.artifact("held"), b"x"), worker.ask("DELETE", worker.artifact("held"))):
        assert answer.outcome == (409, "artifact_conflict") and session.id in answer.json["message"]

    session.ask("PUT", "/artifacts/held", b"dropped")
    assert session.ask("DELETE", "?save=false").outcome == OK
    assert worker.ask("GET", worker.artifact("held")).body == b"saved"


@pytest.mark.parametrize("first", [b"", b"one", bytes(3 * MIB)], ids=["empty", "small", "large"])
def test_a_repeated_upload_succeeds_only_with_the_same_content(session, first):
    stored = session.ask("PUT", "/artifacts/a?id=up", first)
    assert stored.outcome == OK
    for same in (first, iter([first])):
        assert session.ask("PUT", "/artifacts/a?id=up", same).body == stored.body
    for other in {first + b"x", first[:-1] + b"x", first[:-1]} - {first}:
        assert session.ask("PUT", "/artifacts/a?id=up", other).outcome == (409, "duplicate_operation")
    assert session.ask("GET", "/artifacts/a").body == first
