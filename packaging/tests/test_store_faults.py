"""The slow tests of saves that meet a fault, on the installed units. They are in in_guest/."""

import subprocess

import pytest

from harness import CHECKOUT


@pytest.mark.parametrize("file", ["test_every_step_of_a_save.py", "test_full_store.py"])
def test_in_the_guest(build, file):
    tests = ["python3", "-m", "pytest", "-sv", f"packaging/tests/in_guest/{file}"]
    subprocess.run([CHECKOUT / "hostsmoke/vm", "run", "--", *tests], stdin=subprocess.DEVNULL, check=True)
