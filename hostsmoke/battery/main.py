"""The command line of the battery, and its table."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from battery.catalog import PROBES_BY_NETWORK
from battery.fixtures import enter_own_network
from battery.paths import SANDBOXCTL
from battery.runner import CONFIG_DIR, BatteryError, Dispatch, Json, run
from battery.steps import as_steps


def through(program: str | Path, *options: str, session: bool) -> Dispatch:
    def sandboxctl(command: str, *arguments: str, text: str = "") -> Json:
        done = subprocess.run([program, command, *options, *arguments], input=text, capture_output=True, text=True)
        if not done.stdout:
            raise BatteryError(done.stderr.strip())
        result: Json = json.loads(done.stdout)
        return result

    def dispatch(request: Json) -> Json:
        return sandboxctl("dispatch", "-", text=json.dumps(request))

    return as_steps(sandboxctl, dispatch) if session else dispatch


def run_on_development_backend(network: str, session: bool) -> Json:
    own_network = enter_own_network()
    if network == "proxy-only":
        if not own_network:
            raise BatteryError("proxy-only makes links, so with --dev it needs root, for a network namespace of its own")
        os.environ["HUMANWORK_SANDBOX_PROXY_ENDPOINT"] = ":3128"
    with tempfile.TemporaryDirectory(prefix="sandbox-") as home:
        os.environ["HUMANWORK_SANDBOX_ROOT"] = f"{home}/state"
        os.environ["HUMANWORK_SANDBOX_RUNTIME_DIR"] = f"{home}/state/run"
        os.environ["HUMANWORK_SANDBOX_CONFIG_DIR"] = f"{home}/etc"
        return run(through(SANDBOXCTL, "--dev", session=session), Path(home, "etc"), own_network, network)


def print_table(report: Json) -> None:
    probes = report["probes"]
    print(f"{'PROBE':22}{'LAYER':10}{'VERDICT':9}OBSERVED")
    for probe in probes:
        wanted = "" if probe["verdict"] in ("held", "skipped") else f" (expected {probe['expected']})"
        print(f"{probe['name']:22}{probe['layer']:10}{probe['verdict']:9}{probe['observed']}{wanted}")
    held = sum(probe["verdict"] == "held" for probe in probes)
    form = "as steps, " if report.get("session") else ""
    print(
        f"\n{held} held, {len(probes) - held - report['skipped']} failed, {report['skipped']} skipped "
        f"({form}network {report['network']}, {report['sandboxBackend']}, Linux {report['kernel']}, {report['architecture']})"
    )


def main(description: str) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--dev", action="store_true", help="test the development backend")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the report to FILE")
    parser.add_argument("--network", choices=PROBES_BY_NETWORK, default="off", help="the sandboxes'; default: off")
    parser.add_argument("--session", action="store_true", help="run the probes as steps of sessions")
    options = parser.parse_args()
    if not options.dev and os.geteuid() != 0:
        parser.error(f"run it as root, since it adds a runtime to {CONFIG_DIR} for the while, or use --dev")
    if not options.dev and not shutil.which("sandboxctl"):
        parser.error("the sandbox is not installed on this host; --dev tests the development backend")

    for ending in (signal.SIGTERM, signal.SIGHUP):  # So that the fixtures are removed.
        signal.signal(ending, signal.default_int_handler)
    try:
        if options.dev:
            report = run_on_development_backend(options.network, options.session)
        else:
            report = run(through("sandboxctl", session=options.session), network=options.network)
        if options.session:
            report["session"] = True
        print_table(report)
        if options.json:
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    except (BatteryError, OSError, subprocess.CalledProcessError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if report["holds"] else 1
