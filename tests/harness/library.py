"""libhumanwork-sandbox, by way of tests/library/use-library.c."""

import json
import subprocess
from collections.abc import Sequence

from harness.paths import helper
from harness.sandbox import Argument, Sandbox
from harness.schema import Json


def use_library(sandbox: Sandbox, *args: Argument, lines: Sequence[str] = ()) -> tuple[list[Json], str]:
    """Returns a verdict for each result, and standard error."""
    command = [helper("use-library"), *args]
    done = subprocess.run(command, env=sandbox.env, input="\n".join(lines), capture_output=True, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr
