"""Archives as people make them unpack to the same tree as tar and unzip give."""

import gzip
import io
import os
import random
import subprocess
import tarfile
import time
import zipfile

import pytest

from harness.archives import contents, folder, hard_link, link, member, tar_of, tree_in_folder, tree_in_tar, zip_of
from harness.worker import serve

MIB = 1 << 20
COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
UNIX, UTF8_FLAG, SIZES_FOLLOW_FLAG = 3, 0x800, 0x8


@pytest.fixture(scope="module")
def worker(shared_sandbox):
    return serve(shared_sandbox)


def shell(command, where, data=b""):
    env = os.environ | {"TZ": "UTC", "LC_ALL": "C.UTF-8"}
    return subprocess.run(["sh", "-ec", command], cwd=where, env=env, input=data, stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    top = tmp_path_factory.mktemp("project")
    files = {
        "README": (0o644, b"hello\n"),
        "empty": (0o644, b""),
        "secret": (0o600, b"key"),
        "shared": (0o664, b"ours"),
        "bin/run": (0o755, b"#!/bin/sh\n"),
        "locked/inner/file": (0o444, b"in a read-only folder"),
        "with space/-dash 'q' \\ *": (0o644, b"odd"),
        f"{COMPOSED}/\u65e5\u672c\U0001f600": (0o644, b"composed"),
        f"{DECOMPOSED}/x": (0o644, b"decomposed"),
        "/".join(["long" * 30] * 4): (0o644, b"a long path"),
        "large": (0o644, random.Random(1).randbytes(MIB + 1)),
        "package.json": (0o644, b'{"name": "sample", "version": "1.0.0"}'),
    }
    for name, (mode, content) in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
        (top / name).chmod(mode)
    with open(top / "sparse", "wb") as sparse:
        sparse.seek(MIB)
        sparse.write(b"middle")
        sparse.truncate(2 * MIB)
    (top / "vacant").mkdir(0o700)
    for name, target in {"bin/near": "run", "out": "../../etc", "absolute": "/etc/passwd", "loop": "loop"}.items():
        (top / name).symlink_to(target)
    (top / "far").symlink_to(f"{DECOMPOSED}/" + "t" * 200)
    os.link(top / "README", top / "bin/README")
    os.link(top / "loop", top / "loop again", follow_symlinks=False)
    for i, path in enumerate(sorted(top.rglob("*"))):
        os.utime(path, ns=(0, (1_500_000_000 + 2 * i) * 10**9 + 123_456_789), follow_symlinks=False)
    for name in ("locked/inner", "locked"):
        (top / name).chmod(0o555)
    return top


def stored(worker, archive):
    """Uploads an archive, and returns the payload and the tree that the run then holds."""
    answer = worker.ask("PUT", worker.tree("top"), archive)
    assert answer.status == 200, answer.json["message"]
    assert answer.json["denials"]["syscalls"] == []
    return answer.json["payload"], tree_in_tar(worker.ask("GET", worker.tree("top")).body)


def assert_same_as(tool, worker, archive, tmp_path):
    (tmp_path / "archive").write_bytes(archive)
    (tmp_path / "tree").mkdir()
    started_ns = time.time_ns() - 5 * 10**9
    shell(f"umask 022; {tool} ../archive", tmp_path / "tree")
    payload, ours = stored(worker, archive)

    def comparable(tree):
        """A folder that has no entry gets the time of the unpacking, and so does a link that unzip makes."""
        untimed = [path for path, node in tree.items() if node.modified_ns > started_ns]
        untimed += [path for path, node in tree.items() if node.type == "link" and "unzip" in tool]
        return tree | {path: tree[path]._replace(modified_ns=0) for path in untimed}

    theirs = tree_in_folder(tmp_path / "tree")
    assert theirs and comparable(ours) == comparable(theirs)
    types = [node.type for node in theirs.values()]
    assert [payload[f"{name}s"] for name in ("file", "folder", "link")] == list(map(types.count, ("file", "folder", "link")))
    assert payload["bytes"] == sum(len(node.content) for node in theirs.values() if node.type == "file")
    assert payload["archiveBytes"] == len(archive)


TAR, UNZIP = "tar --delay-directory-restore -xpf", "unzip -qo"
GIT = "git -c user.name=a -c user.email=a@example.test --git-dir=$G --work-tree=."


@pytest.mark.parametrize(
    "command",
    [
        "tar -c .",
        "tar -c -- *",
        "tar -cz .",
        "tar -cj .",
        "tar -cJ .",
        "tar -c --zstd .",
        "tar -c --format=pax .",
        "tar -c --format=oldgnu .",
        "tar -c --format=ustar bin locked",
        "tar -c --format=v7 bin locked",
        "tar -c --sparse .",
        "tar -c --sparse --format=pax .",
        "tar -c --blocking-factor=1 .",
        "tar -c --label=volume .",
        "tar -c README bin README bin",
        "find . ! -type d -print0 | tar -c --null -T -",
        "find . -depth -print0 | tar -c --null --no-recursion -T -",
        "tar -c . | split -b 300000 --filter=gzip",
        "tar -c . | split -b 300000 --filter=zstd",
        "tar -cz .; head -c 5000 /dev/zero",
    ],
)
def test_gnu_tar(worker, project, tmp_path, command):
    assert_same_as(TAR, worker, shell(command, project), tmp_path)


@pytest.mark.parametrize("options, tool", [("--format=tar", TAR), ("--format=tgz --prefix=v1/", TAR), ("--format=zip", UNZIP)])
def test_git_archive(worker, project, tmp_path, options, tool):
    commit = f"{GIT} init -q; {GIT} add -A; GIT_COMMITTER_DATE='1500000000 +0000' {GIT} commit -qm all"
    assert_same_as(tool, worker, shell(f"G={tmp_path}/git; {commit}; {GIT} archive {options} HEAD", project), tmp_path)


def test_npm_pack(worker, project, tmp_path):
    options = f"--offline --no-update-notifier --silent --cache {tmp_path}/cache --pack-destination {tmp_path}"
    shell(f"npm pack {options}", project)
    assert_same_as(TAR, worker, (tmp_path / "sample-1.0.0.tgz").read_bytes(), tmp_path)


@pytest.mark.parametrize("options", ["", "-D", "-0", "-X", "-fz", "-Z bzip2"])
def test_info_zip(worker, project, tmp_path, options):
    shell(f"zip -qry {options} {tmp_path}/made.zip .", project)
    assert_same_as(UNZIP, worker, (tmp_path / "made.zip").read_bytes(), tmp_path)


def test_a_zip_that_holds_one_from_windows_keeps_its_modes(worker, tmp_path):
    (tmp_path / "inner.zip").write_bytes(zip_of({b"a": b""}))
    assert_same_as(UNZIP, worker, shell("touch -d @1000 inner.zip; chmod 664 inner.zip; zip -q0 - inner.zip", tmp_path), tmp_path)


def test_a_zip_that_was_streamed(worker, project, tmp_path):
    """The links are left out, because Debian's zip 3.0-13 cannot write one to a pipe."""
    archive = shell("find . ! -type l | zip -q -nw - -@", project)
    assert zipfile.ZipFile(io.BytesIO(archive)).getinfo("large").flag_bits & SIZES_FOLLOW_FLAG
    assert_same_as(UNZIP, worker, archive, tmp_path)


@pytest.mark.parametrize("flags", [0, UTF8_FLAG])
def test_a_zip_from_macos(worker, tmp_path, flags):
    """Finder writes decomposed UTF-8, often without the flag, and adds a folder of resource forks."""
    names = [f"a/{DECOMPOSED}.txt", f"__MACOSX/a/._{DECOMPOSED}.txt", "a/.DS_Store"]
    archive = zip_of({name.encode(): b"x" for name in names}, UNIX, 0o100644 << 16 | 0x4000, flags)
    assert_same_as(UNZIP, worker, archive, tmp_path)


def test_a_zip_from_windows(worker, tmp_path):
    archive = zip_of({b"src\\lib\\a.c": b"a\r\n", b"src\\b.c": b"b"})
    assert_same_as("sh -c 'unzip -qo $0 2>&1 || [ $? = 1 ]'", worker, archive, tmp_path)  # It warns of backslashes.


@pytest.mark.parametrize("encoding, flags", [("cp437", 0), ("utf-8", UTF8_FLAG), ("utf-8", 0)])
@pytest.mark.parametrize("separator", ["/", "\\"])
def test_names_from_windows(worker, encoding, flags, separator):
    files = {"B\u00fccher/\u00e9t\u00e9.txt": b"x", "\u00c4/": b""}
    archive = zip_of({name.replace("/", separator).encode(encoding): data for name, data in files.items()}, flags=flags)
    tree = stored(worker, archive)[1]
    assert {path: (node.type, node.mode) for path, node in tree.items()} == {
        "B\u00fccher": ("folder", 0o755),
        "B\u00fccher/\u00e9t\u00e9.txt": ("file", 0o644),
        "\u00c4": ("folder", 0o755),
    }


def test_a_later_entry_replaces_an_earlier_one(worker, tmp_path):
    archive = tar_of(
        *(member("file", b"old", mode=0o400), hard_link("copy", "file"), member("file", b"newer")),
        *(member("victim", b"kept"), link("was link", "victim"), member("was link", b"not written through")),
        *(member("was file", b"x"), folder("was file"), member("was file/inner", b"y")),
        *(folder("was folder", 0o500), link("was folder", "victim")),
        *(folder("twice", 0o500), folder("twice/", 0o750), member("a//b/./c", b"z")),
    )
    assert_same_as("tar -xpf", worker, archive, tmp_path)


def test_set_id_bits_are_dropped_and_all_others_kept(worker):
    modes = {"setuid": 0o4755, "setgid": 0o2711, "shut": 0, "open": 0o666}
    files = [member(f"shut folder/{name}", b"x", mode=mode) for name, mode in modes.items()]
    archive = tar_of(folder("sticky", 0o3777), folder("shut folder", 0), *files, hard_link("copy", "shut folder/shut"))
    tree = stored(worker, archive)[1]
    expected = {f"shut folder/{name}": mode & 0o777 for name, mode in modes.items()}
    assert {path: node.mode for path, node in tree.items()} == {"sticky": 0o1777, "shut folder": 0, "copy": 0, **expected}
    assert tree["copy"].content == b"x"


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_link_may_hold_any_bytes(worker, format):
    targets = {"short": b"\xff\n", "long": b"\xfe/" * 2047 + b"x"}
    archive = tar_of(*(link(name, os.fsdecode(target)) for name, target in targets.items()), format=format)
    assert contents(stored(worker, archive)[1]) == targets


def test_devices_and_fifos_are_skipped_and_named(worker):
    fifos = [member(f"pipe{i}", type=tarfile.FIFOTYPE) for i in range(100)]
    payload, tree = stored(worker, tar_of(member("dev/null", type=tarfile.CHRTYPE), *fifos, member("file", b"x")))
    assert contents(tree) == {"file": b"x"}
    assert payload["skipped"][:2] == [{"path": "top/dev/null", "type": "device"}, {"path": "top/pipe0", "type": "fifo"}]
    assert (len(payload["skipped"]), payload["skippedTotal"]) == (100, 101)


@pytest.mark.parametrize("archive", [tar_of(), gzip.compress(tar_of()), zip_of({})], ids=["tar", "tgz", "zip"])
def test_an_empty_archive_leaves_an_empty_folder(worker, archive):
    assert stored(worker, tar_of(member("old")))[1] != {}
    assert stored(worker, archive)[1] == {}
