"""No process outlives a development supervisor that is killed during a launch.

Each test holds the launch still at one moment, with a wrapper around bwrap, and kills the supervisor then.
"""

import signal
from pathlib import Path

import pytest

from faults import Faults, Mode
from harness import PATIENCE_S
from harness.sandbox import Sandbox
from harness.waiting import wait_until

# bwrap writes to --info-fd after it has armed --die-with-parent, and before it lets its child go on.
# A full pipe holds it between the two.
HOLD_AFTER_CLONE = """#!/usr/bin/python3
import fcntl, os, sys
options = []
if sys.argv[1] != "--version":
    reader, writer = os.pipe2(0)
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    options = ["--info-fd", str(writer)]
os.execv("/usr/bin/bwrap", ["bwrap", *options, *sys.argv[1:]])
"""


def wrap_bwrap(sandbox: Sandbox, script: str) -> None:
    sandbox.set_host_env(HUMANWORK_SANDBOX_BWRAP=str(sandbox.override_file("bwrap", script, mode=0o755)))


def hold_if(condition: str) -> str:
    """A wrapper that waits for a child of its own, which has left the wrapper's process group."""
    return f'#!/bin/sh\nif {condition}; then /usr/bin/setsid -w /bin/sleep 600; fi\nexec /usr/bin/bwrap "$@"\n'


def asleep(sandbox: Sandbox, program: str) -> int:
    """Counts the processes of that name that wait in a system call."""
    count = 0
    for pid in (pid for pid, name in sandbox.processes().items() if name == program):
        try:
            count += "State:\tS" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            continue
    return count


@pytest.mark.parametrize(
    ("wrapper", "program", "count"),
    [
        pytest.param(hold_if('[ "$1" = --version ]'), "sleep", 1, id="while it is asked for its version"),
        pytest.param(hold_if('[ "$1" != --version ]'), "sleep", 1, id="before it starts"),
        pytest.param(HOLD_AFTER_CLONE, "bwrap", 2, id="while its child waits for it"),
    ],
)
def test_bwrap_ends_with_the_supervisor(sandbox: Sandbox, wrapper: str, program: str, count: int) -> None:
    wrap_bwrap(sandbox, wrapper)
    with sandbox.connect() as connection:
        connection.send(sandbox.exec_request(["true"]))
        wait_until(lambda: asleep(sandbox, program) == count, "the launch to stand still")
        assert connection.process
        connection.process.kill()
        sandbox.assert_nothing_left()


def test_a_spawner_does_not_go_on_without_its_supervisor(sandbox: Sandbox) -> None:
    faults = sandbox.undo.enter_context(Faults())
    switch = sandbox.config_dir / "hold"
    wrap_bwrap(sandbox, hold_if(f"[ -e {switch} ]"))

    def exit_status(mode: Mode, step: int = 0) -> int:
        faults.arm(mode, step)
        with sandbox.connect(env=faults.env) as connection:  # type: ignore[call-arg]
            connection.send(sandbox.exec_request(["true"]))
            assert connection.process
            return connection.process.wait(PATIENCE_S)

    for _ in range(2):  # The first fills the caches.
        assert exit_status(Mode.WATCH) == 0
    effects = faults.effects()
    # From the making of the lifeline to the spawner's report that the workspace is mounted.
    first = effects.index("socketpair")
    last = effects.index("sendmsg", effects.index("setsid"))

    switch.touch()
    for step in range(first + 1, last + 2):
        assert exit_status(Mode.KILL, step) == -signal.SIGKILL, faults.fired()
    sandbox.assert_nothing_left()
