import contextlib
import functools
import subprocess

import pytest

from harness import CHECKOUT

pytest_plugins = ["harness.plugin", "disks"]
collect_ignore = ["in_guest"]  # A test of this folder runs those in a guest.


@pytest.fixture(scope="session")
def build():
    """A test that injects faults needs the tests' helper programs, which no package has."""
    subprocess.run(["cmake", "-B", "build", "-G", "Ninja", "-DBUILD_TESTING=ON", "."], cwd=CHECKOUT, check=True)
    subprocess.run(["cmake", "--build", "build"], cwd=CHECKOUT, check=True)


@pytest.fixture(scope="session")
def deb():
    return CHECKOUT / subprocess.check_output([CHECKOUT / "packaging/build-deb"], text=True).strip()


@pytest.fixture(scope="session")
def later_version(tmp_path_factory, deb):
    """Makes a later version of the package, in which every program differs. The block may change its files."""

    @contextlib.contextmanager
    def make(path):
        tree = tmp_path_factory.mktemp("package")
        subprocess.run(["dpkg-deb", "--raw-extract", deb, tree], check=True)
        subprocess.run(["sed", "-i", "s/^Version: .*/&+1/", tree / "DEBIAN/control"], check=True)
        (tree / "DEBIAN/md5sums").unlink()
        for program in tree.glob("opt/humanwork/sandbox-supervisor/bin/*"):
            program.write_bytes(program.read_bytes() + b"\0")
        tree.chmod(0o755)
        yield tree
        subprocess.run(["dpkg-deb", "--build", "--root-owner-group", "-Zgzip", tree, path], check=True)

    return make


@pytest.fixture(scope="session")
def bare_debian(tmp_path_factory):
    """Gives a tar file of a minimal Debian with that codename, from this host's own mirrors."""

    @functools.cache
    def make(codename):
        path = tmp_path_factory.mktemp("base") / "debian.tar"
        subprocess.run([CHECKOUT / "hostsmoke/guest/bootstrap", codename, path], check=True)
        return path

    return make
