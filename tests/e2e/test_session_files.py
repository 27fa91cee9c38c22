"""The six file steps on a session's live workspace, and what a session holds of its run."""

import base64
import hashlib
import io
import os
import signal
import tarfile
import zipfile

import pytest

from harness import wait_until
from harness.session import open_session, opening
from stored import ask, contents, listed

MIB = 1 << 20
OK = ("ok", None)
BAD_PATH = ("denied", "path_not_allowed")
CONFLICT = ("error", "artifact_conflict")
FULL = ("error", "workspace_quota_exceeded")
DRAFT = ".draft\x01"


@pytest.fixture
def session(sandbox):
    return open_session(sandbox)


@pytest.fixture
def small(sandbox):
    """A session whose /workspace/output takes 8 MiB."""
    with sandbox.manifest() as manifest:
        manifest["workspace"]["outputMaxBytes"] = 8 * MIB
    return open_session(sandbox)


def outcome(result):
    return result["status"], result["reason"]


def step(session, op, **args):
    return session.ask({"op": op, "args": args})


def payload(session, op, **args):
    result = step(session, op, **args)
    assert outcome(result) == OK, result["message"]
    return result["payload"]


def encoded(data):
    return {"content": base64.b64encode(data).decode(), "encoding": "base64"}


def read(session, path):
    return base64.b64decode(payload(session, "artifact_read", path=path, encoding="base64")["content"])


def paths(session, **args):
    return [item["path"] for item in payload(session, "artifact_list", details=True, **args)["artifacts"]]


def tar(files):
    """A value that is text is a link's target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def untar(packed):
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed["content"]))) as archive:
        return {os.path.normpath(m.name): m.linkname or archive.extractfile(m).read() for m in archive if not m.isdir()}


def tree(session, path="."):
    return untar(payload(session, "tree_read", path=path))


def on_disk(session):
    """Every name in the workspace, with those that the file steps pass over."""
    return sorted(session.must("find . -mindepth 1 -printf '%P\\n'").splitlines())


def stored(sandbox):
    return {
        path: content
        for path, (_, content) in contents(sandbox).items()
        if content is not None and not path.startswith(".sandbox")
    }


def start_piped(session, op, path, is_upload):
    """Starts the step "piped" with a content pipe. Returns its connection, and our end of the pipe."""
    reading, writing = os.pipe()
    ours, theirs = (writing, reading) if is_upload else (reading, writing)
    pipe = session.sandbox.undo.enter_context(open(ours, "wb" if is_upload else "rb", buffering=0))
    connection = session.sandbox.undo.enter_context(session.connect())
    connection.send({"control": "content"}, [theirs])
    os.close(theirs)
    connection.send({"id": "piped", "op": op, "args": {"path": path}})
    return connection, pipe


@pytest.mark.both_backends
def test_each_file_step_shares_the_workspace_with_programs(sandbox, session):
    written = payload(session, "artifact_write", path="new/a", content="one")
    assert written == {"path": "new/a", "bytes": 3, "sha256": hashlib.sha256(b"one").hexdigest()}
    assert payload(session, "tree_write", path="t", **encoded(tar({"sub/b": b"two", "link": "sub/b"})))["links"] == 1
    session.must("cat new/a t/link > both")

    assert read(session, "both") == b"onetwo"
    assert payload(session, "artifact_delete", path="new/") == {"deleted": True}
    assert paths(session) == ["both", "t", "t/link", "t/sub", "t/sub/b"]
    expected = {"both": b"onetwo", "t/link": "sub/b", "t/sub/b": b"two"}
    assert tree(session) == expected and stored(sandbox) == {}
    assert outcome(session.save()) == OK
    assert_held(write_to_run(sandbox, "both"), session)
    assert outcome(session.close()) == OK and stored(sandbox) == expected


def test_the_payloads_are_those_of_a_run(sandbox, session):
    requests = [
        ("artifact_write", {"path": "d/a", "content": "héllo", "mode": "640", "modifiedMs": 1_700_000_000_123}),
        ("artifact_write", {"path": "d/empty", "content": "", "executable": True, "modifiedMs": 5}),
        ("artifact_read", {"path": "d/a"}),
        ("artifact_read", {"path": "d/a", "offset": 2, "length": 3}),  # This cuts a character in two.
        ("artifact_read", {"path": "d/a", "offset": 100}),
        ("artifact_read", {"path": "d/empty"}),
        ("tree_write", {"path": "t", **encoded(tar({"a": b"1", "l": "/etc/passwd"}))}),
    ]
    for op, args in requests:
        assert payload(session, op, **args) == sandbox.dispatch(sandbox.request(op, args))["payload"], (op, args)

    live = payload(session, "tree_read", path="t")
    of_run = sandbox.dispatch(sandbox.request("tree_read", {"path": "t"}))["payload"]
    assert untar(live) == untar(of_run) and live | {"content": None} == of_run | {"content": None}
    for details in (False, True):
        live = payload(session, "artifact_list", prefix="d/", details=details)
        of_run = ask(sandbox, "listArtifacts", prefix="d/", details=details)
        assert live["artifacts"] == [item | ({"savedBy": None} if details else {}) for item in of_run["artifacts"]]
        assert (live["total"], live["totalBytes"], live["next"]) == (of_run["total"], of_run["totalBytes"], None)


def test_a_write_keeps_the_mode_and_leaves_the_old_content_to_those_who_have_it(session):
    session.must("echo old > a; chmod 751 a; ln a twin; ln -s twin link")
    reader = session.start(["python3", "-uc", "f = open('a'); print('open'); input(); print(f.read())"])
    session.await_output(reader, "open")

    payload(session, "artifact_write", path="a", content="new")
    payload(session, "artifact_write", path="link", content="file")
    session.control("stdin", id=reader, data="\n")
    assert session.await_result(reader)["stdout"].split() == ["open", "old"]
    assert session.must("stat -c '%a %F' a link; cat twin a link") == "751 regular file\n644 regular file\nold\nnewfile"
    payload(session, "artifact_write", path="a", content="", mode="600")
    assert session.must("stat -c %a a") == "600\n"


REFUSALS = [
    ("artifact_read", "missing", "artifact_not_found", "has no"),
    ("artifact_read", "file/below", "artifact_not_found", "has no"),
    ("tree_read", "missing", "artifact_not_found", "has no"),
    *(
        (op, "to_folder/file", "path_not_allowed", '"to_folder" is a link')
        for op in ("artifact_read", "artifact_write", "artifact_delete", "tree_read", "tree_write")
    ),
    ("artifact_read", "to_root/etc/hosts", "path_not_allowed", '"to_root" is a link'),
    ("artifact_read", "to_file", "path_not_allowed", "is a link"),
    ("tree_read", "to_folder", "path_not_allowed", "is a link"),
    ("tree_write", "to_folder", "path_not_allowed", "is a link"),
    ("artifact_delete", "to_folder/", "path_not_allowed", "is a link"),
    ("artifact_write", "file/below/deep", "path_not_allowed", '"file" is a file'),
    ("tree_write", "file/below", "path_not_allowed", '"file" is a file'),
    ("artifact_read", "folder", "path_not_allowed", "is a folder"),
    ("artifact_write", "folder", "path_not_allowed", "is a folder"),
    ("artifact_delete", "folder", "path_not_allowed", "is a folder"),
    ("tree_read", "file", "path_not_allowed", "is a file"),
    ("tree_write", "file", "path_not_allowed", "is a file"),
    ("artifact_delete", "file/", "path_not_allowed", "is a file"),
    ("artifact_read", "fifo", "path_not_allowed", "FIFO"),
    ("artifact_read", "unreadable", "path_not_allowed", "chmod"),
    ("artifact_read", "shut/file", "path_not_allowed", "chmod"),
    ("tree_read", "shut", "path_not_allowed", "chmod"),
    ("artifact_write", "readonly/new", "path_not_allowed", "chmod"),
    ("tree_write", "readonly/new", "path_not_allowed", "chmod"),
    ("artifact_delete", "readonly/file", "path_not_allowed", "chmod"),
    *(
        (op, "../input/x", "path_not_allowed", "..")
        for op in ("artifact_read", "artifact_write", "artifact_delete", "tree_read", "tree_write")
    ),
    ("artifact_delete", "./", "path_not_allowed", "the whole workspace"),
    ("artifact_write", ".sandbox/x", "path_not_allowed", ".sandbox"),
]


def test_a_path_of_the_wrong_kind_is_refused_and_nothing_changes(session):
    session.must(
        "mkdir folder shut readonly; for f in file unreadable folder/file shut/file readonly/file; do echo x > $f; done;"
        "ln -s file to_file; ln -s folder to_folder; ln -s / to_root; mkfifo fifo; chmod 0 unreadable shut; chmod 555 readonly"
    )
    before = payload(session, "artifact_list", details=True)
    for op, path, reason, words in REFUSALS:
        result = step(session, op, path=path, **(encoded(tar({"new": b""})) if op.endswith("write") else {}))
        assert result["reason"] == reason and words in result["message"], (op, path, result["message"])
    assert payload(session, "artifact_list", details=True) == before
    assert paths(session, prefix="to_folder/") == paths(session, prefix="../") == []


def test_a_deletion_follows_no_link_and_clears_folders_of_any_mode(session):
    session.must(
        "mkdir -p kept gone/shut/deep; touch kept/a gone/shut/deep/b; ln -s ../kept gone/link; ln -s kept link; chmod 0 gone/shut"
    )
    deleted = [payload(session, "artifact_delete", path=path)["deleted"] for path in ("link", "gone/", "gone/", "kept/a/below")]
    assert deleted == [True, True, False, False] and on_disk(session) == ["kept", "kept/a"]


def test_a_listing_and_an_archive_have_what_a_save_keeps(sandbox, session):
    session.python(
        "import os; os.mkfifo('fifo'); os.mkdir('.sandbox'); os.makedirs('a/b'); os.symlink('a', 'link')\n"
        "deep = '/'.join(['d' * 250] * 4); os.makedirs(deep)\n"
        "for name in ('a.txt', 'a-1', 'a/b/c', 'a0', 'é', '.sandbox/own', 'line\\nbreak', b'\\xff', deep + '/' + 'e' * 30):\n"
        "    open(name, 'w').write('x')"
    )
    live, packed = paths(session), tree(session)
    assert outcome(session.save()) == OK
    assert live == [path for path in listed(sandbox) if not path.startswith(".sandbox")]
    assert packed == stored(sandbox) and sorted(packed) == ["a-1", "a.txt", "a/b/c", "a0", "link", "é"]

    for limit in (1, 3):
        pages = [payload(session, "artifact_list", details=True, limit=limit)]
        while pages[-1]["next"]:
            pages.append(payload(session, "artifact_list", details=True, limit=limit, after=pages[-1]["next"]))
        assert [item["path"] for page in pages for item in page["artifacts"]] == live
        assert {(page["total"], page["totalBytes"]) for page in pages} == {(len(live), 5)}


def test_a_listing_shows_a_shut_folder_and_not_what_is_in_it(session):
    session.must("mkdir shut; touch shut/a z; chmod 0 shut")
    assert paths(session) == ["shut", "z"]


def test_a_page_that_continues_a_listing_repeats_its_totals(session):
    session.must("touch a b c")
    first = payload(session, "artifact_list", limit=1)
    session.must("touch d")
    second = payload(session, "artifact_list", after=first["next"])
    assert ([item["path"] for item in second["artifacts"]], second["total"]) == (["b", "c", "d"], 3)
    assert payload(session, "artifact_list")["total"] == 4


def test_a_page_of_very_long_targets_ends_early(session):
    session.python("import os\nfor n in range(2500): os.symlink('x' * 4000, f'{n:04}')")
    first = payload(session, "artifact_list", details=True, limit=10_000)
    assert 2000 < len(first["artifacts"]) < first["total"] == 2500
    assert len(first["artifacts"]) + len(paths(session, after=first["next"], limit=10_000)) == 2500


def test_a_read_of_a_file_that_is_shortened_meanwhile_is_a_conflict(session):
    session.put("big", bytes(4 * MIB))
    connection, pipe = start_piped(session, "artifact_read", "big", is_upload=False)
    assert pipe.read(1)
    session.must(": > big")
    assert len(pipe.readall()) < 2 * MIB
    assert outcome(connection.result()) == CONFLICT


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("op, path", [("artifact_write", "d/a"), ("tree_write", "d")])
def test_an_upload_shows_only_once_it_is_whole(sandbox, session, op, path, is_finished):
    new = os.urandom(2 * MIB)
    session.put("d/a", "old")
    connection, pipe = start_piped(session, op, path, is_upload=True)
    pipe.write(new if op == "artifact_write" else tar({"a": new}))  # No pipe holds this much, so the handler is reading.
    assert outcome(session.save()) == OK
    assert tree(session) == stored(sandbox) == {"d/a": b"old"}

    if not is_finished:
        connection.close()
    pipe.close()
    assert session.await_result("piped")["reason"] == (None if is_finished else "client_disconnected")
    assert on_disk(session) == ["d", "d/a"] and read(session, "d/a") == (new if is_finished else b"old")


@pytest.mark.parametrize("op, path", [("artifact_write", "d/a"), ("tree_write", "d/t")])
def test_a_folder_that_becomes_a_link_during_an_upload_is_not_followed(session, op, path):
    session.must("mkdir d elsewhere")
    connection, pipe = start_piped(session, op, path, is_upload=True)
    pipe.write(tar({"a": bytes(2 * MIB)}))
    session.must("rmdir d; ln -s elsewhere d")
    pipe.close()
    assert outcome(connection.result()) == BAD_PATH and on_disk(session) == ["d", "elsewhere"]


def test_the_old_and_the_new_must_fit_together(small):
    old, new = os.urandom(5 * MIB), os.urandom(5 * MIB)
    small.put("d/a", old)
    for op, path, data in (
        ("artifact_write", "d/a", new),
        ("artifact_write", "x/y/a", new),
        ("tree_write", "d", tar({"a": new})),
        ("tree_write", "x/y", tar({"a": new})),
    ):
        result = step(small, op, path=path, **encoded(data))
        assert outcome(result) == FULL and result["limitsHit"], (op, path, result["message"])
        assert on_disk(small) == ["d", "d/a"]
    assert read(small, "d/a") == old

    payload(small, "artifact_delete", path="d/")
    payload(small, "tree_write", path="d", **encoded(tar({"a": new})))
    assert read(small, "d/a") == new


def test_a_full_workspace_can_be_listed_packed_and_cleared(small):
    assert "No space left" in small.sh("mkdir d; cat /dev/zero > d/big")["stderr"]
    assert outcome(small.put("more", bytes(MIB))) == FULL
    assert paths(small) == ["d", "d/big"]
    connection, pipe = start_piped(small, "tree_read", "d", is_upload=False)
    assert len(pipe.readall()) == connection.result()["payload"]["archiveBytes"] > 7 * MIB
    payload(small, "artifact_delete", path="d/")
    assert outcome(small.put("more", bytes(MIB))) == OK


def test_a_tree_replaces_its_folder_and_a_program_in_the_old_one_stays_there(session):
    session.must("mkdir d; touch d/old beside")
    inside = session.start(["python3", "-uc", "import os; print('in'); input(); print(os.stat('.').st_nlink)"], cwd="d")
    session.await_output(inside, "in")
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("new", "zipped")

    payload(session, "tree_write", path="d", **encoded(data.getvalue()))
    session.control("stdin", id=inside, data="\n")
    assert session.await_result(inside)["stdout"].split() == ["in", "0"]
    assert on_disk(session) == ["beside", "d", "d/new"] and read(session, "d/new") == b"zipped"


def test_a_tree_can_replace_the_whole_workspace(session):
    session.must("mkdir -p to_file/deep locked; touch to_folder gone locked/a; ln -s gone link; chmod 500 locked")
    files = {"to_file": b"1", "to_folder/a": b"2", "locked/b": b"3", "new": "to_file"}
    payload(session, "tree_write", path=".", **encoded(tar(files)))
    assert tree(session) == files and on_disk(session) == sorted([*files, "locked", "to_folder"])


@pytest.mark.parametrize("path", ["d", ".", "not/yet"])
def test_an_archive_that_is_refused_leaves_the_old_tree(session, path):
    session.put("d/a", "old")
    for data, reason, words in (
        (tar({"a": b"new", "../up": b""}), "path_not_allowed", "../up"),
        (tar({"a": b"new", "l": "..", "l/up": b""}), "path_not_allowed", "l/up"),
        (tar({"a": bytes(9000)})[:5000], "invalid_archive", ""),
    ):
        result = step(session, "tree_write", path=path, **encoded(data))
        assert result["reason"] == reason and words in result["message"], result["message"]
        assert on_disk(session) == ["d", "d/a"]
    assert read(session, "d/a") == b"old"


def test_a_draft_is_passed_over_and_is_removed_once_its_handler_is_gone(sandbox, session):
    """Process 1 stands for a handler that is at work, and a pid that no process can have for one that was killed."""
    busy, abandoned = f"{DRAFT}1", f"{DRAFT}{2**31 - 1}"
    for op, args in (
        ("artifact_list", {}),
        ("tree_read", {"path": "."}),
        ("tree_write", {"path": "d", **encoded(tar({"a": b""}))}),
        ("artifact_delete", {"path": "d/"}),
    ):
        session.must(f"mkdir -p '{busy}' '{abandoned}'; touch '{busy}/a' '{abandoned}/a'")
        saved = session.save()
        assert outcome(saved) == OK and "draft" not in str(saved["artifacts"])
        payload(session, op, **args)
        assert [name for name in on_disk(session) if DRAFT in name] == [busy, f"{busy}/a"], op
    assert paths(session) == [] and tree(session) == {}
    assert outcome(session.close()) == OK and stored(sandbox) == {}


@pytest.mark.parametrize("content, reason", [(b"same", None), (b"else", "duplicate_operation")])
def test_the_repeat_of_an_upload_under_way_waits_for_it_and_is_compared(session, content, reason):
    first, pipe = start_piped(session, "artifact_write", "a", is_upload=True)
    wait_until(lambda: session.control("describe")["steps"])
    again, second_pipe = start_piped(session, "artifact_write", "a", is_upload=True)
    second_pipe.write(content)
    second_pipe.close()
    session.control("describe")  # Connections are served in order, so the repeat is waiting by now.
    pipe.write(b"same")
    pipe.close()
    assert (first.result()["reason"], again.receive()["reason"], read(session, "a")) == (None, reason, b"same")


STOP_UNPACKING = f"""
import glob, os, signal
print('watching')
while not (found := glob.glob('{DRAFT}*/many/*')): pass
draft = found[0].split('/')[0]
pid = int(draft.removeprefix('{DRAFT}'))
os.kill(pid, signal.SIGSTOP)
while open(f'/proc/{{pid}}/stat').read().rpartition(') ')[2][0] != 'T': pass
print(draft, os.path.isdir(f'{{draft}}/many') and not os.path.exists(f'{{draft}}/z-last'))
"""


def stop_while_unpacking(session, path, setup):
    """Starts a tree_write, and stops it in the middle of its draft. Returns its connection, its id and the draft's name.
    The archive is large enough for the watcher to be in time, and if it was not, this tries again."""
    archive = encoded(tar({"kept": b"new", **{f"many/{n}": b"" for n in range(5000)}, "z-last": b""}))
    for attempt in range(10):
        session.must(f"chmod -R u+w .; rm -rf *; {setup}")
        watcher = session.start(["python3", "-uc", STOP_UNPACKING], timeoutMs=10_000)
        session.await_output(watcher, "watching")
        connection = session.send({"id": f"unpack{attempt}", "op": "tree_write", "args": {"path": path, **archive}})
        _, *words = session.await_result(watcher)["stdout"].split()
        if words[1:] == ["True"]:
            return connection, f"unpack{attempt}", words[0]
        session.control("signal", id=f"unpack{attempt}", signal="SIGCONT")
        connection.result()
    raise AssertionError("the step always finished unpacking before it could be stopped")


@pytest.mark.parametrize("path", ["d", "."])
def test_a_tree_write_that_is_killed_while_it_unpacks_leaves_the_old_tree(sandbox, session, path):
    connection, step_id, draft = stop_while_unpacking(session, path, "mkdir d; echo old > d/kept")
    session.control("signal", id=step_id, signal="SIGKILL")
    result = connection.result()
    assert (result["status"], result["signal"]) == ("error", 9), result["message"]

    assert f"{draft}/kept" in on_disk(session)
    assert outcome(session.save()) == OK and stored(sandbox) == {"d/kept": b"old\n"}
    assert paths(session) == on_disk(session) == ["d", "d/kept"]


def test_a_tree_write_of_the_whole_workspace_that_fails_midway_is_put_back(session):
    """The draft is moved into the entry that is traded last, and no folder can be moved into itself."""
    setup = "mkdir locked zone; echo old | tee kept gone > locked/a; chmod 500 locked"
    connection, step_id, draft = stop_while_unpacking(session, ".", setup)
    session.must(f"mv '{draft}' zone")
    session.control("signal", id=step_id, signal="SIGCONT")
    result = connection.result()
    assert result["status"] == "error" and '"zone"' in result["message"], result["message"]

    assert tree(session) == {"kept": b"old\n", "gone": b"old\n", "locked/a": b"old\n"}
    assert on_disk(session) == ["gone", "kept", "locked", "locked/a", "zone"]
    assert session.must("stat -c %a locked") == "500\n"


def write_to_run(sandbox, path, content="theirs"):
    return sandbox.dispatch(sandbox.request("artifact_write", {"path": path, "content": content}))


def assert_held(result, session):
    assert outcome(result) == CONFLICT and session.id in result["message"], result["message"]


def test_a_session_holds_its_checkout_until_it_ends(sandbox):
    sandbox.put("p/a", "saved")
    session = open_session(sandbox, checkout=["p/"])
    session.put("p/a", "live")
    assert_held(write_to_run(sandbox, "p/new"), session)
    assert sandbox.get("p/a") == b"saved"

    assert outcome(session.close()) == outcome(write_to_run(sandbox, "p/new")) == OK
    assert stored(sandbox) == {"p/a": b"live", "p/new": b"theirs"}


def test_others_can_read_what_is_held_and_cannot_change_it(sandbox):
    sandbox.put("top/p/a", "saved")
    session = open_session(sandbox, checkout=["top/p/"])
    session.put("top/p/a", "live")

    for checkout in ("top/", "top/p/", "top/p/a"):
        assert_held(sandbox.dispatch(opening(sandbox, checkout=[checkout])), session)
    for path in ("top/", "top/p/a"):
        assert_held(ask(sandbox, "deleteArtifact", path=path), session)
    assert_held(sandbox.dispatch(sandbox.request("tree_write", {"path": "top", **encoded(tar({}))})), session)
    assert_held(sandbox.python("open('free', 'w'); open('top/p/a', 'w')", checkout=["top/"]), session)
    assert stored(sandbox) == {"top/p/a": b"saved"}

    copy = "open('copy', 'w').write(open('top/p/a').read())"
    assert outcome(sandbox.python(copy, checkout=["top/"])) == outcome(write_to_run(sandbox, "top/beside")) == OK
    assert outcome(session.close()) == OK
    assert stored(sandbox) == {"copy": b"saved", "top/beside": b"theirs", "top/p/a": b"live"}


def test_a_session_holds_what_it_has_stored_until_a_save_deletes_it(sandbox, session):
    sandbox.put("shared/first", "theirs")
    session.must("mkdir own shared; touch own/a shared/mine")
    assert outcome(write_to_run(sandbox, "shared/mine")) == outcome(session.save()) == OK
    for path in ("own/a", "own/other", "shared/mine"):
        assert_held(write_to_run(sandbox, path), session)
    assert outcome(write_to_run(sandbox, "shared/second")) == OK

    session.must("rm -r own shared")
    assert outcome(session.save()) == OK
    assert sorted(stored(sandbox)) == ["shared/first", "shared/second"]
    assert (
        outcome(write_to_run(sandbox, "own/a")) == outcome(write_to_run(sandbox, "shared/mine")) == outcome(session.close()) == OK
    )
    assert sorted(stored(sandbox)) == ["own/a", "shared/first", "shared/mine", "shared/second"]


def test_a_save_that_conflicts_saves_nothing_and_can_be_tried_again(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="4")
    sandbox.put("held", "theirs")
    sandbox.put("folder/a", "theirs")
    holder, session = open_session(sandbox, checkout=["held"]), open_session(sandbox)

    session.must("echo mine > held; touch free")
    assert_held(session.save(), holder)
    session.must("mv held folder")
    assert outcome(session.close()) == CONFLICT and not session.has_ended
    assert sorted(stored(sandbox)) == ["folder/a", "held"]
    session.must("mv folder moved")
    assert outcome(session.close()) == OK
    assert stored(sandbox) == {"folder/a": b"theirs", "free": b"", "held": b"theirs", "moved": b"mine\n"}


def test_a_run_that_is_deleted_under_a_session_stays_deleted(sandbox):
    sandbox.put("a", "saved")
    session = open_session(sandbox, checkout=["a"])
    assert ask(sandbox, "deleteRun")["deleted"]
    session.put("a", "live")
    assert outcome(session.save()) == CONFLICT and read(session, "a") == b"live"
    assert outcome(session.close(save=False)) == OK and listed(sandbox) == {}


def test_a_hold_ends_with_a_supervisor_that_is_killed(sandbox):
    sandbox.put("a", "saved")
    session = open_session(sandbox, checkout=["a"])
    assert_held(write_to_run(sandbox, "a"), session)
    os.kill(session.pid, signal.SIGKILL)
    session.await_end()
    wait_until(lambda: outcome(write_to_run(sandbox, "a")) == OK, "the hold to end")


def test_a_save_leaves_the_workspace_as_it_was(sandbox, session):
    session.must("mkdir shut; echo a > shut/a; echo b > b; chmod 0 b shut; mkfifo fifo")
    describe = "stat -c '%n %a %s %y' *"
    before = session.must(describe)
    assert outcome(session.save()) == OK and session.must(describe) == before
    assert stored(sandbox) == {"b": b"b\n", "shut/a": b"a\n"}


def test_a_later_save_sees_a_write_through_a_shared_mapping(sandbox, session):
    session.put("mapped", "0")
    code = (
        "import mmap; f = open('mapped', 'r+b'); m = mmap.mmap(f.fileno(), 1); f.close()\n"
        "while True: m[:] = input().encode(); print(m[:].decode())"
    )
    writer = session.start(["python3", "-uc", code])
    for digit in "123":
        session.control("stdin", id=writer, data=f"{digit}\n")
        session.await_output(writer, digit)
        assert outcome(session.save()) == OK and stored(sandbox) == {"mapped": digit.encode()}
