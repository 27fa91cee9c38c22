"""From the package to production, on a guest that has nothing else of ours. The steps are in in_guest/."""

import shutil
import subprocess

from harness import CHECKOUT

STEPS = "packaging/tests/in_guest/test_cutover_steps.py"


def test_an_operator_proves_a_host_and_opens_its_gate(deb, tmp_path):
    shutil.copy(deb, tmp_path / "package.deb")
    steps = ["python3", "-m", "pytest", "-sv", "--durations=0", "--durations-min=5", STEPS]
    subprocess.run([CHECKOUT / "hostsmoke/vm", "run", "--clean", "--share", tmp_path, "--", *steps], check=True)
