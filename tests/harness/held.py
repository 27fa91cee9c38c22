"""A proxy-only operation that only waits, so that a test can speak from inside its network namespace."""

import contextlib
import ipaddress
import os
import signal
import socket
from collections.abc import Sequence
from typing import Any

from harness.connection import Connection
from harness.internet import PROXY_PORT
from harness.namespaces import Namespace
from harness.sandbox import Sandbox
from harness.schema import Json
from harness.waiting import PATIENCE_S, wait_until


class Held:
    def __init__(self, sandbox: Sandbox, connection: Connection | None = None, **fields: Any) -> None:
        self.sandbox = sandbox
        self.connection = connection or sandbox.connect()
        self._argument = f"{3600 + int.from_bytes(os.urandom(3), 'big')}"  # Tells this sleep from others.
        self.connection.send(sandbox.exec_request(["sleep", self._argument], network="proxy-only", **fields))

    def running(self) -> "Held":
        self.pid = wait_until(self._find, "the operation to start")
        self.inside = Namespace(self.pid)
        with open(f"/proc/{self.pid}/environ") as file:
            self.environment = dict(entry.split("=", 1) for entry in file.read().split("\0") if entry)
        self.host_address = self.environment["http_proxy"].removeprefix("http://").partition(":")[0]
        subnet = ipaddress.IPv4Address(self.host_address) - 1
        self.address, self.link = str(subnet + 2), f"hwsb{int(subnet):08x}"
        return self

    def proxy_pid(self) -> int:
        """While this is the only operation."""
        (pid,) = (pid for pid, name in self.sandbox.processes().items() if name == "humanwork-sandbox-egress")
        return pid

    def supervisor_pid(self) -> int:
        pid, names = self.pid, self.sandbox.processes()
        while not names.get(pid, "").startswith("humanwork-sandbox-supervisor"):
            with open(f"/proc/{pid}/stat") as stat:
                pid = int(stat.read().rpartition(")")[2].split()[1])
        return pid

    def _find(self) -> int | None:
        with contextlib.suppress(BlockingIOError):
            self.connection.socket.setblocking(False)
            try:
                early = self.connection.socket.recv(8192, socket.MSG_PEEK)
            finally:
                self.connection.socket.settimeout(PATIENCE_S)
            raise AssertionError(f"the operation ended at once: {early!r}")
        for pid in (pid for pid, name in self.sandbox.processes().items() if name == "sleep"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline") as file:
                if self._argument in file.read().split("\0"):
                    return pid
        return None

    def connect(self, data: bytes = b"") -> socket.socket:
        """A connection to the proxy, over which data was sent."""
        peer = self.sandbox.undo.enter_context(self.inside.socket())
        peer.settimeout(PATIENCE_S)
        peer.connect((self.host_address, PROXY_PORT))
        peer.sendall(data)
        return peer

    def tunnel(self, target: str) -> tuple[str, socket.socket]:
        """The status and reason of the answer to CONNECT, and the connection."""
        peer = self.connect(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
        return read_head(peer)[0].partition(" ")[2], peer

    def finish(self) -> Json:
        os.kill(self.pid, signal.SIGKILL)
        result = self.connection.result()
        assert result["status"] == "ok", result["message"]
        assert not result["proxy"]["endedEarly"]
        return result


def read_head(peer: socket.socket) -> Sequence[str]:
    """The lines of an HTTP head. Nothing after it is read."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        byte = peer.recv(1)
        assert byte, f"the connection closed after {head!r}"
        head += byte
    return head.decode().split("\r\n")[:-2]


def read_all(peer: socket.socket) -> bytes:
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))
