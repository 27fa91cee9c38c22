"""The registry and the reclaim unit as installed, with stand-ins for the supervisors."""

import json
import os
import pwd
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import helper
from harness.installed import systemctl
from harness.sandbox import Sandbox
from harness.waiting import wait_until
from registry import INTERFACE, MESSAGE_ID, OBJECT, SERVICE, Registry, journal_entries

ADMIN = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--groups=humanwork-sandbox-admin"]
STRANGER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
SERVICE_USER = ["setpriv", "--reuid=humanwork-sandbox", "--regid=humanwork-sandbox", "--clear-groups"]
PRIVATE = "--address=unix:path=/run/humanwork-sandbox/registry.sock"


def run(*argv: str | Path, input: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, input=input, capture_output=True, text=True)


def new_id() -> str:
    return f"op_{uuid.uuid4().hex[:12]}"


@pytest.fixture
def registry(sandbox: Sandbox) -> Registry:
    sandbox.assert_nothing_left()
    return Registry(sandbox)


def test_introspection_names_the_whole_interface_and_no_private_one(registry: Registry) -> None:
    xml = run("busctl", "introspect", "--xml-interface", *OBJECT).stdout
    for name in ("Cancel", "Inspect", "ListOperations", "ListLeases", "OperationStarted", "OperationFinished", "SlotsFree"):
        assert f'name="{name}"' in xml
    assert re.findall(r'<interface name="(org.humanwork[^"]*)', xml) == [INTERFACE]


def test_who_may_call(registry: Registry) -> None:
    call = ["call", *OBJECT, INTERFACE, "ListOperations"]
    for user in (SERVICE_USER, ADMIN):
        assert run(*user, "busctl", *call).returncode == 0
    assert run(*ADMIN, "sandboxctl", "list").returncode == 0

    assert "Access denied" in run(*STRANGER, "busctl", *call).stderr
    assert "Access denied" in run(*STRANGER, "busctl", "get-property", *OBJECT, INTERFACE, "SlotsFree").stderr
    assert "only root and the group humanwork-sandbox-admin" in run(*STRANGER, "sandboxctl", "cancel", "x").stderr


def test_only_a_supervisor_can_have_a_record_signed(registry: Registry) -> None:
    finish = ["busctl", PRIVATE, "call", *OBJECT, "org.humanwork.Sandbox1.Supervisor", "Finish", "ssb", "1" * 32, "{}", "1"]
    for user in (SERVICE_USER, ADMIN):
        assert "Access denied" in run(*user, *finish).stderr
    orphans = ["busctl", PRIVATE, "call", *OBJECT, "org.humanwork.Sandbox1.Reclaim", "ListOrphans"]
    assert "Access denied" in run(*ADMIN, *orphans).stderr
    assert "Permission denied" in run(*SERVICE_USER, "cat", "/var/lib/humanwork-sandbox-registry/receipt.key").stderr


@pytest.mark.parametrize(
    "path, allowed",
    [
        ("test.slice/humanwork-sandbox-supervisor@1.service", True),
        ("test.slice/humanwork-sandbox-supervisor@1.service/supervisor", True),
        ("test.service/humanwork-sandbox-supervisor@1.service", False),
        ("test.service/inner.slice/humanwork-sandbox-supervisor@1.service", False),
        ("test.slice/humanwork-sandbox-supervisor@1.scope", False),
        ("test.slice/humanwork-sandbox-supervisor@.service", False),
    ],
)
def test_a_supervisor_is_known_by_its_unit_and_not_by_a_name_in_its_path(sandbox: Sandbox, path: str, allowed: bool) -> None:
    cgroup = Path("/sys/fs/cgroup")
    for name in path.split("/"):
        (cgroup := cgroup / name).mkdir()
        sandbox.undo.callback(cgroup.rmdir)
    release = ["busctl", PRIVATE, "call", *OBJECT, "org.humanwork.Sandbox1.Supervisor", "Release", "sb", uuid.uuid4().hex, "1"]
    done = run("sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh", *SERVICE_USER, *release)
    assert (done.returncode == 0, "Access denied" in done.stderr) == (allowed, not allowed), done.stderr


def test_signals_announce_the_start_and_the_end(sandbox: Sandbox, registry: Registry) -> None:
    match = f"--match=type='signal',interface='{INTERFACE}'"
    monitor = sandbox.popen(["busctl", "monitor", "--json=short", match], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert monitor.stdout and monitor.stderr and b"Monitoring" in monitor.stderr.readline()

    op_id = new_id()
    registry.supervisor(f"register {op_id}", f"finish {op_id} timeout")
    seen = [json.loads(monitor.stdout.readline()) for _ in range(2)]
    assert [(signal["member"], signal["payload"]["data"]) for signal in seen] == [
        ("OperationStarted", [op_id, "org_test", "run_test", "exec_argv"]),
        ("OperationFinished", [op_id, "timeout", "timeout"]),
    ]


def test_the_journal_has_the_record_and_log_trusts_only_our_users(sandbox: Sandbox, registry: Registry) -> None:
    op_id = new_id()
    follower = sandbox.spawn("log", "--follow", "--json", "--id", op_id)
    forged = f'MESSAGE_ID={MESSAGE_ID}\nMESSAGE=x\nSANDBOX_OP_ID={op_id}\nSANDBOX_EVIDENCE={{"id":"{op_id}"}}\n'
    assert run(*STRANGER, "logger", "--journald", input=forged).returncode == 0
    receipt = json.loads(registry.supervisor(f"register {op_id}")(f"finish {op_id}"))

    assert follower.stdout and json.loads(follower.stdout.readline())["receipt"] == receipt
    _, entry = journal_entries(f"SANDBOX_OP_ID={op_id}")
    assert (entry["SANDBOX_STATUS"], entry["SANDBOX_EVENT"]) == ("ok", "sandbox_capability.succeeded")
    assert (entry["SANDBOX_ORG_ID"], entry["SANDBOX_RUN_ID"]) == ("org_test", "run_test")
    assert json.loads(entry["SANDBOX_EVIDENCE"]) == receipt["record"]
    assert "closing record" in run("journalctl", "--dump-catalog", MESSAGE_ID).stdout
    assert "cannot read the system journal" in run(*STRANGER, "sandboxctl", "log").stderr


def litter(folder: Path) -> None:
    user = pwd.getpwnam("humanwork-sandbox")
    (folder / "locked").mkdir()
    (folder / "locked/file").write_bytes(bytes(1 << 20))
    for path in (folder / "locked", folder / "locked/file"):
        os.chown(path, user.pw_uid, user.pw_gid)
    (folder / "locked").chmod(0)


def test_a_slot_stays_out_of_use_until_its_units_processes_are_gone(sandbox: Sandbox, registry: Registry) -> None:
    cgroup = Path("/sys/fs/cgroup/humanwork-sandbox-supervisor@lingering.service")
    cgroup.mkdir()
    sandbox.undo.callback(cgroup.rmdir)
    script = f'echo $$ > {cgroup}/cgroup.procs; echo slot | {helper("scripted-supervisor")}; exec cat'
    lingering = sandbox.popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert lingering.stdout and lingering.stdin and lingering.stdout.readline() == "ok 0\n"

    def reclaim_pauses() -> bool:
        pid = systemctl("show", "--value", "-pMainPID", "humanwork-sandbox-reclaim.service")
        return "nanosleep" in run("cat", f"/proc/{pid}/wchan").stdout

    wait_until(reclaim_pauses)
    litter(sandbox.root / "slots/0/output")
    assert registry.leases() == [("slot", "0", "reclaiming", "")]
    other = registry.supervisor()
    assert other("slot") == "1"
    other("release")
    lingering.stdin.close()
    sandbox.assert_nothing_left()


def test_without_its_state_the_registry_leases_only_slots_seen_empty(sandbox: Sandbox, registry: Registry) -> None:
    systemctl("stop", "--quiet", SERVICE)
    shutil.rmtree(sandbox.runtime_dir / "registry")
    litter(sandbox.root / "slots/0/scratch")

    op_id = new_id()
    supervisor = registry.supervisor(f"register {op_id}")
    assert not list(sandbox.root.glob(f"slots/{supervisor('slot')}/*/*"))
    supervisor(f"finish {op_id}")
    sandbox.assert_nothing_left()


def test_the_registry_is_confined() -> None:
    done = run("systemd-analyze", "security", "--threshold=20", SERVICE)
    assert done.returncode == 0, done.stdout
