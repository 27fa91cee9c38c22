"""Takes journald away from a disposable host, in each of the ways in which it can fail."""

import contextlib
import os
import signal
import socket
from collections.abc import Iterator
from pathlib import Path

from harness.installed import systemctl

JOURNALD = "systemd-journald.service"
SOCKETS = ["systemd-journald.socket", "systemd-journald-dev-log.socket", "systemd-journald-audit.socket"]


def _pid() -> int:
    pid = int(systemctl("show", "--value", "-pMainPID", JOURNALD))
    assert pid > 0, "journald is not running"
    return pid


def _start(verb: str = "start") -> None:
    systemctl("reset-failed", JOURNALD)  # Tests outrun the start limit.
    systemctl(verb, JOURNALD)


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """The sockets stop too, since the first entry would start it again."""
    try:
        systemctl("stop", "--quiet", *SOCKETS, JOURNALD)
        yield
    finally:
        _start()


@contextlib.contextmanager
def paused() -> Iterator[int]:
    """Entries wait unread in its socket, which still has room."""
    pid = _pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        yield pid
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def _send_nothing() -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(BlockingIOError):
        return sender.sendto(b"\n", socket.MSG_DONTWAIT, "/run/systemd/journal/socket") > 0
    return False


@contextlib.contextmanager
def hung() -> Iterator[None]:
    """Its socket is full, so a sender that waits for room waits until the block has ended."""
    with paused() as pid:
        while _send_nothing():
            pass
        yield
        assert "T (stopped)" in Path(f"/proc/{pid}/status").read_text(), "it was the watchdog that ended the wait"


@contextlib.contextmanager
def killed() -> Iterator[None]:
    """It takes every entry that is sent during the block, and then dies with its socket, having read none."""
    # An ordinary stop sends SIGCONT too, after which it reads them all.
    drop_in = Path(f"/run/systemd/system/{JOURNALD}.d/kill.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_text("[Service]\nKillSignal=SIGKILL\n")
    systemctl("daemon-reload")
    try:
        with paused():
            yield
            systemctl("stop", "--quiet", *SOCKETS, JOURNALD)
    finally:
        drop_in.unlink()
        systemctl("daemon-reload")
        _start()


@contextlib.contextmanager
def dropping() -> Iterator[None]:
    """It reads every entry, and stores none."""
    drop_in = Path("/run/systemd/journald.conf.d/drop.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_text("[Journal]\nMaxLevelStore=emerg\n")
    try:
        _start("restart")
        yield
    finally:
        drop_in.unlink()
        _start("restart")
