"""Every step of tests/e2e/test_fault_sweep.py, of which tests/run takes only an even spread."""

import re
import subprocess

import pytest

from harness import CHECKOUT

SWEEP = ["env", "FAULT_SWEEP_STEPS=all", "/usr/bin/python3", "-m", "pytest", "-s", "tests/e2e/test_fault_sweep.py"]


@pytest.mark.parametrize("where", [[], ["hostsmoke/vm", "run", "--"]], ids=["development", "installed"])
def test_each_effect_fails_in_turn(build, where):
    done = subprocess.run([*where, *SWEEP], cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    assert done.returncode == 0
    swept = re.findall(r"(ONCE|LASTING), (\d+) of (\d+) effects", done.stdout)
    assert [mode for mode, steps, effects in swept if steps == effects] == ["ONCE", "LASTING"]
