"""What a coding agent does: many steps on one tree, and a later session that goes on from there."""

import io
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from harness.session import open_session
from outcomes import output

WHEEL = {
    "shout.py": "def loud(text): return text.upper()\ndef main(): print(loud('installed'))\n",
    "shout-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n",
    "shout-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "shout-1.0.dist-info/entry_points.txt": "[console_scripts]\nshout = shout:main\n",
    "shout-1.0.dist-info/RECORD": "",
}

CHECK = """
import sys, urllib.request, shout
page = urllib.request.urlopen("http://127.0.0.1:8000/current.txt").read().decode()
sys.exit(shout.loud(page) != sys.argv[1])
"""


def upload_repository(sandbox, folder, files, links={}):
    """Commits these files, and stores the repository as repo/."""
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        (folder / path).chmod(0o755 if content[:2] == "#!" else 0o644)
    for path, target in links.items():
        (folder / path).symlink_to(target)
    commit = "git init -q && git add -A && git -c user.name=Test -c user.email=test@localhost commit -qm Start"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    sandbox.ctl("put", "--org", sandbox.org_id, "--run", sandbox.run_id, folder, "repo", check=True)


class Repository:
    """A session that has checked repo/ out."""

    def __init__(self, sandbox, *programs):
        self.session = open_session(sandbox, "exec", "git", *programs, checkout=["repo/"])

    def run(self, *argv):
        return self.session.run(argv, cwd="/workspace/output/repo", timeoutMs=600_000)

    def __call__(self, *argv):
        return output(self.run(*argv))

    def edit(self, path, content):
        assert self.session.put(f"repo/{path}", content)["status"] == "ok"

    def close(self):
        assert self.session.close()["status"] == "ok"
        verdict = self.session.verify()
        assert (verdict["chainIsWhole"], verdict["records"]) == (True, len(self.session.results))


def wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in WHEEL.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_python_with_a_virtual_environment_and_a_server(sandbox, tmp_path):
    files = {".gitignore": "venv/\n", "check.py": CHECK, "pages/one.txt": "start", "shout-1.0-py3-none-any.whl": wheel()}
    upload_repository(sandbox, tmp_path, files, {"current.txt": "pages/one.txt", "dangling": "nowhere"})
    repo = Repository(sandbox, "python3")
    repo("python3", "-m", "venv", "venv")
    repo("exec", "venv/bin/pip", "install", "--no-index", "shout-1.0-py3-none-any.whl")
    serve = ["exec", "venv/bin/python", "-m", "http.server", "--bind", "127.0.0.1", "8000"]
    server = repo.session.start(serve, cwd="/workspace/output/repo")
    repo.session.await_output(server, "Serving HTTP")

    for round in range(7):
        assert repo.run("exec", "venv/bin/python", "check.py", f"ROUND {round}")["exitCode"] == 1
        repo.edit("pages/one.txt", f"round {round}")
        repo("exec", "venv/bin/python", "check.py", f"ROUND {round}")
        assert f"+round {round}\n" in repo("git", "diff")
        repo("git", "commit", "-qam", f"Round {round}")
    assert repo.session.control("readStep", id=server)["stderr"].count("GET /current.txt") == 14
    repo.session.control("signal", id=server, signal="SIGINT")
    assert repo.session.await_result(server)["exitCode"] == 0
    repo.close()

    repo = Repository(sandbox, "python3")
    assert repo("git", "status", "--porcelain") == ""
    assert repo("git", "rev-list", "--count", "HEAD") == "8\n"
    assert repo("exec", "venv/bin/shout") == "INSTALLED\n"
    repo.close()
    sandbox.assert_nothing_left()


def npm_package():
    files = {
        "package.json": '{"name": "tally", "version": "1.0.0", "bin": {"tally": "cli.js"}}',
        "cli.js": "#!/usr/bin/env node\nconsole.log(require(process.cwd() + '/index.js'))\n",
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content.encode()))
    return packed.getvalue()


@pytest.mark.skipif(not shutil.which("npm", path="/usr/bin"), reason="npm is not installed")
def test_npm_with_a_local_package_and_its_command(sandbox, tmp_path):
    files = {
        ".gitignore": "node_modules/\n",
        "package.json": '{"name": "app", "scripts": {"test": "tally"}}',
        "lib/main.js": "module.exports = 'start'",
        "tally.tgz": npm_package(),
    }
    upload_repository(sandbox, tmp_path, files, {"index.js": "lib/main.js"})
    repo = Repository(sandbox, "npm")
    repo("npm", "install", "--offline", "--no-audit", "--no-fund", "./tally.tgz")
    repo("git", "add", "-A")

    for round in range(8):
        repo.edit("lib/main.js", f"module.exports = {round}")
        test = ["npm", "--silent", "test"] if round % 4 == 0 else ["exec", "node_modules/.bin/tally"]
        assert repo(*test) == f"{round}\n"
        assert f"+module.exports = {round}\n" in repo("git", "diff")
        repo("git", "commit", "-qam", f"Round {round}")
    repo.close()

    repo = Repository(sandbox, "npm")
    assert repo("git", "status", "--porcelain") == ""
    assert repo("exec", "node_modules/.bin/tally") == "7\n"
    repo.close()


MAKEFILE = "app: main.o a.o b.o\n\t@echo $@; $(CC) -o $@ $^\n%.o: %.c\n\t@echo $@; $(CC) -c -o $@ $<\n"


@pytest.mark.both_backends
def test_make_rebuilds_only_what_changed(sandbox, tmp_path):
    files = {
        ".gitignore": "*.o\napp\n",
        "Makefile": MAKEFILE,
        "main.c": 'int a(void), b(void), printf(const char *, ...); int main(void) { printf("%d", a() + b()); }',
        "a.c": "int a(void) { return 0; }",
        "vendor/b.c": "int b(void) { return 100; }",
    }
    upload_repository(sandbox, tmp_path, files, {"b.c": "vendor/b.c"})
    repo = Repository(sandbox, "make")
    assert repo("make").split() == ["main.o", "a.o", "b.o", "app"]

    for round in range(1, 7):
        repo.edit("a.c", f"int a(void) {{ return {round}; }}")
        assert repo("make").split() == ["a.o", "app"]
        assert repo("exec", "./app") == str(100 + round)
        assert f"return {round};" in repo("git", "diff")
        repo("git", "commit", "-qam", f"Round {round}")
    repo.close()

    repo = Repository(sandbox, "make")
    assert repo("git", "status", "--porcelain") == ""
    assert "up to date" in repo("make")
    repo.edit("vendor/b.c", "int b(void) { return 200; }")
    assert repo("make").split() == ["b.o", "app"]
    repo.close()
    sandbox.assert_nothing_left()
