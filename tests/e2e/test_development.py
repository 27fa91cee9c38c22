"""What the development backend promises in place of production's limits."""

import os
import shutil
import subprocess

import pytest

from harness import CHECKOUT


def test_it_names_its_weaker_mechanisms_and_claims_no_others(shared_sandbox):
    result = shared_sandbox.run(["true"])
    if result["cleanup"]["cgroupRemoved"]:
        pytest.skip("this test runs in a delegated cgroup")
    assert result["sandboxBackend"] == "linux-bwrap-dev"
    assert [result["enforcement"][name] for name in ("pidsMax", "memoryMaxBytes", "cpuMax", "workspaceMaxBytes")] == [
        "RLIMIT_NPROC", "watchdog", None, "sized tmpfs",
    ]  # fmt: skip
    assert (result["limits"]["cpuMax"], result["limits"]["ioMax"], result["cleanup"]["quotaReleased"]) == (None, None, None)


def test_the_task_limit_makes_fork_fail(shared_sandbox):
    code = """
import os, time
try:
    for forks in range(1000):
        if os.fork() == 0: time.sleep(600)
except BlockingIOError:
    print(forks); time.sleep(2)"""
    result = shared_sandbox.python(code)
    assert (result["status"], result["limitsHit"]) == ("ok", ["pidsMax"])
    assert 60 <= int(result["stdout"]) <= 62
    shared_sandbox.assert_nothing_left()


def test_pages_that_forks_share_count_once(sandbox):
    with sandbox.manifest() as manifest:
        manifest["limits"]["memoryMaxBytes"] = 128 << 20
    code = """
import os, time
held = b"x" * (48 << 20)
for _ in range(5):
    if os.fork() == 0: time.sleep(600)
time.sleep(0.5)"""
    assert sandbox.python(code)["status"] == "ok"


@pytest.mark.parametrize(
    "path, limit",
    [
        ("/workspace/output/f", "workspaceOutputMaxBytes"),
        ("/workspace/logs/f", "workspaceLogsMaxBytes"),
        ("/tmp/f", "workspaceMaxBytes"),
    ],
)
def test_a_full_area_ends_a_program_that_ignores_it(sandbox, path, limit):
    with sandbox.manifest() as manifest:
        manifest["workspace"] = {"maxBytes": 12 << 20, "outputMaxBytes": 4 << 20, "logsMaxBytes": 4 << 20}
    code = f"import time\ntry: open('{path}', 'wb').write(bytes(5 << 20))\nexcept OSError: time.sleep(600)"
    result = sandbox.python(code)
    assert (result["reason"], result["limitsHit"]) == ("workspace_quota_exceeded", [limit])


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_can_use_a_build_that_only_root_can_read(sandbox, tmp_path):
    shutil.copytree(sandbox.programs, tmp_path / "bin")
    shutil.copytree(CHECKOUT / "policy", tmp_path / "policy")
    subprocess.run(["chmod", "-R", "go=", tmp_path], check=True)

    code = "import os; open('f', 'w').close(); print(os.stat('/usr/lib/python3').st_uid, os.stat('f').st_uid)"
    process = sandbox.popen([tmp_path / "bin/sandboxctl", "run", "--dev", "python3", "-c", code], stdout=subprocess.PIPE)
    assert process.communicate()[0] == b"65534 1000\n"  # Root's files belong to no user of the sandbox.


def test_runs_expire_without_a_reclaim_unit(sandbox):
    sandbox.put("file", "old", runId="old")
    sandbox.put("file", "new", runId="new")
    runs = sandbox.root / "runs" / sandbox.org_id
    for path in (runs / "old", sandbox.root / "cache/last-expiry"):
        os.utime(path, (0, 0))
    sandbox.ctl("run", "true", check=True)
    assert [path.name for path in runs.iterdir()] == ["new"]
