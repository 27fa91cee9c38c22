"""Folders, links, modes and times in put, get, run, ls and rm. It is the same with --dev and with --url."""

import io
import json
import os
import re
import signal
import socket
import subprocess
import tarfile
import zipfile

import pytest

from harness import PATIENCE_S
from harness.standin import StandIn, relay
from harness.worker import in_background, serve
from sandboxctl_support import Ctl, names, snapshot, unreadable

LAST_YEAR_NS = 1_750_000_000_123_000_000


@pytest.fixture(params=["dev", "url"])
def ctl(request, sandbox):
    return Ctl(sandbox, serve(sandbox) if request.param == "url" else None)


@pytest.fixture
def dev(sandbox):
    """For what does not depend on how the host is reached."""
    return Ctl(sandbox, None)


@pytest.fixture
def watched(sandbox):
    """Its `operations` lists the kind and the path of each dispatch that has been sent."""
    stand_in = StandIn(sandbox)
    ctl = Ctl(sandbox, stand_in.worker())
    ctl.operations = []

    def note(peer):
        ctl.operations.append(f"{peer.request['op']} {peer.request['args'].get('path', '')}".strip(" ./"))
        relay(peer)

    stand_in.on_dispatch = note
    return ctl


@pytest.fixture
def project(tmp_path):
    top = tmp_path / "project"
    for name in ("src/deep", "empty", "locked"):
        (top / name).mkdir(parents=True)
    files = {"run.sh": 0o755, "secret": 0o600, "src/deep/a b?.c": 0o664, "src.txt": 0o444, "locked/in": 0o644}
    for name, mode in (files | {"caf\u00e9": 0o644, "cafe\u0301": 0o644, "src/" + "long" * 60: 0o644}).items():
        (top / name).write_text(name)
        (top / name).chmod(mode)
    (top / "large").write_bytes(os.urandom(3 << 20))
    for name, target in {"src/up": "../run.sh", "lib": "src/deep", "dangling": "nothing", "loop": "loop"}.items():
        (top / name).symlink_to(target)
    (top / "locked").chmod(0o555)
    top.chmod(0o750)
    for index, name in enumerate([".", *names(top)]):
        os.utime(top / name, ns=(0, LAST_YEAR_NS + index * 10**9), follow_symlinks=False)
    return top


def listed(ctl, *args):
    return [item["path"] for item in json.loads(ctl("ls", "--json", *args, check=True).stdout)]


def shell(script):
    return ["--allow", "coreutils", "--", "env", "sh", "-ec", script]


def test_a_folder_comes_back_as_it_went(ctl, project, tmp_path):
    assert ctl("put", project, check=True).stderr == ""
    assert ctl("get", "project", tmp_path / "back", check=True).stderr == ""
    assert snapshot(tmp_path / "back") == snapshot(project)
    assert snapshot(tmp_path)["back"] == snapshot(tmp_path)["project"]


def test_a_folder_goes_in_and_out_of_a_program(ctl, project, tmp_path):
    out = tmp_path / "out"
    done = ctl("run", "--input", f"{project}/", "--output-dir", out, *shell("cp -a ../input/project copy"), check=True)
    assert done.stderr == "" and os.listdir(out) == ["copy"]
    assert snapshot(out / "copy") == snapshot(project)


def test_each_folder_takes_one_operation(watched, project, tmp_path):
    watched("put", project, "a", check=True)
    watched("get", "a", tmp_path / "back", check=True)
    assert watched.operations == ["tree_write a", "tree_read a"]

    watched.operations.clear()
    watched("run", "--input", project, "--output-dir", tmp_path / "out", *shell("cp -a ../input/project/. ."), check=True)
    assert watched.operations == ["tree_write project", "exec_argv", "tree_read"]
    assert snapshot(tmp_path / "out") == snapshot(project)


def test_a_file_from_last_year_keeps_its_time_and_mode(ctl, tmp_path):
    old, out = tmp_path / "old", tmp_path / "out"
    old.write_text("text")
    old.chmod(0o640)
    os.utime(old, ns=(0, LAST_YEAR_NS))
    script = "stat -c '%a %Y' ../input/old; cp -p ../input/old copy"
    assert ctl("run", "--input", old, "--output-dir", out, *shell(script), check=True).stdout == "640 1750000000\n"
    ctl("get", "old", out, check=True)
    assert snapshot(out) == dict.fromkeys(["copy", "old"], snapshot(tmp_path)["old"])


def test_put_from_a_pipe_leaves_the_mode(ctl, project):
    ctl("put", project / "run.sh", check=True)
    for source in ("-", "/dev/stdin"):
        ctl("put", source, "run.sh", input=source, check=True)
        assert re.fullmatch(rf"-rwxr-xr-x +{len(source)} .* run.sh\n", ctl("ls").stdout)


@pytest.mark.parametrize(
    "operands, path",
    [
        (["."], "deep"),
        (["../deep/"], "deep"),
        ([".", "x"], "x"),
        ([".", "./"], "deep"),
        (["../deep/", "x/"], "x/deep"),
        (["../../lib"], "lib"),
    ],
)
def test_where_put_puts_a_folder(dev, project, operands, path):
    dev.sandbox.put("kept", "")
    dev("put", *operands, cwd=project / "src/deep", check=True)
    assert {"kept", f"{path}/a b?.c"} <= set(listed(dev))


def test_put_replaces_its_folder_and_the_whole_run_only_on_request(ctl, project, tmp_path):
    for name in ("kept", "deep/stale"):
        ctl.sandbox.put(name, "")
    ctl("put", project / "src/deep", check=True)
    assert "--whole-run" in ctl("put", project / "src/deep", ".").stderr
    assert listed(ctl) == ["deep", "deep/a b?.c", "kept"]

    ctl("put", "--whole-run", project, check=True)
    ctl("get", ".", tmp_path / "back", check=True)
    assert snapshot(tmp_path / "back") == snapshot(project)


@pytest.mark.parametrize(
    "command, said",
    [
        (["put", "/"], "give the artifact a name"),
        (["put", "--whole-run", "secret"], "takes a folder"),
        (["put", "--whole-run", "src", "x"], "leave out the path"),
        (["put", "--unpack", "secret"], "name the folder"),
        (["put", "--unpack", "secret", "d/"], "without a final slash"),
        (["put", "--unpack", "secret", "./"], "--whole-run"),
        (["put", "--unpack", "secret", "d"], "archive"),
        (["put", "--unpack", "src", "d"], "leave out --unpack"),
        (["put", "src", "../d"], 'has a ".." part'),
        (["get", "none/", "new"], "artifact_not_found"),
        (["get", "d/f/", "new"], "is a file"),
        (["get", "d", "secret"], "secret: Not a directory"),
        (["get", "d", "none/new"], "create none/new"),
        (["ls", "none"], 'no artifact "none"'),
        (["ls", "/d"], "is absolute"),
        (["rm"], "either a path or --whole-run"),
        (["rm", "--whole-run", "d"], "either a path or --whole-run"),
        (["rm", "./"], "--whole-run"),
        (["rm", "d"], "is a folder"),
        (["rm", "none"], 'no artifact "none"'),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_is_named_and_changes_nothing(dev, project, command, said):
    dev.sandbox.put("d/f", "")
    before = snapshot(project)
    done = dev(*command, cwd=project)
    assert done.returncode == 1 and said in done.stderr
    assert listed(dev) == ["d", "d/f"] and snapshot(project).keys() == before.keys()


def test_put_unpacks_an_archive(ctl, project, tmp_path):
    subprocess.run(["tar", "czf", tmp_path / "a.tgz", "--format=posix", "-C", project, "."], check=True)
    ctl("put", "--unpack", tmp_path / "a.tgz", "d", check=True)
    ctl("get", "d", tmp_path / "back", check=True)
    assert snapshot(tmp_path / "back") == snapshot(project)

    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("zipped", "text")
    ctl("put", "--unpack", "-", "d", input=data.getvalue(), check=True)
    assert listed(ctl) == ["d", "d/zipped"]


def test_put_skips_sockets_and_fifos(dev, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    assert re.findall(r"skipped \./(\w+),", dev("put", ".", "d", check=True).stderr) == ["fifo", "socket"]
    assert listed(dev) == ["d"]


@pytest.mark.parametrize("name, said", [(b"a\nb", "has a control character"), (b"\xff", "is not valid UTF-8")])
def test_put_refuses_a_name_that_a_run_cannot_keep(dev, tmp_path, name, said):
    (tmp_path / os.fsdecode(name)).touch()
    done = dev("put", tmp_path, "d")
    assert done.returncode == 1 and said in done.stderr and done.stderr.count("\n") == 1
    assert listed(dev) == []


def test_a_pack_that_fails_half_way_leaves_the_old_folder(ctl, project):
    ctl.sandbox.put("project/old", "")
    with unreadable(project / "secret"):
        done = ctl("put", project)
    assert done.returncode == 1 and re.search("read .*/secret: .*; nothing was saved", done.stderr)
    assert listed(ctl) == ["project", "project/old"]


def test_the_upload_of_a_folder_shows_its_share_and_ctrl_c_leaves_the_old_one(sandbox, project):
    stand_in = StandIn(sandbox)
    sandbox.put("project/old", "")
    permits = stand_in.hold_dispatches()
    worker = stand_in.worker()
    ctl = Ctl(sandbox, worker)
    os.truncate(project / "large", 64 << 20)

    screen, terminal = ctl.terminal()
    process = ctl.spawn("put", project, stderr=terminal)
    assert re.search(rb"Uploading .* of 64(\.0)? MiB \(\d+%\)", in_background(lambda: os.read(screen, 999)).result(PATIENCE_S))
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) != 0
    permits.release()
    worker.await_metric("operations_running", 0)
    assert listed(ctl) == ["project", "project/old"]


def test_get_merges_as_cp_does(dev, project, tmp_path):
    dev("put", project, check=True)
    for top in ("by-get", "by-cp"):
        (tmp_path / top / "project/src").mkdir(parents=True)
        for name in ("mine", "project/src/mine", "project/secret", "project/dangling"):
            (tmp_path / top / name).write_text("mine")
            os.utime(tmp_path / top / name, ns=(0, 0))
    for source in ("project", "project/", "project/."):
        dev("get", source, tmp_path / "by-get", check=True)
        subprocess.run(["cp", "-a", "--remove-destination", source, "by-cp"], cwd=tmp_path, check=True)
        assert snapshot(tmp_path / "by-get") == snapshot(tmp_path / "by-cp")


def test_get_deletes_no_folder_to_make_room(dev, tmp_path):
    dev.sandbox.put("d/name", "")
    (tmp_path / "d/name/mine").mkdir(parents=True)
    assert "d/name: Is a directory" in dev("get", "d", tmp_path).stderr
    assert names(tmp_path) == ["d", "d/name", "d/name/mine"]


def test_get_writes_a_tar_to_standard_output_but_not_to_a_terminal(ctl, project):
    ctl("put", project, check=True)
    data = ctl("get", "project", check=True).stdout.encode(errors="surrogateescape")
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert sorted(os.path.normpath(name) for name in archive.getnames()) == [".", *names(project)]

    process = ctl.spawn("get", "project", stdout=ctl.terminal()[1])
    assert process.wait(PATIENCE_S) == 1 and "name a local folder" in process.stderr.read()


def test_get_of_a_link_says_where_it_leads(dev, project, tmp_path):
    dev("put", project, check=True)
    assert 'is a link to "src/deep"' in dev("get", "project/lib", tmp_path / "new").stderr


def test_only_this_operations_links_and_folders_are_fetched(ctl, project, tmp_path):
    ctl("put", project, check=True)
    script = "mkdir -p none project/src; ln -s none in; ln -s /etc away; touch project/src/new ../logs/log"
    done = ctl("run", "--output-dir", tmp_path / "a", *shell(script), check=True)
    assert names(tmp_path / "a") == ["in", "none", "project", "project/src", "project/src/new"]
    assert re.fullmatch(r"sandboxctl: skipped the link away -> /etc, .*--keep-links.*\n", done.stderr)

    ctl("run", "--keep-links", "--output-dir", tmp_path / "b", *shell("ln -s /etc away"), check=True)
    assert {name: found[2] for name, found in snapshot(tmp_path / "b").items()} == {"away": "/etc"}


def test_a_checkout_is_fetched_without_its_neighbours(dev, project, tmp_path):
    dev("put", project, check=True)
    dev("run", "--checkout", "project/src/deep/", "--output-dir", tmp_path / "out", "true", check=True)
    assert names(tmp_path / "out") == ["project", "project/src", "project/src/deep", "project/src/deep/a b?.c"]


def test_a_few_outputs_do_not_cost_a_download_of_a_large_run(watched, tmp_path):
    watched("put", "-", "large", input=bytes(32 << 20), check=True)
    watched("run", "--output-dir", tmp_path, *shell("mkdir d; touch d/a d/b note; ln -s note link"), check=True)
    assert watched.operations[2:] == ["tree_read d", "artifact_read note"]
    assert names(tmp_path) == ["d", "d/a", "d/b", "link", "note"]


@pytest.mark.parametrize("more_files", [0, 1100])
def test_an_input_that_is_copied_to_its_own_path_is_fetched_whole(dev, project, tmp_path, more_files):
    for index in range(more_files):
        (project / f"src/{index}").touch()
    dev.sandbox.put("the-runs-own", "")
    done = dev("run", "--input", project, "--output-dir", tmp_path / "out", *shell("cp -a ../input/project ."), check=True)
    assert done.stderr == "" and os.listdir(tmp_path / "out") == ["project"]
    assert snapshot(tmp_path / "out/project") == snapshot(project)


def test_a_part_of_an_input_that_is_copied_to_its_own_path_is_fetched_exactly(dev, project, tmp_path):
    for index in range(1100):
        (project / f"src/{index}").touch()
    (project / "unwanted").touch()
    script = shell("cp -a ../input/* .; rm project/unwanted")
    assert dev("run", "--input", project, "--output-dir", tmp_path / "out", *script, check=True).stderr == ""
    assert names(tmp_path / "out/project") == [name for name in names(project) if name != "unwanted"]


def test_outputs_come_one_by_one_from_a_host_that_allows_no_tree_read(dev, tmp_path):
    with dev.sandbox.manifest() as manifest:
        del manifest["operations"]["tree_read"]
    dev("run", "--output-dir", tmp_path, *shell("mkdir d e; touch d/a b; ln -s b link"), check=True)
    assert names(tmp_path) == ["b", "d", "d/a", "e", "link"]


def test_ls_shows_modes_and_links_as_text(ctl, project):
    (project / "src/odd").symlink_to("\x1b[2J")
    ctl("put", project, check=True)
    lines = [re.sub(r" +(\d+)  \S+ \S+ ", r" \1", line) for line in ctl("ls", "project/src", check=True).stdout.splitlines()]
    assert lines[:3] == ["drwxr-xr-x 0 project/src/", "drwxr-xr-x 0 project/src/deep/", "-rw-rw-r-- 15 project/src/deep/a b?.c"]
    assert lines[4:] == ["lrwxrwxrwx 0 project/src/odd -> \\x1b[2J", "lrwxrwxrwx 0 project/src/up -> ../run.sh"]
    assert listed(ctl, "project/secret") == ["project/secret"]


def test_rm_deletes_a_file_a_link_a_folder_and_the_run(ctl, project):
    ctl("put", project, check=True)
    before = set(listed(ctl))
    for path in ("project/src/deep/a b?.c", "project/lib", "project/locked/"):
        assert ctl("rm", path, check=True).stdout == ""
    assert before - set(listed(ctl)) == {f"project/{name}" for name in ("src/deep/a b?.c", "lib", "locked", "locked/in")}

    ctl("rm", "--whole-run", check=True)
    assert listed(ctl) == [] and "there is no run" in ctl("rm", "--whole-run").stderr
