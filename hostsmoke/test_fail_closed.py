"""With any part of the host taken away, nothing runs, and the result says which part."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.installed import systemctl

PROGRAM = ["perl", "-e", "print 'ran'"]


@pytest.fixture(autouse=True)
def the_host_recovers(sandbox):
    assert sandbox.run(PROGRAM)["stdout"] == "ran"  # Also fills the caches, which must not hide the loss.
    sandbox.assert_nothing_left()
    yield
    sandbox.undo.close()
    assert sandbox.run(PROGRAM)["stdout"] == "ran"
    sandbox.assert_nothing_left()


def assert_refused(sandbox, *words):
    result = sandbox.run(PROGRAM)
    assert (result["status"], result["reason"]) == ("error", "host_not_ready"), result["message"]
    assert (result["stdout"], result["exitCode"]) == ("", None)
    assert all(word in result["message"] for word in words), result["message"]


@pytest.mark.parametrize("controller", ["pids", "memory", "cpu", "io"])
def test_without_a_controller(sandbox, controller):
    disable = ["set-property", "--runtime", "humanwork-sandbox.slice"]
    sandbox.undo.callback(systemctl, *disable, "DisableControllers=")
    systemctl(*disable, f"DisableControllers={controller}")
    assert_refused(sandbox, controller, "controller")


def test_without_quota_enforcement(sandbox):
    sandbox.undo.callback(subprocess.run, ["xfs_quota", "-xc", "enable -p", sandbox.root], check=True)
    subprocess.run(["xfs_quota", "-xc", "disable -p", sandbox.root], check=True)
    assert_refused(sandbox, "quota")


def test_without_bwrap(sandbox):
    sandbox.override_file("/usr/bin/bwrap", None)
    assert_refused(sandbox, "bwrap")


def test_with_a_changed_bwrap_until_it_is_pinned(sandbox):
    sandbox.override_file("bwrap.sha256", (sandbox.config_dir / "bwrap.sha256").read_bytes())
    sandbox.override_file("/usr/bin/bwrap", Path("/usr/bin/bwrap").read_bytes() + b"\0", 0o755)
    assert_refused(sandbox, "sandboxctl setup --pin-bwrap")
    assert "sandboxctl setup --pin-bwrap" in sandbox.ctl("setup").stderr

    sandbox.ctl("setup", "--pin-bwrap", check=True)
    assert sandbox.run(PROGRAM)["stdout"] == "ran"


@pytest.mark.parametrize("name", ["policy/operation-manifest.json", "policy/seccomp/base-allowlist.json", "bin/sandbox-init"])
def test_without_an_installed_file(sandbox, name):
    sandbox.override_file(sandbox.programs.parent / name, None)
    assert_refused(sandbox, Path(name).name)


@pytest.mark.parametrize("killed", [True, False])
def test_a_supervisor_killed_at_the_gate_never_starts_the_program(sandbox, tmp_path, killed):
    request = sandbox.exec_request(PROGRAM)
    connection = sandbox.connect()
    shape = {key: request[key] for key in ("op", "network", "allowedExecutables")}
    connection.send({"control": "prepare", "acknowledge": True, **shape})
    assert connection.receive()["ready"]
    pids = {name: pid for pid, name in sandbox.processes().items()}

    trace = tmp_path / "trace"
    watch = ["strace", "-f", "-e", "trace=execve,execveat", "-o", trace]
    inside = [pid for pid, name in sandbox.processes().items() if name in ("sandbox-init", "capability-shell")]
    strace = sandbox.popen([*watch, *(f"-p{pid}" for pid in inside)], stderr=subprocess.PIPE)
    assert inside and all(b"attached" in strace.stderr.readline() for _ in inside)

    # With the registry stopped, the supervisor has the whole dispatch and cannot get to "go".
    registry = int(systemctl("show", "--value", "--property=MainPID", "humanwork-sandbox-registry.service"))
    with contextlib.ExitStack() as stopped:
        stopped.callback(os.kill, registry, signal.SIGCONT)
        os.kill(registry, signal.SIGSTOP)
        connection.send(request)
        wait_until(connection.all_was_read)
        if killed:
            os.kill(pids["humanwork-sandbox-supervisor"], signal.SIGKILL)

    reply = connection.receive()
    strace.wait()
    assert (reply is None, "/sandbox/bin/perl" not in trace.read_text()) == (killed, killed)
