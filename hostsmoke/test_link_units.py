"""The installed link service: what it may do, whom it serves, and what happens when it or a supervisor is lost."""

import errno
import os
import pwd
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.held import Held
from harness.installed import instance_cgroups, systemctl
from harness.links import CHECK, NET_ADMIN, ask, capabilities, request, tables
from harness.namespaces import Namespace

SERVICE, SOCKET = "humanwork-sandbox-links.service", "humanwork-sandbox-links.socket"
ADDRESS = "/run/humanwork-sandbox/links.sock"
HOST = Namespace(os.getpid())


def service_pid():
    """Returns once the service answers."""
    with ask(ADDRESS, request(CHECK)) as reply:
        assert reply.error == "", reply.message
    return int(systemctl("show", "-P", "MainPID", SERVICE))


def has_rules(held):
    return any(held.link in table for table in tables(HOST))


def assert_nothing_left(sandbox):
    sandbox.assert_nothing_left()
    wait_until(lambda: not tables(HOST) and systemctl("show", "-P", "NFileDescriptorStore", SERVICE) == "0")


def attempt(sandbox):
    result = sandbox.run(["true"], network="proxy-only")
    return result["status"], result["reason"]


def test_it_has_one_capability_a_user_of_its_own_and_no_sight_of_callers_files(sandbox):
    pid = service_pid()
    assert set(capabilities(pid).values()) == {NET_ADMIN}
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert int(status["Uid"].split()[0]) not in (0, pwd.getpwnam("humanwork-sandbox").pw_uid)
    for folder in sandbox.root, sandbox.config_dir, sandbox.runtime_dir:
        assert list(folder.glob("*")) and not list(Path(f"/proc/{pid}/root{folder}").glob("*"))


def error_for(user, cgroup):
    """Asks for a link to /dev/null. So EBADF shows that the peer was accepted, and nothing is ever made."""
    if (child := os.fork()) == 0:
        try:
            (cgroup / "cgroup.procs").write_text("0")
            os.setuid(pwd.getpwnam(user).pw_uid)
            with open(os.devnull) as null, ask(ADDRESS, request(), [null.fileno()]) as reply:
                os._exit(getattr(errno, reply.error))
        except PermissionError:
            os._exit(0)
        finally:
            os._exit(255)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return errno.errorcode[code] if code else "cannot connect"


def test_it_serves_only_supervisors(sandbox):
    sandbox.assert_nothing_left()
    held = Held(sandbox).running()
    (unit,) = instance_cgroups()
    supervisors = Path("/sys/fs/cgroup" + Path(f"/proc/{held.supervisor_pid()}/cgroup").read_text().strip()[3:])

    other = Path("/sys/fs/cgroup/system.slice/other.service")
    for cgroup in other, other / unit.name:
        cgroup.mkdir()
        sandbox.undo.callback(cgroup.rmdir)
        assert error_for("humanwork-sandbox", cgroup) == "EACCES"
    assert error_for("nobody", supervisors) == "cannot connect"
    assert error_for("humanwork-sandbox", supervisors) == "EBADF"
    held.finish()


@pytest.mark.parametrize("mishap", ["killed", "restarted-with-the-registry"])
def test_its_successor_takes_the_links_over(sandbox, mishap):
    ends_in_order, is_killed = Held(sandbox).running(), Held(sandbox).running()
    sandbox.undo.enter_context(open(f"/proc/{is_killed.pid}/ns/net"))  # So it is not the kernel that removes the link.
    first = service_pid()

    if mishap == "killed":  # The supervisor hangs up while no process of the service can see that.
        os.kill(first, signal.SIGSTOP)
        os.kill(supervisor := is_killed.supervisor_pid(), signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{supervisor}").exists())
        assert has_rules(is_killed) and is_killed.link in HOST.links()
        os.kill(first, signal.SIGKILL)
    else:
        systemctl("reset-failed", "humanwork-sandbox-registry.service")
        systemctl("restart", "humanwork-sandbox-registry.service")
        wait_until(lambda: not Path(f"/proc/{first}").exists())
        os.kill(is_killed.supervisor_pid(), signal.SIGKILL)

    wait_until(lambda: is_killed.link not in HOST.links() and not has_rules(is_killed))
    assert service_pid() != first
    assert has_rules(ends_in_order) and ends_in_order.tunnel("origin.test:80")[0] == "403 host_not_allowed"
    assert ends_in_order.finish()["proxy"]["linkRemoved"]
    assert_nothing_left(sandbox)


@pytest.mark.parametrize("message", [1, 2], ids=["before-it-stores-the-link", "before-it-answers"])
def test_an_operation_gets_its_link_although_the_service_dies_while_making_it(sandbox, message):
    systemctl("restart", SERVICE)  # Its next message to the watchdog, which would be counted too, is then far off.
    first = service_pid()
    kill = ["-e", "trace=sendmsg", "-e", f"inject=sendmsg:error=EIO:signal=KILL:when={message}"]
    tracer = sandbox.popen(["strace", "-p", str(first), *kill], stderr=subprocess.PIPE, text=True)
    assert "attached" in tracer.stderr.readline()

    assert attempt(sandbox) == ("ok", None)
    assert "killed by SIGKILL" in tracer.stderr.read()
    assert_nothing_left(sandbox)


def test_without_it_links_keep_their_rules_and_doctor_says_why_no_more_are_made(sandbox):
    sandbox.undo.callback(systemctl, "start", SOCKET)
    assert "ok    proxy" in sandbox.ctl("doctor").stdout  # What passes now must not be remembered.
    held = Held(sandbox).running()

    systemctl("stop", SOCKET)
    assert systemctl("show", "-P", "ActiveState", SERVICE) == "inactive"
    assert has_rules(held) and held.tunnel("origin.test:80")[0] == "403 host_not_allowed"
    assert held.finish()["proxy"]["linkRemoved"]
    assert_nothing_left(sandbox)

    assert attempt(sandbox) == ("denied", "proxy_only_unavailable")
    assert sandbox.run(["true"])["status"] == "ok"
    doctor = sandbox.ctl("doctor")
    assert doctor.returncode == 1 and "FAIL  proxy" in doctor.stdout and "link service cannot be reached" in doctor.stdout
