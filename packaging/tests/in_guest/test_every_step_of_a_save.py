"""Every step of tests/e2e/test_save_faults.py on each filesystem. tests/run takes only an even spread of them, on XFS."""

import os
import subprocess
import sys

import pytest

from harness import CHECKOUT
from harness.paths import INSTALLED

pytestmark = [pytest.mark.both_backends, pytest.mark.skipif(not INSTALLED, reason="needs the units; use test_store_faults.py")]


@pytest.mark.usefixtures("filesystem")
class TestOnEachFilesystem:
    def test_a_kill_or_a_full_disk_leaves_the_old_tree_or_the_new_one(self):
        sweep = [sys.executable, "-m", "pytest", "-sq", "tests/e2e/test_save_faults.py"]
        assert subprocess.run(sweep, cwd=CHECKOUT, env=os.environ | {"FAULT_SWEEP_STEPS": "all"}).returncode == 0
