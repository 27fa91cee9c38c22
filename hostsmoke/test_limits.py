"""Each limit, met by a program that tries to pass it. Rates have upper bounds only, which load cannot break."""

import errno
import json
import re

import pytest

from harness import wait_until
from harness.installed import instance_cgroups

MIB = 1 << 20


@pytest.fixture(autouse=True)
def nothing_is_left(sandbox):
    yield
    sandbox.assert_nothing_left()


def outcome(result):
    assert all(result["cleanup"][step] for step in result["cleanup"] if step != "cgroupKilled"), result["cleanup"]
    return result["status"], result["reason"]


def test_a_fork_bomb_stops_at_the_task_limit(sandbox):
    bomb = "$| = 1; while (defined fork) {} print $! + 0, qq(\\n); sleep 1000"
    with sandbox.connect() as connection:
        connection.send({"control": "events"})
        request = sandbox.exec_request(["perl", "-e", bomb])
        connection.send(request)
        assert connection.receive()["data"].split()[0] == str(errno.EAGAIN)
        sandbox.ctl("cancel", request["id"], check=True)
        result = connection.result()
    assert outcome(result) == ("cancelled", "cancelled")
    assert "pidsMax" in result["limitsHit"]
    assert 64 <= result["usage"]["pidsPeak"] <= 66  # The kernel counts a fork before it refuses it.


def test_a_memory_hog_is_killed(sandbox):
    result = sandbox.python("print('before', flush=True)\nheld = []\nwhile True: held.append(b'x' * (32 << 20))")
    assert outcome(result) == ("error", "memory_limit_exceeded")
    assert "memoryMaxBytes" in result["limitsHit"]
    assert 500 * MIB <= result["usage"]["memoryPeakBytes"] <= 513 * MIB
    assert result["stdout"] == "before\n"


def test_a_cpu_loop_gets_half_a_core_until_its_timeout(sandbox, record_property):
    def throttled():
        stats = (path.read_text() for cgroup in instance_cgroups() for path in cgroup.glob("*/cpu.stat"))
        return any(re.search(r"nr_throttled [1-9]", text) for text in stats)

    with sandbox.connect() as connection:
        connection.send(sandbox.exec_request(["perl", "-e", "fork; fork; 1 while 1"], timeoutMs=5000))
        wait_until(throttled, "the kernel to throttle the loop")
        result = connection.result()
    share = result["usage"]["cpuMs"] / result["durationMs"]
    record_property("cpu share", share)
    assert outcome(result) == ("timeout", "timeout")
    assert result["cleanup"]["cgroupKilled"]
    assert 0 < share < 0.56


def test_an_endless_printer_is_stopped_at_the_cap(sandbox):
    result = sandbox.run(["perl", "-e", "print 'y' x 4096 while 1"])
    assert outcome(result) == ("error", "output_cap_exceeded")
    assert result["stdout"] == "y" * 262144


# Reserves all but 2 MiB, which is quick under the I/O limit, and then writes until that fails.
FILLER = """
import os, sys
fd = os.open(sys.argv[1] + "/filler", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.posix_fallocate(fd, 0, (int(sys.argv[2]) - 2) << 20)
print("reserved", flush=True)
for _ in range(64):
    os.write(fd, bytes(65536))
print("past the cap")
"""

# Direct I/O, because the page cache hides the limit.
RATES = """
import json, mmap, os, time
fd = os.open("/workspace/tmp/data", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
block, rates = mmap.mmap(-1, 1 << 20), {}
for name, call in (("write", os.pwritev), ("read", os.preadv)):
    start = time.monotonic()
    for i in range(20):
        call(fd, [block], i << 20)
    rates[name] = 20 / (time.monotonic() - start)
print(json.dumps(rates))
"""


@pytest.mark.usefixtures("filesystem")
class TestOnEachFilesystem:
    @pytest.mark.parametrize(
        ("area", "cap_mib", "limit"),
        [("output", 256, "workspaceOutputMaxBytes"), ("logs", 64, "workspaceLogsMaxBytes"), ("tmp", 704, "workspaceMaxBytes")],
    )
    def test_a_disk_filler_stops_at_the_cap(self, sandbox, area, cap_mib, limit):
        result = sandbox.run(["python3", "-c", FILLER, f"/workspace/{area}", str(cap_mib)])
        assert outcome(result) == ("error", "workspace_quota_exceeded")
        assert result["stdout"] == "reserved\n"
        assert limit in result["limitsHit"]

    def test_disk_rates_keep_to_their_limit(self, sandbox, record_property):
        result = sandbox.python(RATES)
        assert (*outcome(result), result["stderr"]) == ("ok", None, "")
        rates = json.loads(result["stdout"])
        record_property("MiB/s", rates)
        assert max(rates.values()) < 11.5  # The kernel lets the first tenth of a second's share through at once.
        assert min(result["usage"]["ioReadBytes"], result["usage"]["ioWriteBytes"]) >= 20 * MIB
