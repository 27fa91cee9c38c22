"""Network namespaces that a test makes, and ways to act inside them."""

import contextlib
import ctypes
import os
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)


def _enter(fd: int) -> None:
    if _libc.setns(fd, 0) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    """The network namespace of a process."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    @classmethod
    @contextlib.contextmanager
    def new(cls, resolv_conf: Path | None = None) -> Iterator["Namespace"]:
        """One with only loopback. What adopt() puts there sees resolv_conf as /etc/resolv.conf."""
        script = 'set -e; [ -z "$1" ] || mount --bind "$1" /etc/resolv.conf; ip link set lo up; echo; exec cat'
        argv = ["unshare", "--net", "--mount", "sh", "-c", script, "sh", str(resolv_conf or "")]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout and holder.stdout.readline(), "could not make a network namespace"
            yield cls(holder.pid)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Only this thread enters. Sockets and children that it makes meanwhile stay inside."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as target:
            _enter(target.fileno())
            try:
                yield
            finally:
                _enter(home.fileno())

    def adopt(self) -> None:
        """For a child about to exec: joins the mounts as well."""
        directory = os.getcwd()
        with open(f"/proc/{self.pid}/ns/net") as net, open(f"/proc/{self.pid}/ns/mnt") as mounts:
            _enter(net.fileno())
            _enter(mounts.fileno())
        os.chdir(directory)

    def run(self, *argv: str, input: str = "") -> str:
        with self.entered():
            return subprocess.run(argv, input=input, check=True, stdout=subprocess.PIPE, text=True).stdout

    def ip(self, *commands: str) -> str:
        return self.run("ip", "-batch", "-", input="".join(f"{command}\n" for command in commands))

    def links(self) -> set[str]:
        with self.entered():
            return {name for _, name in socket.if_nameindex()}

    def socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM) -> "socket.socket":
        with self.entered():
            return socket.socket(family, kind)
