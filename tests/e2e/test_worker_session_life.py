"""Sessions beside the rest of the worker: its queue, its restarts, its gate and its check of the evidence."""

import contextlib
import dataclasses
import os
import signal
import socket
import threading

import pytest

from harness import PATIENCE_S, wait_until
from harness.standin import Peer, StandIn, relay
from harness.worker import OPS, in_background, python_step, serve

OK = (200, None)
REJECTED = (502, "evidence_rejected")
SLEEP = "import time; time.sleep(600)"


@pytest.fixture
def stand_in(sandbox):
    return StandIn(sandbox)


def stop(worker, how=signal.SIGTERM):
    worker.process.send_signal(how)
    assert worker.process.wait(PATIENCE_S) == (0 if how == signal.SIGTERM else -how)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_session_and_its_named_step_live_through_a_restart(stand_in, how):
    session = stand_in.worker(drain_sec=0).open_session()
    named = python_step("import signal; open('/workspace/output/runs', 'a').write('x'); signal.pause()", id="named")
    pending = [in_background(lambda step=step: session.step(step)) for step in (named, python_step(SLEEP))]
    session.await_steps(2)
    wait_until(lambda: session.ask("GET", "/artifacts/runs").body == b"x")

    stop(session.worker, how)
    if how == signal.SIGTERM:
        assert [answer.result().outcome for answer in pending] == [(503, "shutting_down")] * 2
    session = dataclasses.replace(session, worker=stand_in.worker())
    session.await_steps(1)
    session.ask("POST", "/steps/named/signal", {"signal": "SIGTERM"})
    assert session.step(named).json["signal"] == signal.SIGTERM
    assert session.ask("DELETE").outcome == OK
    assert session.worker.ask("GET", session.worker.artifact("runs")).body == b"x"


def test_a_drain_does_not_wait_for_a_named_step_and_still_lets_a_caller_save(stand_in):
    worker = stand_in.worker(client_timeout_sec=900)
    session = worker.open_session()
    pending = in_background(lambda: session.step(python_step(SLEEP, id="long")))
    session.await_steps(1)
    kept_alive = worker.connect()
    worker.send("GET", "/metrics", connection=kept_alive).getresponse().read()

    worker.process.terminate()
    assert pending.result().outcome == (503, "shutting_down") and "goes on" in pending.result().json["message"]
    assert worker.send("POST", session.path("/save"), connection=kept_alive).getresponse().status == 200
    assert worker.process.wait(PATIENCE_S) == 0
    session = dataclasses.replace(session, worker=stand_in.worker())
    assert [step["id"] for step in session.ask("GET").json["steps"]] == ["long"]
    assert session.ask("DELETE").outcome == OK


def test_operations_wait_for_the_slots_that_sessions_leave(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="2")
    stand_in = StandIn(sandbox)
    worker = stand_in.worker(concurrency=2, standbys=2)
    session = worker.open_session()
    assert worker.dispatch(worker.opening()).outcome == (429, "capacity_exhausted")
    assert "session" not in [control["op"] for control in stand_in.prepared]

    stop(worker)
    worker = stand_in.worker(concurrency=2)
    requests = [sandbox.exec_request(["python3", "-c", SLEEP]) for _ in range(2)]
    pending = [worker.start(requests[0])]
    worker.await_state(requests[0]["id"], "running")
    pending.append(worker.start(requests[1]))
    worker.await_metric("queue_length", 1)
    assert dataclasses.replace(session, worker=worker).step(python_step("print(1)")).json["stdout"] == "1\n"

    sandbox.ctl("cancel", session.id, check=True)  # The worker is not told, and is asked for no metric from here on.
    worker.await_state(requests[1]["id"], "running")
    for request in requests:
        worker.ask("POST", f"{OPS}/{request['id']}/cancel")
    assert [answer.result().json["status"] for answer in pending] == ["cancelled"] * 2


def test_an_opener_that_hangs_up_leaves_no_session_and_ends_no_other(stand_in):
    worker = stand_in.worker()
    other = worker.open_session()
    answered, hung_up = threading.Semaphore(0), threading.Semaphore(0)

    def answer_late(peer):
        reply = peer.real_reply()
        answered.release()
        hung_up.acquire(timeout=PATIENCE_S)
        peer.write(reply)

    stand_in.on_dispatch = answer_late
    fresh = worker.opening()
    for request in (fresh, worker.opening() | {"id": other.id}):
        connection = worker.send("POST", f"{worker.run_path()}/sessions", request)
        assert answered.acquire(timeout=PATIENCE_S)
        connection.close()
        worker.await_metric("connections", 1)
        hung_up.release()
        worker.await_metric("operations_running", 0)

    wait_until(lambda: dataclasses.replace(other, id=fresh["id"]).ask("GET").json.get("endedBy") == "cancel")
    assert other.ask("DELETE").outcome == OK


def test_an_opening_that_fails_the_check_is_cancelled(stand_in):
    worker = stand_in.worker()
    stand_in.on_dispatch = lambda peer: peer.write(peer.real_reply() | {"nonce": "0" * 32})
    request = worker.opening()
    answer = worker.dispatch(request)
    assert answer.outcome == REJECTED and "nonce" in answer.json["message"]
    worker.await_state(request["id"], "finished")


@contextlib.contextmanager
def intercepted(sandbox, behaviour):
    """Stands in for the socket of the only session, for one request."""
    (path,) = (sandbox.runtime_dir / "sessions").iterdir()
    real = path.rename(sandbox.runtime_dir / "real.sock")

    def serve_one():
        with listener.accept()[0] as connection:
            peer = Peer(connection, str(real))
            while peer.read() and peer.request.get("control") in ("session", "events", "content"):
                pass
            behaviour(peer)

    with socket.create_server(str(sandbox.runtime_dir / "own.sock"), family=socket.AF_UNIX) as listener:
        (sandbox.runtime_dir / "own.sock").rename(path)
        served = in_background(serve_one)
        yield
        served.result(PATIENCE_S)
    with contextlib.suppress(FileNotFoundError):
        real.replace(path) if path.exists() else real.unlink()


def test_every_result_of_a_session_is_checked(sandbox):
    session = serve(sandbox, standbys=0).open_session()
    step = python_step("print(1)")
    earlier = session.step(python_step("print(2)", id="earlier")).json

    def assert_rejected(request, change, field):
        with intercepted(sandbox, lambda peer: peer.write(change(peer.real_reply()))):
            answer = session.ask(*request)
        assert answer.outcome == REJECTED and field in answer.json["message"]

    with intercepted(sandbox, relay):
        assert session.step(step).outcome == OK
    for change, field in (
        (lambda result: result | {"stdout": "forged"}, "stdout"),
        (lambda result: result | {"receipt": None}, "receipt"),
        (lambda result: earlier, "requestHash"),
        (lambda result: session.opened, "eventType"),
        (lambda result: {"id": result["id"], "state": "running"}, "eventType"),
        (lambda result: result | {"eventType": "sandbox.session.refused"}, "reason"),
    ):
        assert_rejected(("POST", "/steps", step), change, field)
    assert_rejected(("GET", "/steps/earlier"), lambda state: state | {"result": earlier | {"exitCode": 7}}, "exitCode")
    assert_rejected(("GET", "/artifacts"), lambda result: result | {"payload": {"artifacts": []}}, "payload")
    assert_rejected(("POST", "/save"), lambda result: result | {"artifactsTotal": 7}, "artifactsTotal")
    assert_rejected(("DELETE",), lambda result: result | {"receipt": None}, "receipt")


def test_a_session_that_is_ending_still_has_a_state(sandbox):
    session = serve(sandbox, standbys=0).open_session()
    refusal = session.ask("GET", "/steps/none").json | {"id": None, "reason": "session_ended"}
    with intercepted(sandbox, lambda peer: peer.write(refusal)):
        answer = session.ask("GET")
    assert (answer.status, answer.json["state"]) == (200, "ending")
    assert session.ask("DELETE").outcome == OK


def test_after_a_change_of_policy_a_session_can_be_read_saved_and_closed(sandbox, stand_in):
    session = stand_in.worker().open_session()
    assert session.ask("PUT", "/artifacts/kept?id=before", b"kept").outcome == OK
    stop(session.worker)
    with sandbox.manifest() as manifest:
        manifest["limits"]["pidsMax"] += 1

    session = dataclasses.replace(session, worker=stand_in.worker())
    assert session.step(python_step("")).outcome == (409, "policy_changed")
    assert session.await_result("before")["status"] == "ok"
    assert session.ask("POST", "/save").outcome == session.ask("DELETE").outcome == OK
    assert session.worker.ask("GET", session.worker.artifact("kept")).body == b"kept"


def test_a_shut_gate_stops_new_work_and_nothing_else(stand_in):
    session = stand_in.stack.open_session()
    session.step(python_step(SLEEP, {"background": True}, id="server"))
    gated = dataclasses.replace(session, worker=stand_in.worker(stage="production"))

    for answer in (
        gated.step(python_step("")),
        gated.ask("POST", "/steps/server/stdin", b"x"),
        gated.ask("PUT", "/artifacts/a", b"x"),
        gated.worker.dispatch(gated.worker.opening()),
    ):
        assert answer.outcome == (503, "cutover_no_go")
    assert gated.ask("GET").json["stepsTotal"] == 1
    assert gated.ask("POST", "/steps/server/signal", {"signal": "SIGCONT"}).outcome == OK
    assert gated.ask("POST", "/save").outcome == gated.ask("DELETE").outcome == OK


def test_a_lost_supervisor_is_reported_and_its_id_can_be_used_again(sandbox, stand_in):
    worker = stand_in.worker()
    session = worker.open_session()
    elsewhere = dataclasses.replace(session, worker=stand_in.stack)
    pending = in_background(lambda: session.step(python_step(SLEEP)))
    elsewhere.await_steps(1)

    os.kill(worker.ask("GET", f"{OPS}/{session.id}").json["pid"], signal.SIGKILL)
    assert pending.result().outcome == (410, "session_ended")
    wait_until(lambda: session.ask("GET").json.get("endedBy") == "loss")

    assert worker.dispatch(worker.opening() | {"id": session.id}).outcome == OK
    assert elsewhere.step(python_step("")).json["sequence"] == 1  # This worker knew the earlier session's socket.
    assert session.ask("DELETE").outcome == OK
