"""PUT and GET of a folder, and the routes' other ways with modes, links and folders."""

import gzip
import http.client
import io
import os
import random
import tarfile

import pytest

import release
from harness.archives import TIME, Node, contents, folder, link, member, tar_of, tree_in_tar, zip_of
from harness.standin import StandIn, relay
from harness.worker import OPS, serve

KIB, MIB = 1 << 10, 1 << 20
TIME_NS = TIME * 10**9


@pytest.fixture
def worker(sandbox):
    return serve(sandbox)


def fetched(worker, path):
    answer = worker.ask("GET", worker.tree(path))
    assert answer.status == 200, answer.body
    return tree_in_tar(answer.body)


@pytest.mark.both_backends
def test_a_tree_comes_back_as_it_went(worker):
    archive = tar_of(folder("bin", 0o700), member("bin/run", b"x", mode=0o755), link("out", "../../etc"))
    stored = worker.ask("PUT", worker.tree("a/b"), gzip.compress(archive)).json
    assert (stored["status"], stored["payload"]["path"], stored["denials"]["syscalls"]) == ("ok", "a/b/", [])
    assert fetched(worker, "a/b/") == {
        "bin": Node("folder", 0o700, b"", TIME_NS),
        "bin/run": Node("file", 0o755, b"x", TIME_NS),
        "out": Node("link", 0o777, b"../../etc", TIME_NS),
    }
    assert worker.ask("GET", worker.artifact("a/b/bin/run")).body == b"x"

    assert worker.ask("PUT", worker.tree("a/b"), zip_of({b"caf\x82": b"y"})).status == 200
    assert contents(fetched(worker, "a/b")) == {"caf\u00e9": b"y"}
    assert worker.ask("PUT", worker.tree("a/b"), archive[:1024]).outcome == (400, "invalid_archive")


def test_an_upload_replaces_its_folder_and_nothing_else(worker):
    old = tar_of(folder("up", 0o750), member("up/a/old"), member("up/a/same", b"1"), member("up/ab"), member("up/a.txt"))
    worker.ask("PUT", worker.tree(""), old)
    assert worker.ask("PUT", worker.tree("up/a"), tar_of(folder(".", 0o700), member("same", b"2"))).status == 200

    tree = fetched(worker, "")
    assert contents(tree) == {"up/a/same": b"2", "up/ab": b"", "up/a.txt": b""}
    assert (tree["up"].mode, tree["up/a"].mode, tree["up/a"].modified_ns) == (0o750, 0o700, TIME_NS)


@pytest.mark.parametrize("route", ["trees", "trees/", "trees/."])
def test_the_whole_run_leaves_out_its_logs(sandbox, worker, route):
    sandbox.python("open('old', 'w'); open('../logs/log', 'w').write('kept')", id="logger")
    path = f"{worker.run_path()}/{route}"
    assert worker.ask("PUT", path, tar_of(folder("./"), member("./new", b"1"))).json["payload"]["path"] == "/"

    answer = worker.ask("GET", path)
    assert list(tree_in_tar(answer.body)) == ["new"] and answer.headers.get_filename() == f"{sandbox.run_id}.tar"
    assert contents(fetched(worker, ".sandbox/logs")) == {"logger/log": b"kept"}


def test_a_download_is_a_chunked_attachment_with_a_record(worker):
    worker.ask("PUT", worker.tree('a/é "x"'), tar_of(member("file", uid=5, gid=6, uname="someone")))
    answer = worker.ask("GET", worker.tree('a/é "x"'))

    headers = answer.headers
    assert (headers["Content-Type"], headers["Transfer-Encoding"]) == ("application/x-tar", "chunked")
    assert (headers.get_content_disposition(), headers.get_filename()) == ("attachment", 'é "x".tar')
    with tarfile.open(fileobj=io.BytesIO(answer.body)) as archive:
        assert [(info.name, info.uid, info.gid, info.uname) for info in archive] == [(".", 0, 0, ""), ("file", 0, 0, "")]
    record = worker.ask("GET", f"{OPS}/{headers['X-Humanwork-Operation']}").json["record"]
    assert (record["op"], record["status"]) == ("tree_read", "ok")
    for op in ("tree_write", "tree_read"):
        assert worker.metric(f'operation_duration_seconds_count{{op="{op}"}}') == 1


def test_archives_of_every_size_around_the_buffer(worker):
    for size in [*range(59 * KIB, 65 * KIB, 512), 3 * MIB + 7]:
        content = random.Random(size).randbytes(size)
        assert worker.ask("PUT", worker.tree("t"), iter([tar_of(member("a", content))])).status == 200
        assert contents(fetched(worker, "t")) == {"a": content}


def test_a_refused_transfer_is_never_a_200(worker):
    worker.ask("PUT", worker.tree("t"), tar_of(member("file"), member("real/inner"), link("link", "real")))
    for absent in ("absent", "t/file", "t/link"):
        assert worker.ask("GET", worker.tree(absent)).outcome == (404, "artifact_not_found")
    assert worker.ask("GET", worker.tree("../other")).outcome == (400, "path_not_allowed")
    assert worker.ask("PUT", worker.tree("a/../.."), tar_of()).outcome == (400, "path_not_allowed")
    assert worker.ask("PUT", worker.tree("t") + "?mode=644", tar_of()).outcome == (400, "invalid_request")
    assert worker.ask("PUT", worker.tree("t"), gzip.compress(tar_of()), {"Content-Encoding": "gzip"}).status == 415


def test_an_upload_that_is_dropped_after_a_whole_archive_saves_nothing(worker):
    worker.ask("PUT", worker.tree("t"), tar_of(member("old")))
    archive = tar_of(member("new"))
    peer = worker.raw("PUT", f"{worker.tree('t')}?id=dropped", f"Content-Length: {len(archive) + 1}")
    peer.sendall(archive)
    worker.await_state("dropped", "running")
    peer.close()

    worker.await_state("dropped", "finished")
    assert worker.ask("GET", f"{OPS}/dropped").json["record"]["status"] == "cancelled"
    assert list(fetched(worker, "t")) == ["old"]


def test_a_download_that_is_cancelled_is_cut(worker):
    worker.ask("PUT", worker.tree("t"), tar_of(member("long", bytes(24 * MIB))))
    response = worker.send("GET", worker.tree("t") + "?id=cancelled").getresponse()
    assert response.status == 200 and worker.ask("POST", f"{OPS}/cancelled/cancel").json["state"] == "cancelling"
    with pytest.raises(http.client.IncompleteRead):
        response.read()


def without_receipt(peer):
    peer.write(peer.real_reply() | {"receipt": None})


def with_an_extra_byte(peer):
    reply = peer.real_reply()
    os.write(peer.fds[0], b"\0")
    peer.write(reply)


@pytest.mark.parametrize("fault, named", [(without_receipt, "receipt"), (with_an_extra_byte, "payload.archiveBytes")])
def test_a_download_that_fails_the_check_never_ends_cleanly(sandbox, fault, named):
    stand_in = StandIn(sandbox)
    worker = stand_in.worker()
    worker.ask("PUT", worker.tree(""), tar_of(member("small/a"), member("large/a", bytes(MIB))))

    stand_in.on_dispatch = fault
    answer = worker.ask("GET", worker.tree("small"))
    assert answer.outcome == (502, "evidence_rejected") and named in answer.json["message"]
    with pytest.raises(http.client.IncompleteRead):
        worker.ask("GET", worker.tree("large"))

    stand_in.on_dispatch = relay
    assert contents(fetched(worker, "large")) == {"a": bytes(MIB)}


def test_the_released_manifest_refuses_trees_and_serves_the_rest(sandbox, tmp_path):
    manifest = release.unpack("policy.tar.xz", tmp_path) / "policy/operation-manifest.json"
    sandbox.override_file(manifest.name, manifest.read_bytes())
    worker = serve(sandbox)

    assert worker.ask("GET", "/ready").status == 200
    assert worker.ask("PUT", worker.artifact("t/a"), b"x").status == 200
    for method, op in (("PUT", "tree_write"), ("GET", "tree_read")):
        answer = worker.ask(method, worker.tree("t"), tar_of() if method == "PUT" else None)
        assert answer.outcome == (403, "unknown_operation")
        assert f'does not list {op}; to permit it, copy its entry under "operations"' in answer.json["message"]


def test_the_query_gives_a_file_its_mode_and_time(worker):
    assert worker.ask("PUT", worker.artifact("t/a") + f"?mode=4750&modifiedMs={TIME}123", b"x").status == 200
    assert fetched(worker, "t") == {"a": Node("file", 0o750, b"x", TIME_NS + 123_000_000)}
    for query, cause in {"mode=rwx": "octal digits", "mode=644&executable=true": "not both", "modifiedMs=-1": "whole"}.items():
        answer = worker.ask("PUT", f"{worker.artifact('t/a')}?{query}", b"y")
        assert answer.outcome == (400, "invalid_request") and cause in answer.json["message"]


def test_listing_with_details_and_deleting(worker):
    def listed(query=""):
        return {item["path"]: item for item in worker.ask("GET", f"{worker.run_path()}/artifacts{query}").json["artifacts"]}

    worker.ask("PUT", worker.tree(""), tar_of(member("d/a"), member("f", mode=0o600), link("l", "f")))
    assert list(listed()) == ["d/a", "f"] and "type" not in listed()["f"]
    details = listed("?details=true")
    assert (details["f"]["mode"], details["l"]["type"], details["l"]["target"]) == ("0600", "link", "f")

    assert [worker.ask("DELETE", worker.artifact(path)).json["deleted"] for path in ("l", "l", "d/")] == [True, False, True]
    for path in (".", "./", "../other"):
        assert worker.ask("DELETE", worker.artifact(path)).outcome == (400, "path_not_allowed")
    assert list(listed("?details=true")) == ["f"]
