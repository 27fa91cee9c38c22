"""Runs in the guest, and brings it to the worst moment for a power cut. Its one line of output says that the moment has come.

One operation then holds a slot with a file in it, the save of another is half applied, and a third has just been answered.
"""

import contextlib
import json
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from benchmark.stack import Json, Supervisor, expect, request
from harness import generations

STATE = Path("/var/lib/humanwork-sandbox")
ORG = "power_cut"
CUT_RUN, ANSWERED_RUN = "cut", "answered"
PATIENCE_S = 120
TRIES = 10


def spin_until(condition: Callable[[], object], what: str) -> None:
    """It does not sleep, because a save is applied within milliseconds."""
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_S} s for {what}")


def start(dispatch: Json) -> Supervisor:
    supervisor = Supervisor(Path("/run/humanwork-sandbox/supervisor.sock"))
    supervisor.socket.settimeout(PATIENCE_S)
    supervisor.send({"control": "events", "steps": True}, dispatch | {"orgId": ORG})
    supervisor.receive()  # The first event tells us the supervisor's pid.
    return supervisor


def finish(supervisor: Supervisor) -> None:
    while "event" in (reply := supervisor.receive()):
        pass
    expect(reply)


def start_save(run: str, generation: int) -> Supervisor:
    return start(request(*generations.command("write", generation), run=run, checkout=["tree/"] if generation else []))


def stop_in_mid_save(generation: int) -> Supervisor | None:
    """Saves this generation, and stops the supervisor with some files replaced and some not. None means it was too quick."""
    run = STATE / "runs" / ORG / CUT_RUN
    inodes = {file: file.stat().st_ino for file in sorted(run.glob("files/tree/folder*/file*"))}
    first = min(inodes)

    supervisor = start_save(CUT_RUN, generation)
    spin_until(lambda: first.stat().st_ino != inodes[first], "the first file to be replaced")
    os.kill(supervisor.pid, signal.SIGSTOP)
    with contextlib.suppress(FileNotFoundError):
        spin_until(lambda: ") T " in Path(f"/proc/{supervisor.pid}/stat").read_text(), "the supervisor to stop")
    if (run / "saving").exists() and any(file.stat().st_ino == inode for file, inode in inodes.items()):
        return supervisor

    with contextlib.suppress(ProcessLookupError):
        os.kill(supervisor.pid, signal.SIGCONT)
    finish(supervisor)
    return None


def main() -> None:
    for run in (CUT_RUN, ANSWERED_RUN):
        finish(start_save(run, 0))
    holder = start(request("perl", "-e", "open(my $file, '>', 'left'); sleep 500", run="holder"))
    spin_until(lambda: any(STATE.glob("slots/*/output/files/left")), "a file in a slot")

    for generation in range(1, TRIES + 1):
        if stopped := stop_in_mid_save(generation):
            break
    else:
        raise RuntimeError(f"none of {TRIES} saves was caught half applied")
    # The kernel may write the half-applied save to disk at any time. If it had not, the cut would simply undo it.
    os.sync()

    finish(start_save(ANSWERED_RUN, 1))
    with holder.socket, stopped.socket:  # An operation is cancelled when its connection closes.
        print(json.dumps({"cutGeneration": generation}), flush=True)
        time.sleep(PATIENCE_S)


if __name__ == "__main__":
    main()
