"""Standby supervisors, and what happens when one goes just as it is needed."""

import select
import socket
import time

import pytest

from harness import wait_until
from harness.load import steady_load
from harness.standin import StandIn, acknowledge
from harness.worker import serve

HITS = 'starts_total{on="standby"}'


@pytest.mark.both_backends
def test_each_standby_serves_one_operation_and_is_replaced(sandbox):
    worker = serve(sandbox, standbys=2)
    worker.ask("GET", "/ready")  # The first health check runs a sandbox of its own.
    used = set()
    for served in range(1, 4):
        worker.await_metric("standbys_ready", 2)
        waiting = {pid for pid, name in sandbox.processes().items() if name == "sandbox-init"} - used
        assert len(waiting) == 2

        assert worker.dispatch(sandbox.exec_request(["true"])).outcome == (200, None)
        assert worker.metric(HITS) == served
        gone = waiting - set(sandbox.processes())
        assert len(gone) == 1
        used |= gone


def test_standbys_take_the_shape_of_recent_requests(sandbox):
    stand_in = StandIn(sandbox)
    worker = stand_in.worker(standbys=1)
    for _ in range(4):  # A shape counts once it has run, and a slow run's replacement starts before that.
        worker.await_metric("standbys_ready", 1)
        assert worker.ask("PUT", worker.artifact("a"), b"x").status == 200
    assert (stand_in.prepared[0]["op"], stand_in.prepared[3]["op"]) == ("exec_argv", "artifact_write")
    assert worker.metric('starts_total{on="rebuild"}') >= 1 and worker.metric(HITS) >= 1

    for _ in range(4):
        assert worker.dispatch(sandbox.exec_request(["nonesuch"])).json["status"] == "denied"
    worker.await_metric("standbys_ready", 1)
    assert "nonesuch" not in str(stand_in.prepared)


def test_a_standby_does_not_outlive_a_change_of_policy(sandbox):
    worker = serve(sandbox, standbys=1)
    worker.await_metric("standbys_ready", 1)
    with sandbox.manifest() as manifest:
        manifest["limits"]["pidsMax"] = 48
    assert worker.dispatch(sandbox.exec_request(["true"])).json["limits"]["pidsMax"] == 48


def test_standbys_keep_no_capacity_from_real_requests(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="2")
    worker = serve(sandbox)
    worker.ask("GET", "/ready")
    worker.await_metric("standbys_ready", 2)
    assert worker.metric("slots_free") == 0

    assert sandbox.run(["true"])["status"] == "ok"  # Not through the worker.
    wait_until(lambda: worker.metric("standbys_dropped_total") >= 1)
    worker.await_metric("standbys_ready", 2)

    pending = [worker.start(sandbox.exec_request(["python3", "-c", "pass"])) for _ in range(6)]
    assert [answer.result().outcome for answer in pending] == [(200, None)] * 6


def test_health_checks_keep_no_capacity_either(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="1")
    worker = serve(sandbox)
    with steady_load(worker, clients=2) as load:
        for _ in range(10):
            assert worker.ask("GET", "/health").json["checks"]["hostPrimitives"]["operable"]
            load.await_more(1)
    assert set(load.outcomes) == {(200, None)}


def stops_reading(peer):
    peer.socket.shutdown(socket.SHUT_RD)
    acknowledge(peer)
    poll = select.poll()
    poll.register(peer.socket, select.POLLHUP)
    poll.poll()


def closes_with_the_dispatch_unread(peer):
    acknowledge(peer)
    select.select([peer.socket], [], [])
    peer.socket.close()


def closes_in_the_middle_of_the_dispatch(peer):
    acknowledge(peer)
    peer.socket.recv(10)
    peer.socket.close()


def refuses_to_prepare_too_late(peer):
    acknowledge(peer)
    peer.socket.recv(1 << 20)
    peer.write({"id": None, "status": "denied", "reason": "runtime_unavailable"})
    peer.socket.close()


@pytest.mark.parametrize(
    "retire", [stops_reading, closes_with_the_dispatch_unread, closes_in_the_middle_of_the_dispatch, refuses_to_prepare_too_late]
)
def test_a_dispatch_that_races_with_a_retiring_standby_runs_once(sandbox, retire):
    stand_in = StandIn(sandbox)
    stand_in.on_prepare = retire
    worker = stand_in.worker(standbys=1)

    worker.await_metric("standbys_ready", 1)
    assert worker.dispatch(sandbox.exec_request(["true"], id="raced")).outcome == (200, None)
    assert (stand_in.dispatched, worker.metric(HITS)) == (["raced"], 1)


def test_an_upload_that_races_with_a_retiring_standby_loses_no_byte(sandbox):
    stand_in = StandIn(sandbox)
    stand_in.on_prepare = closes_with_the_dispatch_unread
    worker = stand_in.worker(standbys=1)

    worker.await_metric("standbys_ready", 1)
    content = bytes(range(256)) * 4096
    assert worker.ask("PUT", worker.artifact("a"), content).status == 200
    assert sandbox.get("a") == content


def test_standbys_that_keep_failing_are_tried_ever_less_often(sandbox):
    stand_in = StandIn(sandbox)
    tried = []

    def fails(peer):
        tried.append(time.monotonic())
        peer.socket.close()

    stand_in.on_prepare = fails
    worker = stand_in.worker(standbys=4)
    wait_until(lambda: len(tried) >= 4)
    assert all(tried[i + 1] - tried[i] >= 0.1 * 2**i for i in range(3))
    assert worker.dispatch(sandbox.exec_request(["true"])).outcome == (200, None)
