"""What a newcomer does, on a Debian that has nothing but apt and sudo."""

import shutil
import subprocess
import time

import pytest

from harness import CHECKOUT

# The kernel gives no user namespace to a process in a chroot, so this makes the folder a true root.
ENTER = """
mount --bind "$0" "$0" && cd "$0" && mount -t proc proc proc && mount --rbind /dev dev && mount --rbind -o ro /sys sys
pivot_root . mnt && umount --lazy /mnt && exec env -i PATH=/usr/sbin:/usr/bin "$@"
"""


@pytest.mark.parametrize("user", ["root", "someone"])
def test_quickstart_and_an_install_from_a_clone(bare_debian, tmp_path, user):
    def inside(script, user=user):
        namespaces = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        command = [*namespaces, "sh", "-ec", ENTER, tmp_path, "runuser", "--login", user, "--command", script]
        return subprocess.check_output(command, text=True)

    subprocess.run(["tar", "-C", tmp_path, "-xf", bare_debian], check=True)
    for name in ("/etc/resolv.conf", "/etc/hosts"):
        shutil.copy(name, tmp_path / "etc")
    subprocess.run(["git", "clone", "--quiet", f"file://{CHECKOUT}", tmp_path / "srv/checkout"], check=True)
    (tmp_path / "etc/sudoers.d/someone").write_text("someone ALL=(ALL) NOPASSWD: ALL\n")
    inside(f"useradd --create-home someone && chown -R {user} /srv/checkout", "root")

    started = time.monotonic()
    output = inside("/srv/checkout/packaging/quickstart")
    print(f"{output}\nquickstart took {time.monotonic() - started:.0f} s")
    assert '"stdout": "42\\n"' in output and "NO_GO" in output.splitlines()[-1]

    inside("cmake --install /srv/checkout/build && rm -r /srv/checkout", "root")
    assert inside("sandboxctl run --dev -- python3 -c 'print(6*7)'") == "42\n"
    shutil.rmtree(tmp_path)
