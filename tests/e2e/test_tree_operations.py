"""tree_write and tree_read over the supervisor socket."""

import base64
import gzip
import os

import pytest

from harness import wait_until
from harness.archives import contents, link, member, tar_of, tree_in_tar

MIB = 1 << 20
ARCHIVE = tar_of(member("a/file", b"hello"), link("link", "a/file"))
CONTENTS = {"a/file": b"hello", "link": b"a/file"}


def write(sandbox, archive, path="t"):
    args = {"path": path, "content": base64.b64encode(archive).decode(), "encoding": "base64"}
    return sandbox.dispatch(sandbox.request("tree_write", args))


def read(sandbox, path="t"):
    return sandbox.dispatch(sandbox.request("tree_read", {"path": path}))


def stored(sandbox):
    return contents(tree_in_tar(base64.b64decode(read(sandbox)["payload"]["content"])))


def start_piped(sandbox, op, **control):
    """Returns the connection, and our end of the content's pipe."""
    reading, writing = os.pipe()
    theirs, ours, mode = (reading, writing, "wb") if op == "tree_write" else (writing, reading, "rb")
    connection = sandbox.undo.enter_context(sandbox.connect())
    connection.send({"control": "content", **control}, [theirs])
    connection.send(sandbox.request(op, {"path": "t"}))
    os.close(theirs)
    return connection, sandbox.undo.enter_context(open(ours, mode, buffering=0))


@pytest.mark.both_backends
def test_an_archive_in_the_request_and_in_the_result(sandbox):
    counts = {"path": "t/", "files": 1, "bytes": 5}
    written = write(sandbox, ARCHIVE)
    assert written["payload"] == counts | {
        "archiveBytes": len(ARCHIVE),
        "folders": 1,
        "links": 1,
        "skipped": [],
        "skippedTotal": 0,
    }
    assert sandbox.run(["cat", "t/link"], checkout=["t/"])["stdout"] == "hello"

    result = read(sandbox)
    archive = base64.b64decode(result["payload"].pop("content"))
    assert result["payload"] == counts | {"archiveBytes": len(archive), "entries": 4, "encoding": "base64"}
    assert contents(tree_in_tar(archive)) == CONTENTS and result["denials"]["syscalls"] == []
    sandbox.assert_nothing_left()


def test_archives_through_pipes(sandbox):
    compressed = gzip.compress(ARCHIVE)
    connection, pipe = start_piped(sandbox, "tree_write", bytes=len(compressed))
    pipe.write(compressed[:1])  # Too little to tell the kind by.
    wait_until(lambda: "tree-archiver" in sandbox.processes().values(), "the archiver to start")
    pipe.write(compressed[1:])
    pipe.close()
    assert connection.result()["status"] == "ok"

    connection, pipe = start_piped(sandbox, "tree_read")
    archive = pipe.readall()
    result = connection.result()
    assert connection.events == [{"event": "content"}] and contents(tree_in_tar(archive)) == CONTENTS
    assert (result["payload"]["content"], result["payload"]["archiveBytes"], result["stdout"]) == (None, len(archive), "")


@pytest.mark.parametrize("error, reason", [(1, "invalid_archive"), (-1, "invalid_request")])
def test_a_whole_archive_of_another_size_than_announced(sandbox, error, reason):
    write(sandbox, tar_of(member("old")))
    connection, pipe = start_piped(sandbox, "tree_write", bytes=len(ARCHIVE) + error)
    pipe.write(ARCHIVE)
    pipe.close()
    result = connection.result()
    assert result["reason"] == reason and f"where {len(ARCHIVE) + error} were announced" in result["message"]
    assert stored(sandbox) == {"old": b""}


def test_too_large_an_archive_is_refused_before_it_is_sent(sandbox):
    result = start_piped(sandbox, "tree_write", bytes=1024 * MIB + 1)[0].result()
    assert result["reason"] == "request_too_large" and "may have 1 GiB" in result["message"]


def test_an_entry_is_refused_while_the_rest_is_still_to_come(sandbox):
    connection, pipe = start_piped(sandbox, "tree_write")
    pipe.write(tar_of(member("../out"))[:1024])
    assert connection.result()["reason"] == "path_not_allowed"
    sandbox.assert_nothing_left()


def test_a_reader_that_closes_its_pipe(sandbox):
    write(sandbox, gzip.compress(tar_of(member("a", bytes(4 * MIB)))))
    connection, pipe = start_piped(sandbox, "tree_read")
    assert pipe.read(1)
    pipe.close()
    assert connection.result()["reason"] == "client_disconnected"


@pytest.mark.parametrize("size, fits", [(16 * MIB - 8192, True), (16 * MIB, False), (16 * MIB + 1, False)])
def test_a_payload_holds_an_archive_of_16_mib(sandbox, size, fits):
    write(sandbox, gzip.compress(tar_of(member("a", bytes(size)))))
    result = read(sandbox)
    assert result["reason"] == (None if fits else "output_cap_exceeded")
    assert fits or "fetch it with GET" in result["message"]


def test_a_standby_serves_both(sandbox):
    write(sandbox, ARCHIVE)
    for op, args in (("tree_read", {}), ("tree_write", {"content": "\0" * 1024})):
        with sandbox.connect() as connection:
            connection.send({"control": "prepare", "op": op, "allowedExecutables": [], "acknowledge": True})
            assert connection.receive() == {"event": "prepared", "ready": True}
            connection.send(sandbox.request(op, {"path": "t", **args}))
            assert connection.result()["status"] == "ok"
    assert stored(sandbox) == {}
