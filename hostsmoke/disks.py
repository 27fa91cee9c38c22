"""Ways for a test to change the disk of the state directory."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.installed import InstalledSandbox

SPARE_DISK = Path("/dev/disk/by-id/virtio-spare")


@contextlib.contextmanager
def ext4_state(host: InstalledSandbox, *mkfs_options: str) -> Iterator[None]:
    if not SPARE_DISK.exists():
        pytest.skip("needs the test VM's spare disk")
    subprocess.run(["mkfs.ext4", "-qF", "-O", "quota,project", "-E", "nodiscard", *mkfs_options, SPARE_DISK, "8G"], check=True)
    subprocess.run(["mount", "-o", "prjquota", SPARE_DISK, host.root], check=True)
    try:
        host.ctl("setup", "--storage-only", check=True)
        yield
    finally:
        host.stop_worker()
        subprocess.run(["umount", "--lazy", host.root], check=True)


def fill(sandbox: InstalledSandbox, leaving: int) -> Path:
    """Takes all but this many bytes of the disk, and returns the file that holds them."""
    path = sandbox.root / "filler"
    sandbox.undo.callback(path.unlink, missing_ok=True)
    disk = os.statvfs(sandbox.root)
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, disk.f_bavail * disk.f_frsize - leaving)
    return path
