import subprocess

import pytest

from harness import CHECKOUT

pytest_plugins = ["harness.plugin"]


@pytest.fixture(scope="session")
def deb():
    return CHECKOUT / subprocess.check_output([CHECKOUT / "packaging/build-deb"], text=True).strip()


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
