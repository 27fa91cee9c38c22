"""What sandboxctl does to local files, pipes and signals. It is the same with --dev and with --url."""

import os
import signal

import pytest

from harness import PATIENCE_S
from harness.worker import serve
from sandboxctl_support import Ctl


@pytest.fixture(params=["dev", "url"])
def ctl(request, sandbox):
    return Ctl(sandbox, serve(sandbox) if request.param == "url" else None)


def test_ctrl_c_cancels_though_nobody_reads_the_output(ctl):
    code = "import time; open('late', 'w'); print('x' * 200_000); time.sleep(100)"
    process = ctl.stalled("run", "--", "python3", "-c", code)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) == 130
    assert "artifact_not_found" in ctl("get", "late").stderr


def test_ctrl_c_ends_a_download_that_nobody_reads(ctl):
    ctl.sandbox.put("large", bytes(2 << 20))
    process = ctl.stalled("get", "large")
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) != 0 and "interrupted" in process.stderr.read()


def test_a_result_that_cannot_be_written_is_a_failure(ctl):
    with open("/dev/full", "w") as full:
        process = ctl.sandbox.spawn("run", *ctl.options, "--json", "true", env=ctl.env, stdout=full)
    assert process.wait(PATIENCE_S) == 125 and "standard output: No space left" in process.stderr.read()


def test_the_executable_bit_goes_up_and_comes_down(ctl, tmp_path):
    for name, mode in (("script", 0o755), ("text", 0o644)):
        (tmp_path / name).write_text("#!/bin/sh\necho ran\n")
        (tmp_path / name).chmod(mode)
        done = ctl("run", "--input", tmp_path / name, "--", "exec", f"/workspace/input/{name}")
        assert (done.returncode, done.stdout) == ((0, "ran\n") if name == "script" else (126, ""))
        ctl("get", name, tmp_path / f"{name}.back", check=True)
        assert os.access(tmp_path / f"{name}.back", os.X_OK) == (name == "script")


def test_get_writes_through_links_and_keeps_a_files_mode(ctl, tmp_path):
    ctl.sandbox.put("file", "new")
    private, link, log = tmp_path / "private", tmp_path / "link", tmp_path / "log"
    private.touch(0o600)
    link.symlink_to(private)
    ctl("get", "file", link, check=True)
    assert link.is_symlink() and (private.read_text(), private.stat().st_mode & 0o777) == ("new", 0o600)

    log.write_text("old ")
    with log.open("a") as appended:
        ctl("get", "file", f"/dev/fd/{appended.fileno()}", pass_fds=[appended.fileno()], check=True)
    assert log.read_text() == "old new"


def test_beyond_the_results_list_only_outputs_are_fetched(sandbox, tmp_path):
    """FIFOs fill the list, since what was skipped comes first in it."""
    ctl = Ctl(sandbox, None)
    for name in ("older", "changed", "tree/kept"):
        sandbox.put(name, "old")
    code = "import os\nfor i in range(1001): os.mkfifo(f'l{i}')\n"
    code += "for name in ('changed', 'new'): print(1, file=open(name, 'w'))"
    done = ctl("run", "--checkout", "tree/", "--output-dir", tmp_path, "--", "python3", "-c", code, check=True)
    assert {path.name for path in tmp_path.rglob("*")} == {"changed", "new", "tree", "kept"}
    assert "nor were 997 more" in done.stderr


def test_an_output_is_never_written_through_a_local_link(ctl, tmp_path):
    outside, out = tmp_path / "outside", tmp_path / "out"
    for folder in (outside, out):
        folder.mkdir()
    (outside / "file").write_text("mine")
    (out / "file").symlink_to(outside / "file")
    (out / "folder").symlink_to(outside)

    done = ctl("run", "--output-dir", out, "--", "env", "sh", "-c", "mkdir folder; echo new | tee file > folder/file")
    assert done.returncode == 125 and "folder/file lies behind a link" in done.stderr
    assert ((out / "file").read_text(), (outside / "file").read_text()) == ("new\n", "mine")


def test_a_closed_standard_descriptor_is_not_reused(sandbox):
    def status(closing, *args):
        return sandbox.popen(["sh", "-c", f'exec "$@" {closing}', "sh", *sandbox.command("run", *args)]).wait(PATIENCE_S)

    assert status("<&-", "--allow", "coreutils", "--stdin", "cat") == 125
    assert status("2>&-", "python3", "-c", "import sys; print(1, file=sys.stderr)") == 0
