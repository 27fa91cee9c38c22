"""A small internet for proxy-only tests, cut off from every real network.

    sandboxes ── host (HOST) ── outside (ORIGIN, PRIVATE, LINK_LOCAL, the name server)

On the development backend the host is a namespace too. In the test VM, which has no network card, it is the
guest itself.
"""

import contextlib
import functools
import http.server
import ipaddress
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from harness.development import DevelopmentSandbox
from harness.installed import InstalledSandbox
from harness.namespaces import Namespace
from harness.paths import INSTALLED
from harness.sandbox import Sandbox

HOST, HOST_V6 = "192.0.2.1", "2001:db8::1"
ORIGIN, ORIGIN_V6 = "192.0.2.10", "2001:db8::10"
NAME_SERVER = "192.0.2.53"
PRIVATE = "10.77.0.10"
LINK_LOCAL = "169.254.77.10"  # Stands in for a link-local service.
PROXY_PORT = 3128

_TYPE_A, _TYPE_AAAA, _NXDOMAIN = 1, 28, 3

# A name's addresses, or a function that gives them at each query for a type. None: no answer at all.
Answer = list[str] | Callable[[int], list[str] | None]


class Handler(http.server.BaseHTTPRequestHandler):
    """A base for origins."""

    protocol_version = "HTTP/1.1"

    def reply(self, body: str | bytes, status: int = 200, headers: Mapping[str, str] = {}) -> None:
        data = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Type": "text/html; charset=utf-8", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 512
    tls: ssl.SSLContext | None = None
    accepted = 0

    def process_request(self, request: Any, client_address: Any) -> None:
        self.accepted += 1
        super().process_request(request, client_address)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError):  # Tests cut connections off.
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as peer:
                super().finish_request(peer, client_address)


class _Server6(Server):
    address_family = socket.AF_INET6


class _NamespacedSandbox(DevelopmentSandbox):
    def __init__(self, host: Namespace) -> None:
        super().__init__()
        self.env["HUMANWORK_SANDBOX_PROXY_ENDPOINT"] = f":{PROXY_PORT}"
        self._host = host
        self._links = host.links()

    def leftovers(self) -> list[str]:
        return super().leftovers() + [f"link {name}" for name in self._host.links() - self._links]

    def _child_setup(self) -> Callable[[], None]:
        tag = super()._child_setup()

        def setup() -> None:
            tag()
            self._host.adopt()

        return setup


class Internet:
    def __init__(self, undo: contextlib.ExitStack) -> None:
        self.names: dict[str, Answer] = {}
        self.queries: list[str] = []
        self._undo = undo
        self._folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))

        resolv_conf = self._folder / "resolv.conf"
        resolv_conf.write_text(f"nameserver {NAME_SERVER}\nsearch search.test\n")
        resolv_conf.chmod(0o644)
        self.host = Namespace(os.getpid()) if INSTALLED else undo.enter_context(Namespace.new(resolv_conf))
        self.outside = undo.enter_context(Namespace.new())
        self._lay_cable()
        self._serve_names()

        self.sandbox: Sandbox = InstalledSandbox() if INSTALLED else _NamespacedSandbox(self.host)
        undo.enter_context(self.sandbox.undo)
        if INSTALLED:
            self.sandbox.override_file("/etc/resolv.conf", resolv_conf.read_text())

    def allow(self, *entries: str, **fields: Any) -> None:
        """Sets the manifest's egress object. A plain name with no answer yet leads to ORIGIN."""
        for name in (entry.partition(":")[0] for entry in entries):
            self.names.setdefault(name, [ORIGIN])
        with self.sandbox.manifest() as manifest:
            manifest["egress"] = {"allow": entries, **fields}

    def serve(
        self,
        handler: Callable[..., socketserver.BaseRequestHandler],
        port: int = 80,
        address: str = ORIGIN,
        tls: bool = False,
        within: Namespace | None = None,
    ) -> Server:
        """Starts a server, by default outside. With tls it shows the certificate."""
        with (within or self.outside).entered():
            server = (_Server6 if ":" in address else Server)((address, port), handler)
        if tls:
            server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.tls.load_cert_chain(self.certificate, self._folder / "key.pem")
        self._keep_serving(server)
        return server

    @functools.cached_property
    def certificate(self) -> Path:
        """Self-signed, for origin.test and the names below it."""
        path = self._folder / "certificate.pem"
        argv = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=origin.test".split()
        argv += ["-addext", "subjectAltName=DNS:origin.test,DNS:*.origin.test"]
        subprocess.run([*argv, "-keyout", self._folder / "key.pem", "-out", path], check=True, capture_output=True)
        return path

    def _lay_cable(self) -> None:
        self.host.ip(
            f"link add uplink type veth peer name downlink netns {self.outside.pid}",
            f"address add {HOST}/24 dev uplink",
            f"address add {HOST_V6}/64 dev uplink nodad",
            "link set uplink up",
            *(f"route add {address} dev uplink" for address in (PRIVATE, LINK_LOCAL)),
        )
        if INSTALLED:
            self._undo.callback(self.host.ip, "link delete uplink")
        self.outside.ip(
            *(f"address add {address}/24 dev downlink" for address in (ORIGIN, NAME_SERVER, PRIVATE, LINK_LOCAL)),
            f"address add {ORIGIN_V6}/64 dev downlink nodad",
            "link set downlink up",
            f"route add default via {HOST}",
        )

    def _keep_serving(self, server: socketserver.BaseServer) -> None:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._undo.callback(server.server_close)
        self._undo.callback(server.shutdown)

    def _serve_names(self) -> None:
        def handle(request: tuple[bytes, socket.socket], client: Any, _: Any) -> Any:
            if reply := self._answer(request[0]):
                request[1].sendto(reply, client)

        with self.outside.entered():
            self._keep_serving(socketserver.UDPServer((NAME_SERVER, 53), handle))

    def _answer(self, query: bytes) -> bytes | None:
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode().lower())
            at += 1 + length
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3], "big")
        self.queries.append(name)

        known = self.names.get(name, [])
        addresses = known(kind) if callable(known) else known
        if addresses is None:
            return None
        packed = [ipaddress.ip_address(address).packed for address in addresses]
        size = {_TYPE_A: 4, _TYPE_AAAA: 16}.get(kind)
        records = [struct.pack("!HHHIH", 0xC00C, kind, 1, 0, size) + data for data in packed if len(data) == size]
        header = struct.pack("!HHHHH", 0x8180 | (0 if name in self.names else _NXDOMAIN), 1, len(records), 0, 0)
        return query[:2] + header + query[12 : at + 5] + b"".join(records)


@contextlib.contextmanager
def make_internet() -> Iterator[Internet]:
    if os.geteuid() != 0:
        pytest.skip("making network namespaces for proxy-only needs root")
    with contextlib.ExitStack() as undo:
        yield Internet(undo)
