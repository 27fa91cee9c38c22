"""The development backend, with state and configuration of its own for each test."""

import contextlib
import fcntl
import os
import random
import resource
import shutil
import signal
import socket
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.connection import Connection
from harness.leases import held_leases
from harness.paths import BUILD
from harness.sandbox import Sandbox
from harness.waiting import wait_until

# Linux ignores this limit, yet every descendant inherits it, also through new namespaces, users and
# environments. A random value therefore tells this test's processes from all others.
_RLIMIT_LOCKS = 10

_LONG_LIVED = ("sandboxctl", "humanwork-sandbox-registry", "humanwork-sandbox-worker-dev")


class DevelopmentSandbox(Sandbox):
    is_dev = True

    def __init__(self) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="sandbox-"))  # Short, because sockets lie below it.
        super().__init__(BUILD / "bin", self._home / "state", self._home / "state/run", self._home / "etc")
        self._tag = random.SystemRandom().randrange(1 << 40, 1 << 41)
        self._holds_registry = False
        self._home.chmod(0o755)
        self.config_dir.mkdir()
        reports = self._home / "sanitizer"
        reports.mkdir()
        reports.chmod(0o1777)
        self.env |= {
            "HUMANWORK_SANDBOX_ROOT": str(self.root),
            "HUMANWORK_SANDBOX_RUNTIME_DIR": str(self.runtime_dir),
            "HUMANWORK_SANDBOX_CONFIG_DIR": str(self.config_dir),
        }
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            self.env[name] = f"{self.env.get(name, '')}:log_path={reports}/report"
        self.undo.callback(shutil.rmtree, self._home, ignore_errors=True)
        self.undo.callback(_assert_no_reports, reports)
        self.undo.callback(self._end_all)

    def set_host_env(self, **variables: str) -> None:
        self.env |= variables
        self._end_all()

    def connect(self, env: Mapping[str, str] = {}) -> Connection:
        if not (self._registry_runs() and self._join_registry()):
            self._hold_registry()
        ours, theirs = socket.socketpair()
        activate = 'LISTEN_PID=$$ LISTEN_FDS=1 exec env "$@" 3<&0 </dev/null'
        settings = [f"{name}={value}" for name, value in env.items()]
        supervisor = self.programs / "humanwork-sandbox-supervisor-dev"
        with theirs:
            process = self.popen(["sh", "-c", activate, "sh", *settings, supervisor], stdin=theirs)
        return self.undo.enter_context(Connection(ours, process))

    def processes(self) -> dict[int, str]:
        return {pid: name for pid, name in self._tagged().items() if name not in _LONG_LIVED}

    def leftovers(self) -> list[str]:
        processes = [f"process {pid} {name}" for pid, name in self.processes().items()]
        return processes + self._slot_contents() + (held_leases(self.runtime_dir) if self._registry_runs() else [])

    def _child_setup(self) -> Callable[[], None]:
        return lambda: resource.setrlimit(_RLIMIT_LOCKS, (self._tag, resource.RLIM_INFINITY))

    def _hold_registry(self) -> None:
        """Starts a registry, which stays for as long as one connection to it does."""
        self.runtime_dir.mkdir(parents=True, exist_ok=True)
        path = self.runtime_dir / "registry.sock"
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen(128)
            self.undo.enter_context(socket.socket(socket.AF_UNIX)).connect(str(path))
            activate = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null'
            registry = self.programs / "humanwork-sandbox-registry"
            self.popen(["sh", "-c", activate, "sh", registry, "--standalone"], stdin=listener)
        wait_until(self._registry_runs, "the registry to start")
        self._holds_registry = True

    def _join_registry(self) -> bool:
        """A registry that sandboxctl started exits once it is idle. This keeps it, or returns False if it is too late."""
        if not self._holds_registry:
            folder = os.open(self.runtime_dir, os.O_RDONLY)
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as undo:
                undo.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)  # The registry takes this lock while it decides to exit.
                self.undo.enter_context(socket.socket(socket.AF_UNIX)).connect(str(self.runtime_dir / "registry.sock"))
                self._holds_registry = True
        return self._holds_registry

    def _registry_runs(self) -> bool:
        return "humanwork-sandbox-registry" in self._tagged().values()

    def _tagged(self) -> dict[int, str]:
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f" {self._tag} " in (entry / "limits").read_text():
                    if name := (entry / "cmdline").read_bytes().partition(b"\0")[0]:  # A zombie has none.
                        found[int(entry.name)] = os.path.basename(os.fsdecode(name))
        return found

    def _end_all(self) -> None:
        self._holds_registry = False
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            for pid in self._tagged():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal_number)
            with contextlib.suppress(AssertionError):
                wait_until(lambda: not self._tagged(), timeout=10)
                return


def _assert_no_reports(folder: Path) -> None:
    reports = [path.read_text(errors="replace") for path in folder.iterdir()]
    assert not reports, "a sanitizer reported:\n" + "\n".join(reports)
