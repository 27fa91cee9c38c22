"""packaging/source-commit says which commit a build is of."""

import os
import shutil
import subprocess

import pytest

from harness import CHECKOUT

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def shell(folder, script):
    names = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env = names | {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=env, text=True).strip()


@pytest.fixture
def commit(tmp_path):
    (tmp_path / "packaging").mkdir()
    for name in (".gitattributes", "packaging/source-commit"):
        shutil.copy(CHECKOUT / name, tmp_path / name)
    (tmp_path / "packaging/commit").write_text("$Format:%H$\n")
    return shell(tmp_path, "mkdir src; touch src/a.c; git init -q; git add .; git commit -qm first; git rev-parse HEAD")


@pytest.mark.parametrize(
    "edit, suffix",
    [
        ("true", ""),
        ("touch notes.txt", ""),
        ("echo > src/a.c", "-dirty"),
        ("touch src/new.c", "-dirty"),
        ("git rm -q src/a.c", "-dirty"),
    ],
)
def test_a_checkout_is_its_commit_until_a_source_differs(tmp_path, commit, edit, suffix):
    assert shell(tmp_path, f"{edit}; packaging/source-commit") == commit + suffix


def test_an_archive_knows_its_commit(tmp_path, commit):
    assert shell(tmp_path, "git archive --prefix=copy/ HEAD | tar x; copy/packaging/source-commit") == commit


def test_a_bare_copy_does_not_borrow_the_commit_of_a_repository_around_it(tmp_path, commit):
    assert shell(tmp_path, "mkdir copy; cp -r packaging copy; copy/packaging/source-commit") == "unknown"
