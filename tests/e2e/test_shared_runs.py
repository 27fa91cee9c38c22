"""Several callers use one run at once. Every wait ends, and none of them undoes another's work."""

import fcntl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.waiting import wait_until
from harness.worker import OPS, serve
from outcomes import output
from stored import ask, contents, listed, locked, paused, run_folder, unfinished


def fill(sandbox, count):
    output(sandbox.python(f"for i in range({count}): open(f'{{i:05}}', 'w').close()"))


@pytest.mark.both_backends
@pytest.mark.parametrize("existed", [True, False])
def test_a_run_that_is_deleted_stays_deleted(sandbox, existed):
    if existed:
        sandbox.put("f", "old")
    with paused(sandbox, "open('late', 'w').close(); open('../logs/log', 'w').close()", id="op") as operation:
        assert ask(sandbox, "deleteRun") == {"deleted": existed}
        result = operation.result()

    assert result["reason"] == "artifact_conflict" and "deleted" in result["message"]
    assert result["artifacts"] == [{"path": ".sandbox/logs/op/log", "skipped": "run_deleted"}]
    assert not run_folder(sandbox).exists()


def test_a_new_run_of_the_same_name_is_safe_from_what_was_in_flight_on_the_old(sandbox):
    with paused(sandbox, "open('late', 'w').close()") as old, paused(sandbox, "open('f', 'w')", runId="other") as other:
        ask(sandbox, "deleteRun")
        sandbox.put("new", "")
        assert (old.result()["reason"], other.result()["status"]) == ("artifact_conflict", "ok")
    assert list(listed(sandbox)) == ["new"]


@pytest.mark.parametrize(
    "code, saves",
    [
        ("open('repo/f').read()", []),
        ("import os; open('repo/lock', 'w').close(); os.remove('repo/lock'); os.chmod('repo/f', 0o644)", []),
        ("open('report', 'w').write(open('repo/f').read())", ["report"]),
    ],
)
def test_only_reading_a_checkout_is_no_conflict(sandbox, code, saves):
    sandbox.put("repo/f", "first")
    sandbox.put("repo/dropped", "")
    with paused(sandbox, code, checkout=["repo/"]) as reader:
        sandbox.put("repo/added", "")
        sandbox.put("repo/f", "second")
        ask(sandbox, "deleteArtifact", path="repo/dropped")
        assert reader.result()["status"] == "ok"
    assert list(contents(sandbox)) == ["repo", "repo/added", "repo/f", *saves]
    assert sandbox.get("repo/f") == b"second"


@pytest.mark.parametrize("theirs", ["os.symlink('f', 'repo/link')", "os.chmod('repo/f', 0o600)", "os.chmod('repo', 0o700)"])
def test_a_change_to_a_link_or_a_mode_conflicts_like_any_other(sandbox, theirs):
    sandbox.put("repo/f", "first")
    with paused(sandbox, "open('repo/mine', 'w').close()", checkout=["repo/"]) as writer:
        output(sandbox.python(f"import os; {theirs}", checkout=["repo/"]))
        assert writer.result()["reason"] == "artifact_conflict"
    assert "repo/mine" not in listed(sandbox)


def test_clients_that_list_without_a_pause_do_not_keep_a_write_out(sandbox):
    fill(sandbox, 40_000)
    ask(sandbox, "listArtifacts")  # This starts the registry, which the threads must not each do.
    stop, pages = threading.Event(), [0] * 4

    def list_until_stopped(number):
        while not stop.is_set():
            assert ask(sandbox, "listArtifacts", limit=10)["total"] >= 40_000
            pages[number] += 1

    with ThreadPoolExecutor(4) as pool:
        listers = [pool.submit(list_until_stopped, number) for number in range(4)]
        try:
            wait_until(lambda: all(pages), "every client to be listing")
            sandbox.put("byte", "x")
        finally:
            stop.set()
        assert [lister.result() for lister in listers] == [None] * 4


def test_a_checkout_counts_towards_the_timeout(sandbox):
    fill(sandbox, 30_000)
    result = sandbox.run(["true"], checkout=["."], timeoutMs=20)
    assert (result["status"], result["exitCode"], result["limitsHit"]) == ("timeout", None, ["timeoutMs"])
    assert "copying files" in result["message"]


WAITS = {
    "to_read": ("artifact_read", {"path": "f"}, fcntl.LOCK_EX, "launch"),
    "to_save": ("artifact_write", {"path": "f", "content": "new"}, fcntl.LOCK_SH, "teardown"),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_for_the_lock_counts_towards_the_timeout(sandbox, wait):
    op, args, held_as, _ = WAITS[wait]
    sandbox.put("f", "old")
    with locked(sandbox, held_as):
        result = sandbox.dispatch(sandbox.request(op, args, timeoutMs=2000))
    assert result["status"] == "timeout" and "waiting for others" in result["message"]
    assert (sandbox.get("f"), unfinished(sandbox)) == (b"old", [])


@pytest.mark.both_backends
@pytest.mark.parametrize("wait", WAITS)
def test_a_cancel_ends_a_wait_for_the_lock(sandbox, wait):
    op, args, held_as, milestone = WAITS[wait]
    sandbox.put("f", "old")
    request = sandbox.request(op, args, timeoutMs=600_000)

    with locked(sandbox, held_as), sandbox.connect() as connection:
        connection.send({"control": "events", "steps": True})
        connection.send(request)
        while connection.receive()["name"] != milestone:
            pass
        assert "finished" not in sandbox.ctl("cancel", request["id"], check=True).stdout
        assert connection.result()["reason"] == "cancelled"
    assert sandbox.get("f") == b"old"


def test_logs_do_not_wait_for_the_lock_for_ever(sandbox):
    sandbox.put("f", "old")
    with locked(sandbox):
        result = sandbox.python("open('../logs/log', 'w').close(); print('x' * 999)", id="op", stdioMaxBytes=10)
    assert result["reason"] == "output_cap_exceeded"
    assert result["artifacts"] == [{"path": ".sandbox/logs/op/log", "skipped": "run_unavailable"}]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_reader_does_not_bring_back_the_folder_that_held_its_checkout(sandbox, replaced):
    sandbox.put("a/b/f", "")
    with paused(sandbox, "open('report', 'w').close()", checkout=["a/b/"]) as reader:
        ask(sandbox, "deleteArtifact", path="a/")
        if replaced:
            sandbox.put("a", "now a file")
        assert reader.result()["status"] == "ok"
    assert list(contents(sandbox)) == ["a"] * replaced + ["report"]


def test_a_reader_still_makes_the_folder_that_the_run_lacked(sandbox):
    sandbox.put("x/f", "")
    with paused(sandbox, "", checkout=["a/b/", "x/"]) as reader:
        sandbox.put("x/g", "")
        assert reader.result()["status"] == "ok"
    assert list(contents(sandbox)) == ["a", "a/b", "x", "x/f", "x/g"]


def test_a_run_that_is_deleted_does_not_come_back_through_the_workers_queue(sandbox):
    worker = serve(sandbox, concurrency=1)
    sleeper = sandbox.exec_request(["sleep", "100"], runId="other")
    writers = [sandbox.exec_request(["touch", "late"], runId=run_id) for run_id in (sandbox.run_id, "other")]
    pending = []
    for request, state in zip([sleeper, *writers], ["running", "queued", "queued"]):
        pending.append(worker.start(request))
        worker.await_state(request["id"], state)

    assert worker.ask("DELETE", worker.run_path()).status == 200
    worker.ask("POST", f"{OPS}/{sleeper['id']}/cancel")
    assert [each.result().json["reason"] for each in pending] == ["cancelled", "cancelled_before_start", None]
    assert not run_folder(sandbox).exists()


def test_a_run_that_does_not_exist_is_not_read_as_an_empty_tree(sandbox):
    result = sandbox.dispatch(sandbox.request("tree_read", {"path": "."}))
    assert result["reason"] == "artifact_not_found" and "no such run" in result["message"]
