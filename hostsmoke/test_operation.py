"""One operation through the socket unit, with the policy as shipped."""

import json
import os
import re
import stat

import pytest

from harness.installed import systemctl

MIB = 1 << 20
HASHES = ["supervisorBuildId", "capabilityShellHash", "operationManifestHash", "sandboxProfileHash", "seccompProfileHash"]


def accepted_connections():
    return int(systemctl("show", "--value", "--property=NAccepted", "humanwork-sandbox-supervisor.socket"))


def test_only_the_service_user_can_reach_the_socket(sandbox):
    socket = sandbox.runtime_dir / "supervisor.sock"
    assert (socket.owner(), stat.S_IMODE(socket.stat().st_mode)) == ("humanwork-sandbox", 0o600)


@pytest.mark.usefixtures("filesystem")
class TestOnEachFilesystem:
    def test_a_run_gives_full_evidence_and_the_default_limits(self, sandbox):
        before = accepted_connections()
        done = sandbox.ctl("run", "--json", "--", "python3", "-c", "print(6*7)", check=True)
        result = json.loads(done.stdout)

        assert accepted_connections() == before + 1
        assert (result["status"], result["exitCode"], result["stdout"], result["reason"]) == ("ok", 0, "42\n", None)
        assert (result["sandboxBackend"], result["bwrapPath"]) == ("linux-bwrap-supervisor", "/usr/bin/bwrap")
        assert (result["requestedNetwork"], result["effectiveNetwork"]) == ("off", "off")
        assert all(re.fullmatch("sha256:[0-9a-f]{64}", result[name]) for name in HASHES)
        assert result["landlock"]["enabled"] and result["landlock"]["rulesetApplied"]
        assert result["cleanup"] == {
            "processTreeReaped": True,
            "cgroupKilled": False,
            "cgroupRemoved": True,
            "workspaceTornDown": True,
            "quotaReleased": True,
        }
        disk = sandbox.root.stat().st_dev
        rates = {"rbps": 10 * MIB, "wbps": 10 * MIB, "riops": 1000, "wiops": 1000}
        assert result["limits"] == {
            "timeoutMs": 30000,
            "stdioMaxBytes": 262144,
            "pidsMax": 64,
            "memoryMaxBytes": 512 * MIB,
            "cpuMax": "50000 100000",
            "ioMax": [{"major": os.major(disk), "minor": os.minor(disk), **rates}],
            "workspaceMaxBytes": 1024 * MIB,
            "workspaceOutputMaxBytes": 256 * MIB,
            "workspaceLogsMaxBytes": 64 * MIB,
        }
        sandbox.ctl("verify", "-", input=done.stdout, check=True)
        sandbox.assert_nothing_left()

    def test_a_write_is_found_by_its_own_run_alone(self, sandbox):
        sandbox.put("notes/a.txt", "private")
        assert sandbox.get("notes/a.txt") == b"private"
        for stranger in ({"runId": "run_other"}, {"orgId": "org_other"}):
            result = sandbox.dispatch(sandbox.request("artifact_read", {"path": "notes/a.txt"}, **stranger))
            assert (result["status"], result["reason"]) == ("denied", "artifact_not_found")
        sandbox.assert_nothing_left()
