"""The store, as operations see it."""

import hashlib
import os

import pytest


def read(sandbox, path, fields={}, **args):
    return sandbox.dispatch(sandbox.request("artifact_read", {"path": path, **args}, **fields))


def listing(sandbox, **options):
    return sandbox.control({"control": "listArtifacts", "orgId": sandbox.org_id, "runId": sandbox.run_id, **options})


def paths(sandbox):
    return [item["path"] for item in listing(sandbox)["artifacts"]]


@pytest.mark.both_backends
def test_a_write_is_read_back_in_its_own_run_only(sandbox):
    written = sandbox.dispatch(sandbox.request("artifact_write", {"path": "notes/é 1.txt", "content": "héllo\0"}))
    digest = hashlib.sha256("héllo\0".encode()).hexdigest()
    assert written["payload"] == {"path": "notes/é 1.txt", "bytes": 7, "sha256": digest}
    assert read(sandbox, "notes/é 1.txt")["payload"]["content"] == "héllo\0"
    for elsewhere in ({"runId": "another"}, {"orgId": "another"}):
        assert read(sandbox, "notes/é 1.txt", elsewhere)["reason"] == "artifact_not_found"


def test_ranges_and_bytes_that_are_not_text(sandbox):
    sandbox.put("f", b"0123\xff56789")
    assert read(sandbox, "f", offset=1, length=2)["payload"] == {
        "path": "f", "content": "12", "encoding": "utf8", "bytes": 2, "totalBytes": 10,
    }  # fmt: skip
    binary = read(sandbox, "f", offset=4, length=1)["payload"]
    assert (binary["encoding"], binary["content"]) == ("base64", "/w==")
    assert read(sandbox, "f", offset=99)["payload"]["bytes"] == 0

    sandbox.put("empty", b"")
    assert sandbox.get("empty") == b""


@pytest.mark.both_backends
def test_inputs_are_read_only_and_only_those_named(sandbox):
    for path in ("data/a", "data/deep/b", "secret"):
        sandbox.put(path, path)
    code = """
import errno, pathlib
print(sorted(p.read_text() for p in pathlib.Path("/workspace/input").rglob("*") if p.is_file()))
try: open("/workspace/input/data/a", "w")
except OSError as error: print(errno.errorcode[error.errno])"""
    assert sandbox.python(code, inputs=["data/"])["stdout"] == "['data/a', 'data/deep/b']\nEROFS\n"

    missing = sandbox.python("print('ran')", inputs=["data/", "typo"])
    assert (missing["reason"], missing["stdout"]) == ("artifact_not_found", "")


def test_outputs_are_saved_and_what_cannot_be_is_reported(sandbox):
    code = """
import os
os.makedirs("empty/folder"); open("tool", "w").write("x"); os.chmod("tool", 0o700)
os.symlink("/etc/passwd", "link"); os.mkfifo("fifo"); open(b"\\xff\\n", "w"); os.mkdir(".sandbox")
raise SystemExit(1)"""
    result = sandbox.python(code)
    assert (result["status"], result["exitCode"], result["artifactsTotal"]) == ("ok", 1, 4)
    assert {item["path"]: item.get("skipped") for item in result["artifacts"]} == {
        "tool": None,
        "fifo": "special_file",
        "\\xff\\x0a": "unusable_name",
        ".sandbox": "reserved_path",
    }
    check = "import os; print(os.stat('tool').st_mode & 0o111 > 0, os.listdir('empty'))"
    assert sandbox.python(check, inputs=["."], cwd="/workspace/input")["stdout"] == "True ['folder']\n"


def test_logs_are_saved_whatever_the_status_and_outputs_only_when_ok(sandbox):
    code = "open('/workspace/logs/trace', 'w').write('t'); open('out', 'w').close()\nwhile True: print('flood')"
    result = sandbox.python(code, id="noisy", stdioMaxBytes=100)
    assert result["reason"] == "output_cap_exceeded"
    assert paths(sandbox) == [".sandbox/logs/noisy/trace"]
    assert sandbox.get(".sandbox/logs/noisy/trace") == b"t"


def test_a_checkout_keeps_edits_deletions_and_times(sandbox):
    first = "import os; open('keep', 'w').close(); open('drop', 'w').close(); os.utime('keep', (5, 1234))"
    assert sandbox.python(first, checkout=["repo/"], cwd="repo")["exitCode"] == 0
    second = "import os; print(os.stat('keep').st_mtime); os.remove('drop'); open('new', 'w').close()"
    assert sandbox.python(second, checkout=["repo/"], cwd="repo")["stdout"] == "1234.0\n"
    assert paths(sandbox) == ["repo/keep", "repo/new"]

    sandbox.python("import shutil; shutil.rmtree('repo')", checkout=["repo/"])
    assert paths(sandbox) == []


def test_a_checkout_that_changed_meanwhile_saves_nothing(sandbox):
    sandbox.put("repo/f", "first")
    code = "open('repo/f', 'w').write('mine'); open('other', 'w').close(); print('x' * (1 << 20))"
    with sandbox.connect() as slow:
        slow.send({"control": "events"})
        slow.send(sandbox.exec_request(["python3", "-c", code], checkout=["repo/"], stdioMaxBytes=2 << 20))
        slow.receive()  # The program now waits for us to read the rest of its output.
        sandbox.put("repo/f", "theirs")
        assert slow.result()["reason"] == "artifact_conflict"
    assert (paths(sandbox), sandbox.get("repo/f")) == (["repo/f"], b"theirs")


def test_a_working_directory_that_is_not_there_is_denied(sandbox):
    result = sandbox.run(["true"], cwd="nowhere")
    assert (result["reason"], result["exitCode"]) == ("path_not_allowed", None)


def test_a_run_has_a_cap_and_sparse_files_count_in_full(sandbox):
    with sandbox.manifest() as manifest:
        manifest["store"]["runMaxBytes"] = 1000
    assert sandbox.python("open('a', 'w').truncate(1000)")["status"] == "ok"
    assert sandbox.python("open('b', 'w').truncate(1)")["reason"] == "artifact_quota_exceeded"
    assert sandbox.python("open('c', 'w').truncate(257 << 20)")["reason"] == "workspace_quota_exceeded"
    assert paths(sandbox) == ["a"]


def test_long_lists_are_bounded_and_paged(sandbox):
    result = sandbox.python("for i in range(1200): open(f'{i:04}', 'w').close()")
    assert (len(result["artifacts"]), result["artifactsTotal"]) == (1000, 1200)
    first = listing(sandbox)
    rest = listing(sandbox, after=first["next"])
    assert (first["total"], first["next"], len(rest["artifacts"]), rest["next"]) == (1200, "0999", 200, None)
    assert listing(sandbox, prefix="119")["total"] == 10

    delete = {"control": "deleteRun", "orgId": sandbox.org_id, "runId": sandbox.run_id}
    assert (sandbox.control(delete), sandbox.control(delete)) == ({"deleted": True}, {"deleted": False})
    assert paths(sandbox) == []


def test_an_upload_that_ends_early_leaves_the_old_file(sandbox):
    sandbox.put("f", "old")
    reading, writing = os.pipe()
    with sandbox.connect() as connection:
        connection.send({"control": "content", "bytes": 10}, [reading])
        connection.send(sandbox.request("artifact_write", {"path": "f"}))
        os.close(reading)
        os.write(writing, b"short")
        os.close(writing)
        assert connection.result()["reason"] == "client_disconnected"
    assert sandbox.get("f") == b"old"


def test_a_sparse_log_that_does_not_fit_costs_no_other_log(sandbox):
    result = sandbox.python("open('../logs/a', 'w').truncate(100 << 20); open('../logs/why', 'w').write('because')", id="op")
    assert result["reason"] == "workspace_quota_exceeded"
    assert {"path": ".sandbox/logs/op/a", "skipped": "too_large"} in result["artifacts"]
    assert sandbox.get(".sandbox/logs/op/why") == b"because"
