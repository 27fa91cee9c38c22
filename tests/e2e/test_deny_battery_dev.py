"""The deny battery on the development backend, which has every layer but the CPU and I/O limits."""

import json
import os

from harness import CHECKOUT, PATIENCE_S


def test_the_battery_holds(sandbox, tmp_path):
    report_path = tmp_path / "report.json"
    process = sandbox.popen([CHECKOUT / "hostsmoke/deny-battery", "--dev", "--json", report_path])
    code = process.wait(4 * PATIENCE_S)
    report = json.loads(report_path.read_text())

    assert [probe for probe in report["probes"] if probe["verdict"] not in ("held", "skipped")] == []
    may_skip = {"cpu-burn", "io-flood", "exec-undeclared", "exec-by-symlink"}
    may_skip |= {"egress-tcp", "egress-udp", "metadata-stand-in"} if os.geteuid() != 0 else set()
    assert {probe["name"] for probe in report["probes"] if probe["verdict"] == "skipped"} <= may_skip
    assert (code, report["sandboxBackend"]) == (0, "linux-bwrap-dev")
