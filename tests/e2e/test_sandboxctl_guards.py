"""What sandboxctl does with a server that is hostile, fails half way or is older. A mock plays the worker."""

import io
import json
import os
import re
import signal
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import PATIENCE_S, wait_until
from harness.worker import Worker, in_background
from sandboxctl_support import Ctl, names, snapshot, unreadable


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def answer(self, status, document):
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def refuses_as_the_release(self):
        url = urlsplit(self.path)
        unknown = {"details", "mode", "modifiedMs"} & dict(parse_qsl(url.query)).keys()
        if "/trees/" in url.path:
            self.answer(404, {"reason": "not_found", "message": "there is no such route"})
        elif self.command == "DELETE":
            self.answer(405, {"reason": "method_not_allowed", "message": "the route takes the methods in Allow"})
        elif unknown:
            self.answer(400, {"reason": "invalid_request", "message": f'unknown parameter "{unknown.pop()}"'})
        else:
            return False
        return True

    def do_DELETE(self):
        self.refuses_as_the_release()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        files = [{"path": item["path"]} for item in self.server.listing if "type" not in item]
        result = {"status": "ok", "exitCode": 0, "runId": "run", "artifacts": files, "artifactsTotal": len(files)}
        self.server.has_run = True
        self.answer(200, json.dumps(result).encode() + b"\n")

    def do_PUT(self):
        mock = self.server
        if mock.is_older and self.refuses_as_the_release():
            return
        body = self.rfile.read(int(self.headers["Content-Length"])) if "Content-Length" in self.headers else self.read_chunks()
        mock.uploads.append((self.path, body))
        mock.may_end.wait(PATIENCE_S)
        if body is not None:
            self.answer(200, {"status": "ok"})

    def read_chunks(self):
        """Returns None if the client hangs up before the last chunk."""
        body = b""
        while line := self.rfile.readline().strip():
            body += self.rfile.read(int(line, 16) + 2)[:-2]
            if int(line, 16) == 0:
                return body
        return None

    def do_GET(self):
        mock, url = self.server, urlsplit(self.path)
        if mock.is_older and self.refuses_as_the_release():
            return
        if url.path.endswith("/artifacts"):
            prefix = dict(parse_qsl(url.query)).get("prefix", "")
            items = [item for item in mock.listing if item["path"].startswith(prefix) and mock.has_run]
            self.answer(200, {"artifacts": items, "totalBytes": sum(item.get("bytes", 0) for item in items), "next": None})
            return
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(mock.content), mock.content))
        mock.may_end.wait(PATIENCE_S)
        self.wfile.write(b"" if mock.cuts else b"0\r\n\r\n")
        self.close_connection = True


class Mock(ThreadingHTTPServer):
    """Answers every download with `content`. Its run has the folder d."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.listing = [{"path": "d", "type": "folder", "mode": "0755"}]
        self.content, self.cuts, self.is_older, self.has_run = b"", False, False, True
        self.uploads = []
        self.may_end = threading.Event()
        self.may_end.set()


@pytest.fixture
def mock():
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_end.set()
        server.shutdown()


@pytest.fixture
def ctl(sandbox, mock):
    return Ctl(sandbox, Worker(sandbox, f"http://127.0.0.1:{mock.server_port}"))


@pytest.fixture
def out(tmp_path):
    """The folder to download into. The test fails if anything changes in its neighbour, `outside`."""
    for name in ("out", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "outside/file").write_text("mine")

    def around():
        return {name: found for name, found in snapshot(tmp_path).items() if name.split("/")[0] != "out"}

    before = around()
    yield tmp_path / "out"
    assert around() == before


def await_text(screen, *texts):
    def read():
        shown = b""
        while not all(text in shown for text in texts):
            shown += os.read(screen, 999)

    in_background(read).result(PATIENCE_S)


def entry(name, kind=tarfile.REGTYPE, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mode = kind, len(content), 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def file(name, content=b"theirs", **fields):
    return entry(name, content=content, **fields)


def folder(name, **fields):
    return entry(name, tarfile.DIRTYPE, **fields)


def link(name, target):
    return entry(name, tarfile.SYMTYPE, linkname=str(target))


def tar(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.parametrize(
    "hostile, said",
    [
        (file("../outside/file"), 'has a ".." part'),
        (file("a/../../escaped"), 'has a ".." part'),
        (folder(".."), 'has a ".." part'),
        (link("../escaped", "x"), 'has a ".." part'),
        (file("."), "names no file"),
        (file("a\x1b[2J"), 'a\\x1b[2J" has a control character'),
        (entry("hard", tarfile.LNKTYPE, linkname="../outside/file"), "is no file, folder or symbolic link"),
        (entry("null", tarfile.CHRTYPE, devmajor=1, devminor=3), "is no file, folder or symbolic link"),
        (entry("fifo", tarfile.FIFOTYPE), "is no file, folder or symbolic link"),
        (file("holes", pax_headers={"GNU.sparse.map": "1000000,6", "GNU.sparse.size": "1000006"}), "has a gap"),
    ],
    ids=lambda value: "" if isinstance(value, str) else ascii(value[0].name),
)
def test_an_entry_that_is_not_safe_is_refused(ctl, mock, out, hostile, said):
    mock.content = tar(hostile)
    done = ctl("get", "--keep-links", "d/.", out)
    assert done.returncode == 1 and said in done.stderr and "\x1b" not in done.stderr
    assert names(out) == []


def test_an_absolute_name_is_refused(ctl, mock, out):
    mock.content = tar(file(str(out.parent / "outside/file")))
    assert "is absolute" in ctl("get", "d/.", out).stderr and names(out) == []


@pytest.mark.parametrize("target", ["../outside", "real"])
def test_nothing_is_written_through_a_link_of_the_archive(ctl, mock, out, target):
    mock.content = tar(folder("real"), link("a", target), file("a/file"))
    done = ctl("get", "--keep-links", "d/.", out)
    assert done.returncode == 1 and "out/a: Is a directory" in done.stderr
    assert names(out) == ["a", "a/file", "real"]


@pytest.mark.parametrize("target", ["../outside", "real"])
@pytest.mark.parametrize("below", [file("a/file"), folder("a/new/deep"), link("a/new", "x")], ids=["file", "folder", "link"])
def test_nothing_is_written_through_a_link_that_was_there(ctl, mock, out, target, below):
    (out / "real").mkdir()
    (out / "a").symlink_to(target)
    mock.content = tar(folder("a", mode=0o777), below)
    done = ctl("get", "--keep-links", "d/.", out)
    assert done.returncode == 1 and "lies behind a link" in done.stderr
    assert names(out) == ["a", "real"] and (out / "real").stat().st_mode & 0o777 != 0o777


def test_a_file_replaces_a_link_of_either_kind(ctl, mock, out):
    (out / "soft").symlink_to("../outside/file")
    (out / "dangling").symlink_to("../outside/new")
    os.link(out / "../outside/file", out / "hard")
    mock.content = tar(file("soft"), file("dangling"), file("hard"))
    ctl("get", "d/.", out, check=True)
    assert [content for _, _, content in snapshot(out).values()] == [b"theirs"] * 3


def test_a_link_with_the_name_of_what_is_fetched_is_not_followed(ctl, mock, out):
    (out / "d").symlink_to("../outside")
    mock.content = tar(file("file"))
    assert "out/d is a link, which is not followed" in ctl("get", "d", out).stderr

    (out / "f").symlink_to("../outside/file")
    mock.listing, mock.content = [{"path": "f"}], b"theirs"
    ctl("get", "f", out, check=True)
    assert snapshot(out)["f"][2] == b"theirs"


@pytest.mark.parametrize("order", [1, -1])
def test_a_link_that_leads_out_needs_keep_links(ctl, mock, out, order):
    (out / "old").symlink_to("../outside")
    inside = {"here": ".", "sub/up": "..", "dangling": "none", "loop": "loop", "chain": "here/sub/up/sub"}
    outward = {"absolute": out.parent / "outside", "dots": "../outside", "via": "dots/file", "climb": "here/.."}
    outward |= {"two": "sub/up/../outside", "via-old": "old/file"}
    mock.content = tar(*[link(*pair) for pair in (inside | outward).items()][::order])

    done = ctl("get", "d/.", out, check=True)
    assert set(names(out)) == {*inside, "sub", "old"}
    assert set(re.findall(r"skipped the link (\S+) -> .* --keep-links", done.stderr)) == set(outward)

    assert ctl("get", "--keep-links", "d/.", out, check=True).stderr == ""
    assert all(os.readlink(out / name) == str(target) for name, target in (inside | outward).items())


def test_two_downloads_cannot_combine_into_a_link_that_leads_out(ctl, mock, out):
    for entries in ([link("a", "b/../outside")], [link("b", ".")]):
        mock.content = tar(*entries)
        ctl("get", "d/.", out, check=True)
    assert names(out) == ["b"]


def test_two_links_of_one_name_are_refused(ctl, mock, out):
    mock.content = tar(link("a", "x"), link("a", "y"))
    assert 'two links "a"' in ctl("get", "d/.", out).stderr and names(out) == []


def test_notices_are_few_and_stay_text(ctl, mock, out):
    mock.content = tar(*[link(f"l{i}", "/\x1b]0;title\a\n") for i in range(25)])
    lines = ctl("get", "d/.", out, check=True).stderr.splitlines()
    assert len(lines) == 11 and "/\\x1b]0;title\\x07\\x0a" in lines[0] and "15 more" in lines[-1]


def test_set_id_bits_are_dropped_and_the_users_own_folder_keeps_its_mode(ctl, mock, out):
    out.chmod(0o700)
    mock.content = tar(folder(".", mode=0o777), file("program", mode=0o6755), folder("shared", mode=0o2775))
    ctl("get", "d/.", out, check=True)
    assert [(out / name).stat().st_mode & 0o7777 for name in (".", "program", "shared")] == [0o700, 0o755, 0o775]


def test_folders_that_shut_their_owner_out_can_be_fetched_twice(ctl, mock, out):
    without_root = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    modes = {"d": 0o555, "d/locked": 0o000, "d/locked/inner": 0o500}
    folders = [folder(name[2:] or ".", mode=mode) for name, mode in modes.items()]
    for content in (b"first", b"second"):
        mock.content = tar(*folders, file("locked/inner/file", content, mode=0o400), link("locked/link", "inner/file"))
        command = [*without_root, *ctl.sandbox.command("get", *ctl.options, "d", out)]
        assert ctl.sandbox.popen(command, ctl.env).wait(PATIENCE_S) == 0

    for name, mode in modes.items():
        assert (out / name).stat().st_mode & 0o777 == mode
        (out / name).chmod(0o700)
    assert (out / "d/locked/link").read_bytes() == b"second"


@pytest.mark.parametrize("cuts", [True, False], ids=["connection", "archive"])
@pytest.mark.parametrize("name, size", [("old", 5000), ("new", 5000), ("new", 500_000)])
def test_a_download_that_is_cut_leaves_no_half_written_file(ctl, mock, out, cuts, name, size):
    (out / "old").write_text("mine")
    mock.content, mock.cuts = tar(link("link", "whole"), file("whole"), file(name, bytes(size)))[: size - 100], cuts
    done = ctl("get", "d/.", out)
    assert done.returncode == 1 and ("transfer closed" if cuts else "archive is damaged") in done.stderr
    assert {name: content for name, (_, _, content) in snapshot(out).items()} == {"old": b"mine", "whole": b"theirs"}


def test_a_download_that_is_cut_between_entries_is_a_failure(ctl, mock, out):
    mock.content, mock.cuts = tar(folder("."))[:512], True
    assert ctl("get", "d", out).returncode == 1 and names(out) == []


def test_ctrl_c_leaves_no_half_written_file(ctl, mock, out):
    mock.content = tar(file("large", bytes(1 << 20)))[:500_000]
    mock.may_end.clear()
    process = ctl.spawn("get", "d/.", out)
    wait_until(lambda: names(out))
    assert names(out) != ["large"]
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) == 1 and names(out) == []


def test_the_bar_of_a_download_counts_the_files_bytes(ctl, mock, out):
    mock.listing.append({"path": "d/large", "bytes": 4 << 20})
    mock.content = tar(file("large", bytes(4 << 20)))[: 512 + (1 << 20)]
    mock.may_end.clear()
    screen, terminal = ctl.terminal()
    ctl.spawn("get", "d", out, stderr=terminal)
    await_text(screen, b"Downloading 1 MiB of 4 MiB (25%)")
    mock.may_end.set()
    wait_until(lambda: names(out) == [])


def test_a_listing_cannot_lead_outputs_astray(ctl, mock, out):
    mock.listing, mock.has_run = [{"path": "../outside/file"}], False
    done = ctl("run", "--output-dir", out, "true")
    assert done.returncode == 125 and 'has a ".." part' in done.stderr


def test_an_upload_whose_packing_fails_is_never_ended(ctl, mock, tmp_path):
    (tmp_path / "a").write_bytes(bytes(3 << 20))
    (tmp_path / "b").touch()
    with unreadable(tmp_path / "b"):
        done = ctl("put", tmp_path, "d")
    assert done.returncode == 1 and f"read {tmp_path}/b" in done.stderr
    wait_until(lambda: mock.uploads)
    assert mock.uploads[0][1] is None


def test_the_bar_of_an_upload_ends_by_saying_that_the_host_is_saving(ctl, mock, tmp_path):
    (tmp_path / "file").write_bytes(bytes(1024))
    mock.may_end.clear()
    screen, terminal = ctl.terminal()
    process = ctl.spawn("put", tmp_path, "d", stderr=terminal)
    await_text(screen, b"Uploading 1 KiB of 1 KiB (100%)", b"waiting for the host to save it")
    mock.may_end.set()
    assert process.wait(PATIENCE_S) == 0


def test_single_files_work_with_an_older_worker(ctl, mock, out):
    mock.is_older, mock.content = True, b"script"
    mock.listing = [{"path": "d/f", "bytes": 6, "executable": True, "modifiedMs": 5000}, {"path": "g", "bytes": 6}]
    ctl("get", "d/f", out, check=True)
    assert os.access(out / "f", os.X_OK) and snapshot(out)["f"][1:] == (5000, b"script")

    ctl("put", out / "f", check=True)
    assert [(path.endswith("&executable=true"), body) for path, body in mock.uploads] == [(True, b"script")]
    assert ctl("ls", "d", check=True).stdout.endswith(" d/f\n")

    mock.has_run = False
    ctl("run", "--output-dir", out / "results", "true", check=True)
    assert names(out / "results") == ["d", "d/f", "g"]


def test_what_an_older_worker_cannot_do_is_explained(ctl, mock, out):
    mock.is_older, mock.listing = True, [{"path": "d/f"}]
    for command in (("put", out, "d"), ("get", "d/", out), ("rm", "d/f")):
        done = ctl(*command)
        assert done.returncode == 1 and "upgrade that worker" in done.stderr
    assert names(out) == []


def test_libarchive_is_loaded_only_for_a_folder(ctl, mock, out):
    (out / "libarchive.so.13").write_text("This is no library.")
    ctl.env["LD_LIBRARY_PATH"] = str(out)
    ctl("put", out / "libarchive.so.13", check=True)
    assert "install the library libarchive.so.13" in ctl("put", out).stderr
