import contextlib
import subprocess

import pytest

from harness import CHECKOUT

pytest_plugins = ["harness.plugin"]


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
    """A tar file of a minimal Debian, from this host's own mirrors."""
    path = tmp_path_factory.mktemp("base") / "debian.tar"
    targets = ["--format", "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian", "Identifier: Packages", "Component: main"]
    sources = subprocess.check_output(["apt-get", "indextargets", *targets], text=True)
    options = subprocess.check_output(["apt-config", "dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date"], text=True)
    command = ["mmdebstrap", "--quiet", "--variant=apt", "--include=mount,sudo", f"--aptopt={options}#", "bookworm", path, "-"]
    subprocess.run(command, input=sources, text=True, check=True)
    return path
