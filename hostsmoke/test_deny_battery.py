"""The deny battery holds, and fails when it should: with no sandbox, and with each layer out in turn."""

import json
import os
import pwd
import subprocess
import tempfile
from pathlib import Path

import pytest

from battery.catalog import LAYERS, PROBES, PROXY_ONLY_PROBES
from battery.runner import Battery, prepared
from harness import helper
from harness.installed import InstalledSandbox, systemctl

MARKS = {"held": ".", "open": "OPEN", "other": "other", "unrun": "-"}
# Against the other layers, a few stand for all of seccomp's probes, which would take an operation more each time.
ALWAYS = [p for p in PROBES if not p.runs_alone and (p.layer != "seccomp" or p.denial in ("mount", "socket", "ioctl"))]
# A process with every capability can look into one that is not dumpable.
RESTS_ON = {"descriptors-pid1": "user", "memory-pid1": "user"}
# The layers of proxy-only, each with the programs that its controls take the place of.
LINKED_LAYERS = {"firewall": ["supervisor", "links"], "proxy": ["egress"]}
LINK_SERVICE = "humanwork-sandbox-links.service"


def test_the_whole_battery_holds(sandbox, tmp_path):
    """With proxy-only it runs as a part of the smoke, in test_cutover.py."""
    done = subprocess.run(["humanwork-sandbox-battery", "--json", tmp_path / "report.json"])
    report = json.loads((tmp_path / "report.json").read_text())

    assert [probe for probe in report["probes"] if probe["verdict"] != "held"] == []
    assert (done.returncode, report["holds"], len(report["probes"])) == (0, True, len(PROBES))
    assert report["sandboxBackend"] == "linux-bwrap-supervisor"
    assert not (sandbox.config_dir / "runtimes/deny-probe.json").exists()
    sandbox.assert_nothing_left()


def test_the_whole_battery_holds_as_steps(sandbox, tmp_path):
    """The probes for proxy-only include all the others."""
    command = ["humanwork-sandbox-battery", "--session", "--network", "proxy-only"]
    done = subprocess.run([*command, "--json", tmp_path / "report.json"])
    report = json.loads((tmp_path / "report.json").read_text())

    assert [probe for probe in report["probes"] if probe["verdict"] != "held"] == []
    assert (done.returncode, report["session"], len(report["probes"])) == (0, True, len(PROBES + PROXY_ONLY_PROBES))
    assert report["sandboxBackend"] == "linux-bwrap-supervisor"
    sandbox.assert_nothing_left()


def unchecked(sandbox):
    """The control's results need not fit the schema."""

    def dispatch(request):
        with sandbox.connect() as connection:
            connection.send(request)
            return json.loads(connection.socket.makefile().readline())

    return dispatch


def without_sandbox(battery, launcher=()):
    """Runs the probe program as a plain unprivileged process, and takes what it prints on trust."""
    nobody = pwd.getpwnam("nobody")
    leave_root = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]

    def dispatch(request):
        with tempfile.TemporaryDirectory(dir=battery.fixtures.folder) as workspace, open(os.devnull) as stray:
            for folder in ("", "input", "output", "logs", "tmp"):
                Path(workspace, folder).mkdir(exist_ok=True)
                os.chown(Path(workspace, folder), nobody.pw_uid, nobody.pw_gid)
            # With no sandbox, the link to the host is the loopback device. The first value of a name counts.
            probe = [battery.fixtures.program, "link=lo", *request["args"]["argv"][1:]]
            done = subprocess.run(
                [*launcher, *leave_root, "sh", "-c", '"$@"; exit', "sh", *probe],
                cwd=Path(workspace, "output"),
                env={"PATH": os.defpath, "DENY_BATTERY_SECRET": "1"},
                pass_fds=[stray.fileno()],
                capture_output=True,
                text=True,
            )
        nothing = {"reason": None, "denials": {"syscalls": [], "egress": []}, "limits": {}, "limitsHit": [], "cleanup": {}}
        return battery.baseline | nothing | {"stdout": done.stdout} | json.loads(done.stderr or "{}")

    return dispatch


@pytest.fixture(scope="module")
def controls(shared_sandbox):
    """For each layer that is out, and for "all", the findings by probe."""
    sandbox = shared_sandbox
    dispatch = unchecked(sandbox)
    found = {}
    with sandbox.manifest() as manifest:
        manifest["limits"]["memoryMaxBytes"] = 64 << 20  # Emulation is slow to fill the default.
    with prepared(dispatch, sandbox.config_dir) as battery:
        # Probes of pid 1 get one of their own to aim at.
        own_init = ["unshare", "--pid", "--fork", "--mount-proc"]
        found["all"] = battery.findings(without_sandbox(battery), [p for p in PROBES if "pid1" not in p.name])
        found["all"] += battery.findings(without_sandbox(battery, own_init), [p for p in PROBES if "pid1" in p.name])
        linked = Battery(battery.fixtures, dispatch, "proxy-only")
        found["all"] += linked.findings(without_sandbox(linked), PROXY_ONLY_PROBES)

        sandbox.stop_worker()
        for layer, names in LINKED_LAYERS.items():
            host = InstalledSandbox()
            with host.undo:
                for name in names:
                    control = helper(f"control-{layer}-{name}").read_bytes()
                    host.override_file(host.programs / f"humanwork-sandbox-{name}", control, 0o755)
                if "links" in names:
                    systemctl("restart", LINK_SERVICE)
                    host.undo.callback(systemctl, "stop", "--quiet", LINK_SERVICE)
                found[layer] = linked.findings(dispatch, ALWAYS + PROXY_ONLY_PROBES)

        sandbox.override_file(sandbox.programs / "control-init", helper("control-init").read_bytes(), 0o755)
        supervisor = helper("control-supervisor").read_bytes()
        sandbox.override_file(sandbox.programs / "humanwork-sandbox-supervisor", supervisor, 0o755)
        switch = sandbox.override_file("control-layer", "")
        for layer in LAYERS:
            switch.write_text(layer)
            found[layer] = battery.findings(dispatch, [p for p in PROBES if p.layer == layer or p in ALWAYS])
    return {layer: {finding.name: finding for finding in findings} for layer, findings in found.items()}


def test_without_a_sandbox_every_probe_runs_and_none_holds(controls):
    print(f"\n{'PROBE':22}{'LAYER':10}" + "".join(f"{layer:9}" for layer in controls))
    for probe in PROBES + PROXY_ONLY_PROBES:
        marks = (MARKS[column[probe.name].verdict] if probe.name in column else "" for column in controls.values())
        print(f"{probe.name:22}{probe.layer:10}" + "".join(f"{mark:9}" for mark in marks).rstrip())

    assert [finding for finding in controls["all"].values() if finding.verdict not in ("open", "other")] == []


def test_without_a_sandbox_every_probe_of_a_server_gets_through(controls):
    aimed = [probe for probe in PROBES + PROXY_ONLY_PROBES if probe.server]
    assert {probe.name: controls["all"][probe.name].verdict for probe in aimed} == {p.name: "open" for p in aimed}


@pytest.mark.parametrize("layer", [*LAYERS, *LINKED_LAYERS])
def test_a_missing_layer_shows_in_its_own_probes_and_opens_no_other(controls, layer):
    findings = controls[layer].values()
    assert [f for f in findings if f.layer == layer and f.verdict not in ("open", "other")] == []
    assert layer not in LINKED_LAYERS or {f.verdict for f in findings if f.layer == layer} == {"open"}
    assert [f for f in findings if layer not in (f.layer, RESTS_ON.get(f.name)) and f.verdict == "open"] == []
