import contextlib
import subprocess

import pytest

from disks import ext4_state
from harness.installed import InstalledSandbox

pytest_plugins = ["harness.plugin"]


@pytest.fixture(scope="class", params=["xfs", "ext4"])
def filesystem(request):
    """Runs a class of tests with the state directory on each kind of filesystem."""
    host = InstalledSandbox()
    host.assert_nothing_left()
    with host.undo, ext4_state(host) if request.param == "ext4" else contextlib.nullcontext():
        assert subprocess.check_output(["findmnt", "-no", "FSTYPE", host.root], text=True).split()[-1] == request.param
        yield request.param
