"""What proxy-only owes to the installed units: the proxy's cgroup, the drop-in's capability and the udev rule."""

import subprocess
from pathlib import Path

import pytest

from harness.held import Held
from harness.installed import systemctl
from harness.internet import internet  # noqa: F401

DROP_IN = "/etc/systemd/system/humanwork-sandbox-supervisor@.service.d/proxy-only.conf"


def test_the_proxy_has_a_limited_cgroup_that_goes_with_the_operation(internet):
    held = Held(internet.sandbox).running()
    cgroup = Path("/sys/fs/cgroup" + Path(f"/proc/{held.proxy_pid()}/cgroup").read_text().strip().removeprefix("0::"))

    limits = [(cgroup / name).read_text().strip() for name in ("pids.max", "memory.max", "cpu.max")]
    assert limits == ["1", str(256 << 20), "100000 100000"]
    assert held.finish()["proxy"]["linkRemoved"]
    assert not cgroup.exists() and held.link not in internet.host.links()


def test_without_the_drop_in_only_network_off_runs(sandbox):
    sandbox.undo.callback(systemctl, "daemon-reload")
    sandbox.override_file(DROP_IN, "[Service]\nEnvironment=HUMANWORK_SANDBOX_PROXY_ENDPOINT=:3128\n")
    systemctl("daemon-reload")

    result = sandbox.run(["true"], network="proxy-only")
    assert (result["status"], result["reason"], result["effectiveNetwork"]) == ("denied", "proxy_only_unavailable", None)
    assert "CAP_NET_ADMIN" in result["message"]
    assert sandbox.run(["true"])["status"] == "ok"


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
