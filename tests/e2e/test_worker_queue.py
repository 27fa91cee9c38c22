"""Places, turns, cancelling and live output."""

import json
import signal
import subprocess
import threading
import time

import pytest

from harness import wait_until
from harness.standin import StandIn
from harness.waiting import PATIENCE_S
from harness.worker import OPS, memory_kib, serve
from registry import INTERFACE, OBJECT

SLEEP = ["python3", "-c", "import time; time.sleep(100)"]
NDJSON = {"Accept": "application/x-ndjson"}


def enqueue(worker, name):
    """Starts an operation of the organisation that its name begins with, and waits until it is queued."""
    pending = worker.start(worker.sandbox.exec_request(["true"], id=name, orgId=name.rstrip("0123456789")))
    worker.await_state(name, "queued")
    return pending


def cancel(worker, operation):
    return worker.ask("POST", f"{OPS}/{operation}/cancel").json["state"]


def test_a_flood_delays_another_organisation_by_one_turn(sandbox):
    stand_in = StandIn(sandbox)
    permits = stand_in.hold_dispatches()
    worker = stand_in.worker(concurrency=1, org_queue=6)
    pending = [enqueue(worker, f"flood{i}") for i in range(7)]

    refused = worker.dispatch(sandbox.exec_request(["true"], orgId="flood"))
    assert refused.outcome == (429, "queue_full") and refused.headers["Retry-After"] == "1"

    pending += [enqueue(worker, "other0"), enqueue(worker, "other1")]
    assert worker.metric("queue_length") == 8
    permits.release(len(pending))
    assert [answer.result().outcome for answer in pending] == [(200, None)] * 9
    assert stand_in.dispatched[:6] == ["flood0", "flood1", "other0", "flood2", "other1", "flood3"]


def test_a_full_queue_makes_room_for_a_newcomer(sandbox):
    stand_in = StandIn(sandbox)
    permits = stand_in.hold_dispatches()
    worker = stand_in.worker(concurrency=1, queue=2)
    flood = [enqueue(worker, f"flood{i}") for i in range(3)]
    assert worker.ask("GET", "/ready").outcome == (503, "queue_full")

    newcomer = enqueue(worker, "new0")
    assert flood[2].result().outcome == (429, "queue_full")
    assert worker.dispatch(sandbox.exec_request(["true"], orgId="third")).outcome == (429, "queue_full")
    assert worker.ask("GET", f"{worker.run_path()}/artifacts").status == 200

    permits.release(3)
    assert [answer.result().outcome for answer in (*flood[:2], newcomer)] == [(200, None)] * 3


def test_capacity_follows_slots_and_memory(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="2")
    worker = serve(sandbox, standbys=0)
    assert worker.metric("operations_max") == worker.metric("slots") == 2

    with sandbox.manifest() as manifest:
        manifest["limits"]["memoryMaxBytes"] = int(open("/proc/meminfo").readline().split()[1]) * 512
    worker.ask("GET", "/health")
    assert worker.metric("operations_max") == 1


@pytest.mark.both_backends
def test_cancel_of_a_queued_and_of_a_running_operation(sandbox):
    worker = serve(sandbox, concurrency=1)
    first, second = sandbox.exec_request(SLEEP), sandbox.exec_request(["true"])
    running = worker.start(first)
    worker.await_state(first["id"], "running")
    queued = worker.start(second)
    worker.await_state(second["id"], "queued")
    assert worker.dispatch(second).outcome == (200, "duplicate_operation")

    assert cancel(worker, second["id"]) == "cancelling"
    assert queued.result().outcome == (200, "cancelled_before_start") and queued.result().json["receipt"]
    assert not running.done()

    assert cancel(worker, first["id"]) == "cancelling"
    assert running.result().json["status"] == "cancelled"
    assert cancel(worker, first["id"]) == "finished"
    assert worker.ask("GET", f"{OPS}/{first['id']}").json["record"]["status"] == "cancelled"


def test_cancel_ahead_of_the_dispatch(sandbox):
    worker = serve(sandbox)
    request = sandbox.exec_request(["true"])
    assert cancel(worker, request["id"]) == cancel(worker, request["id"]) == "unknown"
    assert worker.dispatch(request).outcome == (200, "cancelled_before_start")


def test_a_queued_operation_whose_id_was_used_before_can_be_cancelled(sandbox):
    stand_in = StandIn(sandbox)
    worker = stand_in.worker(concurrency=1)
    assert worker.dispatch(sandbox.exec_request(["true"], id="again0")).outcome == (200, None)
    permits = stand_in.hold_dispatches()
    enqueue(worker, "first0")

    queued = enqueue(worker, "again0")
    assert cancel(worker, "again0") == "cancelling"
    permits.release(2)
    assert queued.result().outcome == (200, "cancelled_before_start") and queued.result().json["receipt"]


def test_a_retry_that_is_sent_but_not_yet_registered_can_be_cancelled(sandbox):
    stand_in = StandIn(sandbox)
    worker = stand_in.worker()
    request = sandbox.exec_request(["true"])
    assert worker.dispatch(request).outcome == (200, None)
    permits = stand_in.hold_dispatches()
    retry = worker.start(request)
    wait_until(lambda: len(stand_in.dispatched) == 2, "the retry to be sent")

    state = cancel(worker, request["id"])
    permits.release()
    assert (state, retry.result().outcome) == ("cancelling", (200, "cancelled_before_start"))


def test_ctrl_c_cancels_a_retry_that_is_not_yet_registered(sandbox):
    stand_in = StandIn(sandbox)
    request = sandbox.exec_request(["true"])
    assert sandbox.dispatch(request)["status"] == "ok"
    permits = stand_in.hold_dispatches()
    (path := sandbox.config_dir / "retry.json").write_text(json.dumps(request))
    env = {"HUMANWORK_SANDBOX_SUPERVISOR_SOCK": str(stand_in.path)}
    command = sandbox.popen([sandbox.programs / "sandboxctl", "dispatch", path], env, stdout=subprocess.PIPE)
    wait_until(lambda: stand_in.dispatched, "the retry to be sent")

    command.send_signal(signal.SIGINT)
    ask = ["busctl", f"--address=unix:path={sandbox.runtime_dir}/registry.sock", "get-property", *OBJECT, INTERFACE]
    wait_until(lambda: subprocess.check_output([*ask, "CancelsRemembered"]) == b"t 1\n", "the cancel to be remembered")
    permits.release()
    assert json.load(command.stdout)["reason"] == "cancelled_before_start"


def test_a_cancel_that_is_too_late_for_a_result_on_its_way_changes_nothing(sandbox):
    stand_in, has_run, may_answer = StandIn(sandbox), threading.Event(), threading.Event()

    def answer_late(peer):
        reply = peer.real_reply()
        has_run.set()
        may_answer.wait(PATIENCE_S)
        peer.write(reply)

    stand_in.on_dispatch = answer_late
    worker = stand_in.worker()
    request = sandbox.exec_request(["true"])
    first = worker.start(request)
    assert has_run.wait(PATIENCE_S)
    assert cancel(worker, request["id"]) == "finished"
    may_answer.set()
    assert first.result().outcome == worker.dispatch(request).outcome == (200, None)


def test_a_client_that_goes_away_cancels_its_own(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="1")
    worker = serve(sandbox, standbys=0)
    running = worker.send("POST", OPS, sandbox.exec_request(SLEEP, id="running"))
    worker.await_state("running", "running")
    queued = worker.send("POST", OPS, sandbox.exec_request(["true"], id="queued"))
    worker.await_state("queued", "queued")

    queued.close()
    worker.await_state("queued", "unknown")
    assert worker.state("running") == "running"
    running.close()
    worker.await_state("running", "finished")
    assert worker.ask("GET", f"{OPS}/running").json["record"]["reason"] == "client_disconnected"
    assert worker.dispatch(sandbox.exec_request(["true"], id="queued")).outcome == (200, None)
    sandbox.assert_nothing_left()


def test_output_comes_while_the_program_runs(sandbox):
    worker = serve(sandbox)
    code = "import os, time; os.write(1, 'é\\n'.encode()); os.write(2, b'two'); time.sleep(100)"
    response = worker.send("POST", OPS, sandbox.exec_request(["python3", "-c", code], id="live"), NDJSON).getresponse()

    assert response.headers.get_content_type() == "application/x-ndjson"
    events = [json.loads(response.readline()) for _ in range(2)]
    assert {event["event"]: event["data"] for event in events} == {"stdout": "é\n", "stderr": "two"}
    assert cancel(worker, "live") == "cancelling"
    result = json.loads(response.read())
    assert (result["status"], result["stdout"]) == ("cancelled", "é\n")


def test_a_slow_reader_holds_the_supervisor_back(sandbox):
    stand_in = StandIn(sandbox)
    line, count, written = json.dumps({"event": "stdout", "data": "x" * 65536}).encode() + b"\n", 1024, []

    def flood(peer):
        for _ in range(count):
            peer.write(line)
            written.append(time.monotonic())
        peer.write(peer.real_reply())

    stand_in.on_dispatch = flood
    worker = stand_in.worker()
    response = worker.send("POST", OPS, sandbox.exec_request(["true"]), NDJSON).getresponse()
    before = memory_kib(worker.pid(), "VmRSS")
    wait_until(lambda: written and time.monotonic() - written[-1] > 0.3, "the stand-in to be held back")

    assert len(written) < count and memory_kib(worker.pid(), "VmRSS") - before < 16 * 1024
    *events, result = response.read().splitlines(keepends=True)
    assert events == [line] * count and json.loads(result)["status"] == "ok"
