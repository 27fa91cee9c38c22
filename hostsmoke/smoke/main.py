"""The order of the checks, and the verdict."""

import argparse
import functools
import http.client
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import battery
from battery.paths import SANDBOXCTL
from battery.runner import BatteryError
from smoke import artifact, operations
from smoke.worker import Failure, Json, Worker, require

PRODUCTION_BACKEND = "linux-bwrap-supervisor"


class Smoke:
    def __init__(self, worker: Worker, battery_report: Json | None, on_the_host: bool) -> None:
        self.worker = worker
        self.battery_report = battery_report
        self.on_the_host = on_the_host
        self.host: Json = {}
        self.checks: list[Json] = []

    def check(self, name: str, attempt: Callable[[], str]) -> bool:
        try:
            status, detail = "GO", attempt()
        except (Failure, BatteryError, OSError, http.client.HTTPException) as error:
            status, detail = "NO_GO", str(error)
        except (LookupError, TypeError, ValueError) as error:
            status, detail = "NO_GO", f"an answer was not of the protocol's form: {error!r}"
        self.checks.append({"name": name, "status": status, "detail": detail})
        print(f"{status:6}{name:17}{artifact.printable(detail)}", flush=True)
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

    def deny_battery(self) -> str:
        if self.battery_report is None:
            require(self.on_the_host and os.geteuid() == 0, "run as root on the host, or give --battery")
            config_dir = Path(os.environ.get("HUMANWORK_SANDBOX_CONFIG_DIR", "/etc/humanwork/sandbox"))
            self.battery_report = battery.run(self.worker.send, config_dir=config_dir)

        report = self.battery_report
        # Landlock is the one layer that an eligible kernel may lack.
        probes = [p for p in report["probes"] if (p["layer"], p["verdict"]) != ("landlock", "skipped")]
        failed = [f"{probe['name']} ({probe['verdict']})" for probe in probes if probe["verdict"] != "held"]
        require(report["holds"] and probes and not failed, f"these did not hold: {', '.join(failed)}")
        for field in ("sandboxBackend", "supervisorBuildId"):
            require(report[field] == self.host[field], f"the battery ran with another {field}")
        return f"{len(probes)} probes held"

    def one_subject(self) -> str:
        after = self.ask_host()
        for field in ("supervisorBuildId", "operationManifestHash"):
            seen = {after[field], *(receipt["record"][field] for receipt in self.worker.receipts)} - {None}
            require(seen == {self.host[field]}, f"{field} changed during the smoke")
        return f"all ran on that build, with the policy {self.host['operationManifestHash']}"

    def run(self) -> Json:
        started_at = artifact.utc_now()
        eligible = self.check("host_primitives", self.host_primitives)
        # What works on a host that is not eligible is still worth knowing.
        for check in operations.CHECKS if self.host else ():
            self.check(check.__name__, functools.partial(check, self.worker))
        # The battery changes the host, so it waits for proof that this host's key signs the worker's results.
        if all(check["status"] == "GO" for check in self.checks):
            self.check("deny_battery", self.deny_battery)
            self.check("one_subject", self.one_subject)

        return {
            "smokeVersion": artifact.VERSION,
            "status": "GO" if all(check["status"] == "GO" for check in self.checks) else "NO_GO",
            "eligible": eligible,
            "startedAt": started_at,
            "finishedAt": artifact.utc_now(),
            "checks": self.checks,
            "host": self.host,
            "battery": self.battery_report,
            "receipts": self.worker.receipts,
        }


def _report(path: str) -> Json:
    try:
        report: Json = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None
    return report


def main(description: str) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", type=Path, default=Path("smoke.json"), metavar="FILE", help="default: smoke.json")
    parser.add_argument("--key", metavar="FILE", help="from another machine: the host's public receipt key")
    parser.add_argument(
        "--battery", type=_report, metavar="FILE", help="from another machine: the host's battery report"
    )
    options = parser.parse_args()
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
    outcome = artifact.seal(Smoke(Worker(url, token, verifier), options.battery, not options.key).run())
    artifact.write(options.output, outcome)
    print(f"{outcome['status']}: {options.output} has the hash {outcome['hash']}")
    if outcome["status"] == "NO_GO" and allow_no_go and not outcome["eligible"]:
        print("This host is not eligible, and no gate accepts this artifact.", file=sys.stderr)
        return 0
    return 0 if outcome["status"] == "GO" else 1
