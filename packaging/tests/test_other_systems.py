"""The package on the systems that tests/run does not use: Debian 13 with its state on ext4, and aarch64."""

import contextlib
import json
import shutil
import subprocess

import pytest

from guest import image
from guest.machine import Flavour, Machine, exclusive
from harness import CHECKOUT, check_result, wait_until

SOCKET = "humanwork-sandbox-supervisor.socket"
STATE = "/var/lib/humanwork-sandbox"
DISK = "/dev/disk/by-id/virtio-state"

on_each_network = pytest.mark.parametrize("network", ["off", "proxy-only"])


@contextlib.contextmanager
def guest(system, architecture, share):
    """A clean guest that has the package in /share."""
    deb = subprocess.check_output([CHECKOUT / "packaging/build-debian13-deb", architecture], text=True).strip()
    shutil.copy(deb, share / "package.deb")
    image.ensure(image.SYSTEMS[system])
    with exclusive(), Machine(Flavour(clean=True, system=system), share).session() as machine:
        machine.run("systemctl", "is-system-running", "--wait", check=False)
        yield machine
        print(machine.run("journalctl", "--priority=warning", "--lines=40").stdout)


def set_up(host, mkfs):
    host.run("sh", "-ec", f"{mkfs} {DISK} && mount --mkdir -o prjquota {DISK} {STATE}")
    print(host.run("sandboxctl", "setup", "--proxy-only").stdout)
    assert run(host, "python3", "-c", "print(6*7)")["stdout"] == "42\n"
    host.run("curl", "--fail", "--silent", "http://127.0.0.1:8080/ready")


def run(host, *argv):
    result = check_result(json.loads(host.run("sandboxctl", "run", "--json", "--timeout=300000", "--", *argv).stdout))
    assert (result["status"], result["sandboxBackend"]) == ("ok", "linux-bwrap-supervisor")
    return result


def battery(host, network):
    """Returns the report of a battery that held, and the names of the probes that it skipped."""
    print(host.run("humanwork-sandbox-battery", f"--network={network}", "--json=/tmp/battery.json").stdout)
    report = json.loads(host.run("cat", "/tmp/battery.json").stdout)
    assert (report["holds"], report["sandboxBackend"]) == (True, "linux-bwrap-supervisor")
    return report, [probe["name"] for probe in report["probes"] if probe["verdict"] == "skipped"]


def socket_counter(host, name):
    return int(host.run("systemctl", "show", "--value", f"--property={name}", SOCKET).stdout)


@contextlib.contextmanager
def poll_limit_by_the_hour(host, *sed):
    """An emulated guest cannot accept 150 connections in 2 s, so this counts an hour's against the limit instead."""
    copy = f"/run/systemd/system/{SOCKET}"
    restart = f"systemctl stop humanwork-sandbox-worker.service && systemctl daemon-reload && systemctl restart {SOCKET}"
    host.run("cp", f"/usr/lib/systemd/system/{SOCKET}", copy)
    host.run("sed", "--in-place", r"--expression=/^\[Socket\]/a PollLimitIntervalSec=1h", *sed, copy)
    host.run("sh", "-c", restart)
    try:
        yield
    finally:
        host.run("sh", "-c", f"rm {copy} && {restart}")


class TestDebian13:
    """One clean guest, and these steps in order."""

    @pytest.fixture(scope="class")
    def host(self, tmp_path_factory):
        share = tmp_path_factory.mktemp("share")
        sources = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT)
        subprocess.run(["tar", "-cf", share / "source.tar", "--null", "-T-"], input=sources, cwd=CHECKOUT, check=True)
        with guest("debian13", "amd64", share) as machine:
            assert machine.run("cat", "/etc/debian_version").stdout.startswith("13.")
            yield machine

    def test_the_readmes_first_command(self, host):
        output = host.run("sh", "-c", "cd /srv && tar -xf /share/source.tar && packaging/quickstart").stdout
        assert '"stdout": "42\\n"' in output and "NO_GO" in output.splitlines()[-1]

    def test_the_package_gives_a_serving_host(self, host):
        host.run("apt-get", "install", "-y", "/share/package.deb")
        set_up(host, "mkfs.ext4 -q -O quota,project")
        assert host.run("findmnt", "--noheadings", "--output=FSTYPE", STATE).stdout == "ext4\n"

    def test_systemd_accepts_the_units(self, host):
        assert host.run("sh", "-c", "systemd-analyze verify --man=no /usr/lib/systemd/system/humanwork-* 2>&1").stdout == ""

    def test_node_starts_with_no_denial(self, host):
        result = run(host, "node", "-e", "fs.promises.writeFile('a', '').then(() => console.log(6*7))")
        assert (result["stdout"], result["denials"]["syscalls"]) == ("42\n", [])

    def test_a_sandbox_is_made_under_the_apparmor_profile(self, host):
        assert run(host, "cat", "/proc/self/attr/current")["stdout"] == "humanwork-sandbox (unconfined)\n"

    @on_each_network
    def test_the_battery_holds(self, host, network):
        assert battery(host, network)[1] == []

    def test_without_our_setting_systemd_stops_accepting(self, host):
        connect = (
            "import socket\nfor _ in range(160): socket.socket(socket.AF_UNIX).connect('/run/humanwork-sandbox/supervisor.sock')"
        )
        with poll_limit_by_the_hour(host, "--expression=/^PollLimitBurst=/d"):
            before = socket_counter(host, "NAccepted")
            host.run("python3", "-c", connect)
            wait_until(lambda: socket_counter(host, "NAccepted") >= before + 150, timeout=900)
            wait_until(lambda: socket_counter(host, "NConnections") == 0, timeout=900)
            assert socket_counter(host, "NAccepted") == before + 150

    def test_a_burst_of_1000_connections_gets_1000_answers(self, host):
        with poll_limit_by_the_hour(host):
            outcomes = json.loads(host.run("packaging/tests/burst", "1000").stdout)
            print(outcomes)
            assert set(outcomes) <= {"ok", "capacity_exhausted"} and outcomes["ok"] > 0
            assert run(host, "true")["exitCode"] == 0
        assert host.run("systemctl", "list-units", "--failed", "--no-legend", "humanwork-*").stdout == ""

    def test_purging_unloads_the_apparmor_profile(self, host):
        loaded = "/sys/kernel/security/apparmor/profiles"
        assert "humanwork-sandbox" in host.run("cat", loaded).stdout
        host.run("dpkg", "--purge", "humanwork-sandbox")
        assert "humanwork" not in host.run("cat", loaded).stdout + host.run("ls", "/etc/apparmor.d").stdout


class TestAarch64:
    """One clean guest, and these steps in order."""

    @pytest.fixture(scope="class")
    def host(self, tmp_path_factory):
        with guest("arm64", "arm64", tmp_path_factory.mktemp("share")) as machine:
            yield machine

    def test_the_package_gives_a_serving_host(self, host):
        host.run("dpkg", "--install", "--force-depends", "/share/package.deb")  # See hostsmoke/guest/extract-image.
        set_up(host, "mkfs.xfs -q")

    @on_each_network
    def test_the_battery_holds(self, host, network):
        report, skipped = battery(host, network)
        assert (report["architecture"], skipped) == ("aarch64", [])
