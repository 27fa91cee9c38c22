import contextlib
import subprocess
from pathlib import Path

import pytest

from harness.installed import InstalledSandbox

pytest_plugins = ["harness.plugin"]

SPARE_DISK = Path("/dev/disk/by-id/virtio-spare")


@contextlib.contextmanager
def ext4_state(host):
    if not SPARE_DISK.exists():
        pytest.skip("needs the test VM's spare disk")
    subprocess.run(["mkfs.ext4", "-qF", "-O", "quota,project", "-E", "nodiscard", SPARE_DISK, "8G"], check=True)
    subprocess.run(["mount", "-o", "prjquota", SPARE_DISK, host.root], check=True)
    try:
        host.ctl("setup", "--storage-only", check=True)
        yield
    finally:
        host.stop_worker()
        subprocess.run(["umount", "--lazy", host.root], check=True)


@pytest.fixture(scope="class", params=["xfs", "ext4"])
def filesystem(request):
    """Runs a class of tests with the state directory on each kind of filesystem."""
    host = InstalledSandbox()
    host.assert_nothing_left()
    with host.undo, ext4_state(host) if request.param == "ext4" else contextlib.nullcontext():
        assert subprocess.check_output(["findmnt", "-no", "FSTYPE", host.root], text=True).split()[-1] == request.param
        yield request.param
