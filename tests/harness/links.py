"""Speaks to the link service as a supervisor does. src/shared/link/wire.h describes the messages."""

import contextlib
import ctypes
import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.internet import PROXY_PORT
from harness.namespaces import Namespace
from harness.waiting import PATIENCE_S

CHECK, MAKE = 1, 2
NET_ADMIN = 1 << 12
SUBNET, LINK = "169.254.200.0", "hwsba9fec800"
_PIDFD_GETFD = 438


def request(kind: int = MAKE, subnet: str = SUBNET, port: int = PROXY_PORT) -> bytes:
    return struct.pack("=I4sI", kind, ipaddress.IPv4Address(subnet).packed, port)


@dataclass
class Reply:
    error: str  # The name of an errno, or empty.
    message: str
    connection: socket.socket
    rules: socket.socket | None


@contextlib.contextmanager
def ask(address: str, message: bytes, fds: Sequence[int] = ()) -> Iterator[Reply]:
    """The connection stays open for as long as the context lasts."""
    with contextlib.ExitStack() as undo:
        connection = undo.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        connection.settimeout(PATIENCE_S)
        connection.connect(address)
        socket.send_fds(connection, [message], fds)
        data, passed, _, _ = socket.recv_fds(connection, 512, 1)
        code, _, text = struct.unpack("=ii248s", data)
        rules = undo.enter_context(socket.socket(fileno=passed[0])) if passed else None
        yield Reply(errno.errorcode[-code] if code else "", text.rstrip(b"\0").decode(), connection, rules)


def tables(namespace: Namespace) -> list[str]:
    return [line.split()[2] for line in namespace.run("nft", "list", "tables").splitlines()]


def capabilities(pid: int) -> dict[str, int]:
    """The capability sets of a process that are not empty."""
    sets = dict(line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("Cap"))
    assert len(sets) == 5
    return {name.rstrip(":"): int(bits, 16) for name, bits in sets.items() if int(bits, 16)}


def _descriptors(pid: int) -> dict[int, str]:
    """What each descriptor of a running process refers to. One that it closes while they are read is left out."""
    targets = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets[int(path.name)] = os.readlink(path)
    return targets


def rules_socket_of(pid: int) -> socket.socket:
    """A copy of the socket that a supervisor holds for the host's rules."""
    with open(f"/proc/{pid}/net/netlink") as listing:
        names = {f"socket:[{fields[9]}]" for fields in map(str.split, listing) if fields[1] == "12"}  # NETLINK_NETFILTER
    (fd,) = (fd for fd, target in _descriptors(pid).items() if target in names)
    with open(os.pidfd_open(pid)) as pidfd:
        return socket.socket(fileno=ctypes.CDLL(None).syscall(_PIDFD_GETFD, pidfd.fileno(), fd, 0))


def delete_table(rules: socket.socket, name: str) -> int:
    """Asks through the socket that a table belongs to, since not even root may ask through another. Returns the errno."""

    def message(kind: int, flags: int, family: int, resource: int, body: bytes = b"") -> bytes:
        return struct.pack("=IHHII", 20 + len(body), kind, flags, 0, 0) + struct.pack("!BBH", family, 0, resource) + body

    text = name.encode() + b"\0"
    attribute = struct.pack("=HH", 4 + len(text), 1) + text + bytes(-len(text) % 4)
    begin, end, nftables, delete, inet, acknowledged = 16, 17, 10, 2, 1, 5
    batch = [message(begin, 1, 0, nftables), message(nftables << 8 | delete, acknowledged, inet, 0, attribute)]
    os.write(rules.fileno(), b"".join([*batch, message(end, 1, 0, nftables)]))
    return -int(struct.unpack_from("=i", os.read(rules.fileno(), 4096), 16)[0])
