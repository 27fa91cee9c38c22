"""The order of the checks, and the verdict."""

import argparse
import functools
import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import battery
from battery.catalog import PROBES_BY_NETWORK
from battery.paths import SANDBOXCTL
from battery.runner import BatteryError
from smoke import artifact, ledger, operations
from smoke.worker import Failure, Json, Worker, require

PRODUCTION_BACKEND = "linux-bwrap-supervisor"


class Smoke:
    def __init__(self, worker: Worker, sandboxctl: str, batteries: dict[str, Json], on_the_host: bool) -> None:
        self.worker = worker
        self.sandboxctl = sandboxctl
        self.batteries = batteries  # The battery's report for each network.
        self.is_root_on_the_host = on_the_host and os.geteuid() == 0
        self.host: Json = {}
        self.checks: list[Json] = []

    def check(self, name: str, attempt: Callable[[], str]) -> bool:
        try:
            status, detail = "GO", attempt()
        except (Failure, BatteryError, OSError, http.client.HTTPException, subprocess.SubprocessError) as error:
            status, detail = "NO_GO", str(error)
        except (LookupError, TypeError, ValueError) as error:
            status, detail = "NO_GO", f"an answer was not of the protocol's form: {error!r}"
        self.checks.append({"name": name, "status": status, "detail": detail})
        print(f"{status:6}{name:25}{artifact.printable(detail)}", flush=True)
        return status == "GO"

    def ask_host(self) -> Json:
        status, health = self.worker.call("GET", "/health")
        require("checks" in health, f"/health answered {status} without its checks; is SANDBOX_WORKER_TOKEN right?")
        primitives: Json = health["checks"]["hostPrimitives"]
        return primitives

    def host_primitives(self) -> str:
        """Leaves the approvals alone: they come after the smoke."""
        self.host = self.ask_host()
        failed = [check["name"] for check in self.host["checks"] if check["status"] == "NO_GO"]
        require(self.host["status"] == "GO" and not failed, f"the host lacks: {', '.join(failed)}")
        require(self.host["sandboxBackend"] == PRODUCTION_BACKEND, f"the backend is {self.host['sandboxBackend']}")
        return f"{len(self.host['checks'])} checks, for the build {self.host['supervisorBuildId']}"

    def ledger(self) -> str:
        has_journal = self.is_root_on_the_host and self.host["sandboxBackend"] == PRODUCTION_BACKEND
        return ledger.ledger(self.worker, [self.sandboxctl, "log"] if has_journal else None)

    def deny_battery(self, network: str) -> str:
        if network not in self.batteries:
            require(self.is_root_on_the_host, f"run as root on the host, or give --battery with a report for {network}")
            config_dir = Path(os.environ.get("HUMANWORK_SANDBOX_CONFIG_DIR", "/etc/humanwork/sandbox"))
            self.batteries[network] = battery.run(self.worker.send, config_dir=config_dir, network=network)

        report = self.batteries[network]
        # Landlock is the one layer that an eligible kernel may lack.
        probes = [p for p in report["probes"] if (p["layer"], p["verdict"]) != ("landlock", "skipped")]
        failed = [f"{p['name']} ({p['verdict']}: {p['observed']})" for p in probes if p["verdict"] != "held"]
        require(report["holds"] and probes and not failed, f"these did not hold: {', '.join(failed)}")
        for field in ("sandboxBackend", "supervisorBuildId"):
            require(report[field] == self.host[field], f"the battery ran with another {field}")
        return f"{len(probes)} probes held"

    def one_subject(self) -> str:
        after = self.ask_host()
        for field in ("supervisorBuildId", "operationManifestHash"):
            seen = {after[field], *(receipt["record"][field] for receipt in self.worker.receipts)} - {None}
            require(seen == {self.host[field]}, f"{field} changed during the smoke")
        for field in ("programs", "commit", "cutoverRulesHash"):
            require(after.get(field) == self.host.get(field), f"{field} changed during the smoke")
        return f"all ran on that build, with the policy {self.host['operationManifestHash']}"

    def run(self) -> Json:
        eligible = self.check("host_primitives", self.host_primitives)
        # What works on a host that is not eligible is still worth knowing.
        if self.host:
            for check in operations.CHECKS:
                self.check(check.__name__, functools.partial(check, self.worker))
            self.check("ledger", self.ledger)
            self.check("evidence", functools.partial(operations.evidence, self.worker))
        # The battery changes the host, so it waits for proof that this host's key signs the worker's results.
        if all(check["status"] == "GO" for check in self.checks):
            self.check("deny_battery", functools.partial(self.deny_battery, "off"))
            self.check("deny_battery_proxy_only", functools.partial(self.deny_battery, "proxy-only"))
            self.check("one_subject", self.one_subject)

        return {
            "smokeVersion": artifact.VERSION,
            "status": "GO" if all(check["status"] == "GO" for check in self.checks) else "NO_GO",
            "eligible": eligible,
            "startedAt": self.worker.started_at,
            "finishedAt": artifact.utc_now(),
            "checks": self.checks,
            "host": self.host,
            "battery": self.batteries.get("off"),
            "batteryProxyOnly": self.batteries.get("proxy-only"),
            "receipts": self.worker.receipts,
        }


def _report(path: str) -> Json:
    try:
        report: Json = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None
    if not isinstance(report, dict) or not isinstance(report.get("probes"), list):
        raise argparse.ArgumentTypeError(f"{path} is not a report of the deny battery")
    report.setdefault("network", "off")  # The only one that version 0.1 ran with.
    if report["network"] not in list(PROBES_BY_NETWORK):
        raise argparse.ArgumentTypeError(f"{path} is for an unknown network")
    return report


def main(description: str) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", type=Path, default=Path("smoke.json"), metavar="FILE", help="default: smoke.json")
    parser.add_argument("--key", metavar="FILE", help="from another machine: the host's public receipt key")
    parser.add_argument(
        "--battery",
        type=_report,
        action="append",
        default=[],
        metavar="FILE",
        help="from another machine: a report of the host's battery; give one for each network",
    )
    options = parser.parse_args()
    batteries = {report["network"]: report for report in options.battery}
    if len(batteries) < len(options.battery):
        parser.error("two reports of --battery are for the same network")
    allow_no_go = os.environ.get("ALLOW_NO_GO") == "1"
    url, token = (os.environ.get(f"SANDBOX_WORKER_{name}", "").strip() for name in ("URL", "TOKEN"))
    if not (url and token or allow_no_go):
        parser.error("set SANDBOX_WORKER_URL and SANDBOX_WORKER_TOKEN")
    if not (token.isascii() and token.isprintable()):
        parser.error("SANDBOX_WORKER_TOKEN must be one line of ASCII")
    try:
        options.output.write_text("")  # An earlier GO must not outlive a smoke that is cut short.
    except OSError as error:
        parser.error(str(error))

    sandboxctl = shutil.which("sandboxctl") or str(SANDBOXCTL)
    verifier = [sandboxctl, "verify", *(["--key", options.key, "--any-policy"] if options.key else [])]
    worker = Worker(url, token, verifier, artifact.utc_now())
    for ending in (signal.SIGTERM, signal.SIGHUP):  # So that the battery's fixtures are removed.
        signal.signal(ending, signal.default_int_handler)
    try:
        outcome = artifact.seal(Smoke(worker, sandboxctl, batteries, not options.key).run())
    except KeyboardInterrupt:
        return 130
    artifact.write(options.output, outcome)
    print(f"{outcome['status']}: {options.output} has the hash {outcome['hash']}")
    if outcome["status"] == "NO_GO" and allow_no_go and not outcome["eligible"]:
        print("This host is not eligible, and no gate accepts this artifact.", file=sys.stderr)
        return 0
    return 0 if outcome["status"] == "GO" else 1
