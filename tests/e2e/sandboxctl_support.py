"""What the tests of sandboxctl's files and folders share."""

import contextlib
import fcntl
import os
import pty
import signal
import stat
import struct
import subprocess
import termios
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Sandbox, wait_until
from harness.sandbox import Argument
from harness.worker import Worker


class Ctl:
    """Runs sandboxctl on the test's own run: with --dev, or with --url if there is a worker."""

    def __init__(self, sandbox: Sandbox, worker: Worker | None) -> None:
        self.sandbox = sandbox
        self.options = ["--org", sandbox.org_id, "--run", sandbox.run_id, *(["--url", worker.url] if worker else [])]
        self.env = worker.env if worker else {}

    def __call__(self, command: str, *args: Argument, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.sandbox.ctl(command, *self.options, *args, env=self.env, **options)

    def spawn(self, command: str, *args: Argument, **options: Any) -> subprocess.Popen[str]:
        return self.sandbox.spawn(command, *self.options, *args, env=self.env, **options)

    def stalled(self, command: str, *args: Argument) -> subprocess.Popen[str]:
        """Started with its output on a pipe that nobody reads, and that is full by now."""
        process = self.spawn(command, *args)
        assert process.stdout
        fd = process.stdout.fileno()
        wait_until(lambda: int(struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))[0]) > 32768)
        return process

    def terminal(self) -> tuple[int, int]:
        """Opens a pseudo-terminal. Returns the end that shows what is printed, and the end to print to."""
        ends = pty.openpty()
        for fd in ends:
            self.sandbox.undo.callback(os.close, fd)
        return ends


def names(top: Path) -> list[str]:
    """Every path below a folder. No link is followed."""
    return sorted(os.path.relpath(f"{folder}/{name}", top) for folder, dirs, files in os.walk(top) for name in dirs + files)


def snapshot(top: Path) -> dict[str, tuple[str, int, bytes | str | None]]:
    """The mode, the time in milliseconds and the content or target of everything below a folder."""
    found = {}
    for name in names(top):
        path, st = top / name, (top / name).lstat()
        content: bytes | str | None = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        found[name] = (stat.filemode(st.st_mode), st.st_mtime_ns // 10**6, content)
    return found


@contextlib.contextmanager
def unreadable(path: Path) -> Iterator[None]:
    """Holds a lease on the file. That makes sandboxctl's open() fail also for root, as no mode would."""
    with path.open("r+") as held:
        fcntl.fcntl(held, fcntl.F_SETSIG, signal.SIGURG)  # This signal is ignored.
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield
