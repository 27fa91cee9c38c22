"""Asks a registry for its leases, over its private socket."""

import json
import subprocess
from pathlib import Path

_REGISTRY = ["org.humanwork.Sandbox1", "/org/humanwork/Sandbox1", "org.humanwork.Sandbox1.Registry"]


def held_leases(runtime_dir: Path) -> list[str]:
    address = f"--address=unix:path={runtime_dir}/registry.sock"
    call = subprocess.run(["busctl", address, "--json=short", "call", *_REGISTRY, "ListLeases"], capture_output=True)
    if call.returncode != 0:
        return [f"a registry that does not answer: {call.stderr!r}"]
    return [f"lease {lease}" for lease in json.loads(call.stdout)["data"][0]]
