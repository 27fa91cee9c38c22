"""Where the programs are, in a checkout. An installation has packaging/installed-paths.py in this file's place."""

import os
from pathlib import Path

_BUILD = Path(os.environ.get("HUMANWORK_TEST_BUILD", Path(__file__).resolve().parents[2] / "build")).resolve()

SANDBOXCTL = _BUILD / "bin/sandboxctl"
PROBE_PROGRAM = _BUILD / "lib/deny-probe"
