"""Where the programs are, in an installation."""

from pathlib import Path

_HOME = Path(__file__).resolve().parents[2]

SANDBOXCTL = _HOME / "bin/sandboxctl"
PROBE_PROGRAM = _HOME / "hostsmoke/deny-probe"
