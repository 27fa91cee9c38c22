"""How time, CPU and memory are read, for every case alike."""

import math
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from benchmark.stack import QUIET_S, Trial

TICK_S = 0.004


def percentile(seconds: Sequence[float], fraction: float) -> float:
    return round(1000 * sorted(seconds)[math.ceil(fraction * len(seconds)) - 1], 2)


def sample(trial: Trial, count: int) -> list[float]:
    trial()  # Warms the caches.
    seconds = []
    for index in range(count):
        # RCU grace periods end on a timer tick, so the samples start at evenly spread points between two ticks.
        time.sleep(QUIET_S + (TICK_S * index / count - time.monotonic()) % TICK_S)
        seconds.append(trial())
    return seconds


def host_busy_s() -> float:
    """All CPUs' time less their idle time, which the kernel counts exactly where it only samples the rest."""
    fields = Path("/proc/stat").read_text().split(maxsplit=6)
    return time.monotonic() * (os.cpu_count() or 1) - (int(fields[4]) + int(fields[5])) / os.sysconf("SC_CLK_TCK")


def host_cpu_ms(trial: Trial, count: int) -> float:
    """The pauses let the worker replace every standby that was used, and the kernel finish what it deferred."""
    time.sleep(0.5)
    before = host_busy_s()
    for _ in range(count):
        trial()
    time.sleep(0.5)
    return round(1000 * (host_busy_s() - before) / count, 2)


def _threads(pid: int) -> list[Path]:
    return list(Path(f"/proc/{pid}/task").iterdir())


def family(pid: int) -> list[int]:
    """The process and all its descendants."""
    children = [int(child) for thread in _threads(pid) for child in (thread / "children").read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def _sum_of_fields(path: Path, name: str) -> int:
    return sum(map(int, re.findall(rf"(?m)^{name}:\s+(\d+)", path.read_text())))


def pss_mib(pids: Sequence[int]) -> float:
    return round(sum(_sum_of_fields(Path(f"/proc/{pid}/smaps_rollup"), "Pss") for pid in pids) / 1024, 2)


def anonymous_kib(pid: int) -> int:
    """The heap and the stacks, which is where a leak would show."""
    return _sum_of_fields(Path(f"/proc/{pid}/smaps_rollup"), "Anonymous")


def context_switches(pids: Sequence[int]) -> int:
    """A thread that wakes up is switched out again, so this count stands still only while all of them sleep."""
    return sum(_sum_of_fields(thread / "status", r"\w+_ctxt_switches") for pid in pids for thread in _threads(pid))
