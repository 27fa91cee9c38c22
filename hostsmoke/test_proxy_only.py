"""What proxy-only owes to the installed units: the proxy's cgroup, a supervisor without capabilities, and the udev rule."""

import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.held import Held
from harness.installed import systemctl
from harness.links import NET_ADMIN, capabilities

DROP_IN = "/etc/systemd/system/humanwork-sandbox-supervisor@.service.d/proxy-only.conf"


def test_the_proxy_has_a_limited_cgroup_that_goes_with_the_operation(internet):
    held = Held(internet.sandbox).running()
    cgroup = Path("/sys/fs/cgroup" + Path(f"/proc/{held.proxy_pid()}/cgroup").read_text().strip().removeprefix("0::"))

    limits = [(cgroup / name).read_text().strip() for name in ("pids.max", "memory.max", "cpu.max")]
    assert limits == ["1", str(256 << 20), "100000 100000"]
    assert held.finish()["proxy"]["linkRemoved"]
    assert not cgroup.exists() and held.link not in internet.host.links()


def the_supervisor(sandbox):
    def find():
        return [pid for pid, name in sandbox.processes().items() if name == "humanwork-sandbox-supervisor"]

    (pid,) = wait_until(find, "a supervisor to start")
    return pid


@pytest.mark.parametrize("guess", [None, "off", "proxy-only"], ids=["cold", "standby-off", "standby-proxy-only"])
def test_a_supervisor_has_no_capability_from_its_start(sandbox, guess):
    """A process cannot add to its bounding set, and one with no capability cannot take from it. So the empty bounding
    set shows that the supervisor never had one, not even before we looked."""
    sandbox.assert_nothing_left()
    connection = sandbox.connect()
    if guess:
        shape = {"op": "exec_argv", "network": guess, "allowedExecutables": ["/sandbox/bin/true"]}
        connection.send({"control": "prepare", "acknowledge": True, **shape})
        assert connection.receive()["ready"]
    assert capabilities(the_supervisor(sandbox)) == {}

    connection.send(sandbox.exec_request(["true"], network="proxy-only"))
    result = connection.result()
    assert (result["status"], result["effectiveNetwork"]) == ("ok", "proxy-only"), result["message"]


def test_under_a_copy_of_the_releases_drop_in_a_supervisor_gives_the_capability_up_before_its_request(sandbox):
    sandbox.assert_nothing_left()
    sandbox.undo.callback(systemctl, "daemon-reload")
    sandbox.override_file(DROP_IN, "[Service]\nAmbientCapabilities=CAP_NET_ADMIN\nCapabilityBoundingSet=CAP_NET_ADMIN\n")
    systemctl("daemon-reload")

    sandbox.connect()
    supervisor = the_supervisor(sandbox)
    wait_until(lambda: capabilities(supervisor) == {"CapBnd": NET_ADMIN})


@pytest.mark.parametrize("has_rule", [True, False])
def test_the_hosts_sysctl_files_do_not_turn_forwarding_on_for_a_link(sandbox, has_rule):
    sandbox.undo.callback(subprocess.check_call, ["udevadm", "control", "--reload"])
    sandbox.override_file("/etc/sysctl.d/forward.conf", "net.ipv4.conf.*.forwarding = 1\n")
    if not has_rule:
        sandbox.override_file("/etc/udev/rules.d/10-humanwork-sandbox.rules", "# Takes the place of ours.\n")
    subprocess.check_call(["udevadm", "control", "--reload"])

    held = Held(sandbox).running()
    subprocess.check_call(["udevadm", "settle"])
    assert Path(f"/proc/sys/net/ipv4/conf/{held.link}/forwarding").read_text() == ("0\n" if has_rule else "1\n")
    held.finish()
