"""A stand-in for the supervisor socket. It passes requests on to real supervisors, until a test says otherwise."""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Callable, Mapping

from harness.connection import Connection
from harness.sandbox import Sandbox
from harness.schema import Json
from harness.worker import Worker, activate, serve


class Peer:
    """One connection from the worker."""

    def __init__(self, connection: socket.socket, real_path: str) -> None:
        self.socket = connection
        self.request: Json = {}
        self.fds: list[int] = []
        self._real_path = real_path
        self._unread = ""
        self._for_real = ""

    def read(self) -> bool:
        """Reads one object into request. False at end-of-file."""
        while True:
            with contextlib.suppress(ValueError):
                self.request, end = json.JSONDecoder().raw_decode(self._unread)
                if self.request.get("control") != "prepare":
                    self._for_real += self._unread[:end]
                self._unread = self._unread[end:]
                return True
            data, fds, _, _ = socket.recv_fds(self.socket, 1 << 20, 1)
            self.fds += fds
            self._unread += data.decode()
            if not data:
                return False

    def write(self, document: Json | bytes) -> None:
        self.socket.sendall(document if isinstance(document, bytes) else json.dumps(document).encode() + b"\n")

    def real_reply(self) -> Json:
        """Lets a real supervisor serve the request. Its events are passed on."""
        real = socket.socket(socket.AF_UNIX)
        real.connect(self._real_path)
        with Connection(real) as connection, real.makefile("rb") as lines:
            connection.send(self._for_real.encode(), self.fds)
            while "event" in (reply := dict(json.loads(lines.readline()))):
                self.write(reply)
        return reply


Behaviour = Callable[[Peer], None]


def relay(peer: Peer) -> None:
    peer.write(peer.real_reply())


def acknowledge(peer: Peer) -> None:
    peer.write({"event": "prepared", "ready": True})


class StandIn:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.stack = serve(sandbox, standbys=0)
        self.path = sandbox.runtime_dir / "stand-in.sock"
        self.on_connect: Behaviour = lambda peer: None
        self.on_prepare: Behaviour = acknowledge
        self.on_control: Behaviour = relay
        self.on_dispatch: Behaviour = relay
        self.dispatched: list[str] = []
        self.prepared: list[Json] = []
        self.controls: list[str] = []  # The names of those that came in place of a dispatch.
        self.http_listener = sandbox.undo.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
        self.listen()

    def worker(self, program: str = "humanwork-sandbox-worker-dev", env: Mapping[str, str] = {}, **settings: object) -> Worker:
        env = {"HUMANWORK_SANDBOX_SUPERVISOR_SOCK": str(self.path), **env}
        settings.setdefault("standbys", 0)
        return activate(self.sandbox, self.http_listener, program, env, **settings)

    def listen(self) -> None:
        self._listener = socket.create_server(str(self.path), family=socket.AF_UNIX, backlog=1024)
        self.sandbox.undo.callback(self.stop_listening)
        threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def stop_listening(self) -> None:
        self.path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RD)  # Wakes the thread, which closes it.

    def _accept(self, listener: socket.socket) -> None:
        with listener, contextlib.suppress(OSError):
            while True:
                peer = Peer(listener.accept()[0], str(self.sandbox.runtime_dir / "supervisor.sock"))
                threading.Thread(target=self._serve, args=[peer], daemon=True).start()

    def _serve(self, peer: Peer) -> None:
        """A behaviour may close the socket, and the worker may have."""
        with peer.socket, contextlib.suppress(OSError, json.JSONDecodeError):
            self.on_connect(peer)
            while peer.read():
                control = peer.request.get("control")
                if control == "prepare":
                    self.prepared.append(peer.request)
                    self.on_prepare(peer)
                elif control is None:
                    self.dispatched.append(peer.request["id"])
                    self.on_dispatch(peer)
                    break
                elif control not in ("events", "content"):
                    self.controls.append(control)
                    self.on_control(peer)
                    break
        for fd in peer.fds:
            os.close(fd)

    def hold_dispatches(self) -> threading.Semaphore:
        """From now on each dispatch waits for a release of the semaphore."""
        permits = threading.Semaphore(0)
        self.sandbox.undo.callback(permits.release, 1000)

        def held(peer: Peer) -> None:
            permits.acquire()
            relay(peer)

        self.on_dispatch = held
        return permits
