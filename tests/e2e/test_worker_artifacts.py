"""Uploads, downloads, listings and deletion."""

import contextlib
import hashlib
import random
import threading

import pytest

from harness import wait_until
from harness.worker import OPS, in_background, is_sanitized, memory_kib, serve

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(scope="module")
def worker(shared_sandbox):
    return serve(shared_sandbox)


@pytest.mark.parametrize("size", [0, 1, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 128 * KIB, 3 * MIB + 7])
@pytest.mark.parametrize("chunked", [False, True])
def test_bytes_come_back_as_they_went(worker, size, chunked):
    content = random.Random(size).randbytes(size)
    stored = worker.ask("PUT", worker.artifact("blob"), iter([content]) if chunked else content).json
    assert (stored["status"], stored["payload"]["bytes"]) == ("ok", size)
    assert stored["payload"]["sha256"].endswith(hashlib.sha256(content).hexdigest())
    assert worker.ask("GET", worker.artifact("blob")).body == content


def test_part_of_a_file(worker):
    worker.ask("PUT", worker.artifact("digits"), b"0123456789")
    assert worker.ask("GET", worker.artifact("digits") + "?offset=2&length=3").body == b"234"
    assert worker.ask("GET", worker.artifact("digits") + "?offset=7").body == b"789"


def test_a_download_is_an_attachment_with_a_record(worker):
    name = 'été 100%/a+b "x";?#.html'
    assert worker.ask("PUT", worker.artifact(name), b"<script>1</script>").json["payload"]["path"] == name

    headers = worker.ask("GET", worker.artifact(name)).headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert (headers.get_content_disposition(), headers.get_filename()) == ("attachment", 'a+b "x";?#.html')
    assert headers["X-Content-Type-Options"] == "nosniff" and "sandbox" in headers["Content-Security-Policy"]
    record = worker.ask("GET", f"{OPS}/{headers['X-Humanwork-Operation']}").json["record"]
    assert (record["op"], record["status"]) == ("artifact_read", "ok")


@pytest.mark.parametrize(
    "method, path, outcome",
    [
        ("GET", "absent", (404, "artifact_not_found")),
        ("GET", "../other/file", (400, "path_not_allowed")),
        ("PUT", "a/../../file", (400, "path_not_allowed")),
        ("PUT", ".sandbox/logs/x", (400, "path_not_allowed")),
        ("PUT", "line\nbreak", (400, "path_not_allowed")),
    ],
)
def test_a_refused_transfer_is_never_a_200(worker, method, path, outcome):
    assert worker.ask(method, worker.artifact(path), b"x" * MIB if method == "PUT" else None).outcome == outcome


def test_a_resumed_upload_is_refused_and_leaves_the_file(worker):
    worker.ask("PUT", worker.artifact("resumed"), b"head tail")
    answer = worker.ask("PUT", worker.artifact("resumed"), b"tail", headers={"Content-Range": "bytes 5-8/9"})
    assert answer.status == 400 and "Content-Range" in answer.json["message"]
    assert worker.ask("GET", worker.artifact("resumed")).body == b"head tail"


def test_listing_in_pages_and_deletion(worker):
    run = "/v1/sandbox/runs/org/listed"
    for name in ("a/1", "a/2", "a/3", "b"):
        worker.ask("PUT", f"{run}/artifacts/{name}", name.encode())

    first = worker.ask("GET", f"{run}/artifacts?prefix=a%2F&limit=2").json
    second = worker.ask("GET", f"{run}/artifacts/?prefix=a/&after={first['next']}").json
    assert [item["path"] for item in first["artifacts"] + second["artifacts"]] == ["a/1", "a/2", "a/3"]
    assert worker.ask("GET", "/v1/sandbox/runs/other/listed/artifacts/b").status == 404

    assert [worker.ask("DELETE", run).json["deleted"] for _ in range(2)] == [True, False]
    assert worker.ask("GET", f"{run}/artifacts").json["artifacts"] == []


@pytest.mark.parametrize("framing", ["Content-Length: 2000000", "Transfer-Encoding: chunked"])
def test_an_upload_cut_short_leaves_the_old_file(worker, framing):
    operation = "cut-" + framing[:7]
    worker.ask("PUT", worker.artifact("kept"), b"old")
    peer = worker.raw("PUT", f"{worker.artifact('kept')}?id={operation}", framing)
    peer.sendall(b"100000\r\n" + b"n" * MIB + b"\r\n")
    worker.await_state(operation, "running")
    peer.close()

    worker.await_state(operation, "finished")
    assert worker.ask("GET", f"{OPS}/{operation}").json["record"]["status"] == "cancelled"
    assert worker.ask("GET", worker.artifact("kept")).body == b"old"


def test_a_download_that_is_dropped_frees_its_place(worker):
    worker.ask("PUT", worker.artifact("long"), bytes(24 * MIB))
    connection = worker.send("GET", worker.artifact("long") + "?id=dropped")
    response = connection.getresponse()
    assert response.read(10) == bytes(10)
    response.close()
    connection.close()
    worker.await_state("dropped", "finished")
    worker.await_metric("operations_running", 0)


def test_an_upload_past_the_output_cap(sandbox):
    cap = 4 * MIB
    with sandbox.manifest() as manifest:
        manifest["workspace"]["outputMaxBytes"] = cap
    worker = serve(sandbox)
    assert worker.ask("PUT", worker.artifact("a"), bytes(cap)).status == 200
    assert worker.ask("PUT", worker.artifact("a"), bytes(cap + 1)).outcome == (413, "request_too_large")
    assert worker.ask("PUT", worker.artifact("a"), iter([bytes(MIB)] * 8)).status == 413
    assert len(worker.ask("GET", worker.artifact("a")).body) == cap


def test_200_mib_pass_through_little_memory(sandbox):
    worker = serve(sandbox, standbys=0)
    block = random.Random(4).randbytes(MIB)
    peaks, finished = {}, threading.Event()

    def blocks():
        return (i.to_bytes(4, "big") + block[4:] for i in range(200))

    def watch():
        while not finished.wait(0.05):
            for pid, name in sandbox.processes().items():
                with contextlib.suppress(OSError, IndexError):
                    if "supervisor" in name:
                        peaks[pid] = memory_kib(pid, "VmHWM")

    watcher = in_background(watch)
    sandbox.undo.callback(finished.set)
    assert worker.ask("PUT", worker.artifact("big"), blocks(), {"Content-Length": str(200 * MIB)}).status == 200
    uploaders = set(peaks)
    response = worker.send("GET", worker.artifact("big")).getresponse()
    wait_until(lambda: set(peaks) - uploaders, "the download's supervisor to be seen")
    assert all(response.read(MIB) == expected for expected in blocks()) and not response.read()
    finished.set()
    watcher.result()

    worker_peak = memory_kib(worker.pid(), "VmHWM")
    print(f"peak resident KiB: worker {worker_peak}, supervisors {sorted(peaks.values())}")
    assert uploaders and (is_sanitized(worker.pid()) or max(worker_peak, *peaks.values()) < 32 * KIB)
