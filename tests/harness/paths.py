"""Where the code under test is."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HUMANWORK_TEST_BUILD", CHECKOUT / "build")).resolve()
INSTALLED = os.environ.get("HUMANWORK_TEST_BACKEND") == "installed"  # hostsmoke/vm sets it.


def helper(name: str) -> Path:
    """A program or library that was built for the tests alone."""
    return BUILD / "tests" / name
