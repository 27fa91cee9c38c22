"""The work of the coding loop: a real project in a git repository, and the commands that an agent might run on it."""

import contextlib
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

# The project is jsonschema with its own tests. The libraries that those import are kept in the repository too.
INSTALLED_PACKAGES = Path("/usr/lib/python3/dist-packages")
PACKAGES = ("jsonschema", "attr", "pyrsistent", "_pytest", "pytest", "pluggy", "packaging")

# Each change names the module that is edited, and the tests that are then run.
CHANGES = (
    ("exceptions", "exceptions"),
    ("_format", "format"),
    ("_types", "types"),
    ("_utils", "utils"),
    ("validators", "deprecations"),
    ("exceptions", "exceptions"),
    ("_validators", "validators"),
)


def _commands(changes: Sequence[tuple[str, str]]) -> Iterator[str]:
    yield "git status --short"
    yield "python3 -m venv --without-pip --system-site-packages .venv"
    for number, (module, tests) in enumerate(changes):
        yield f"sed -i '$a REVISION = {number}' jsonschema/{module}.py"
        yield f".venv/bin/python -m pytest -q jsonschema/tests/test_{tests}.py"
        yield "git diff"
        yield f"git commit -q -a -m 'Revise {module}'"
    yield "git log --stat -n 3"
    yield 'test -z "$(git status --short)"'


COMMANDS = list(_commands(CHANGES))

# The commands outside get what the runtimes give to those inside. No plugin of this machine's may add to the tests' work.
ENVIRONMENT = {"PATH": "/usr/bin", "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"}
PRELUDE = "export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; "
STATUS = "The exit status is "


def create(folder: Path) -> int:
    """Makes the repository, packed as a clone is, and returns the number of its files."""
    for name in PACKAGES:
        shutil.copytree(INSTALLED_PACKAGES / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "tests").symlink_to("jsonschema/tests")
    (folder / ".gitignore").write_text(".venv/\n__pycache__/\n")
    script = "git init -q -b main; git config user.name Bench; git config user.email bench@localhost"
    subprocess.run(
        ["sh", "-ec", f"{script}; git add .; git commit -q -m Start; git gc -q"], cwd=folder, env=ENVIRONMENT, check=True
    )
    return sum(path.is_file() for path in folder.rglob("*"))


@contextlib.contextmanager
def shell_outside(folder: Path, limited: Sequence[str]) -> Iterator[Callable[[str], float]]:
    """Gives a function that times a command. One shell starts them all, so none of them pays for entering the cgroup."""
    pipe = subprocess.PIPE
    with subprocess.Popen([*limited, "sh"], cwd=folder, env=ENVIRONMENT, stdin=pipe, stdout=pipe, text=True) as shell:

        def run(command: str) -> float:
            assert shell.stdin and shell.stdout
            output = ""
            began = time.perf_counter()
            print(f'sh -c {shlex.quote(PRELUDE + command)} </dev/null 2>&1; echo "{STATUS}$?"', file=shell.stdin, flush=True)
            while (line := shell.stdout.readline()) and STATUS not in line:
                output += line
            seconds = time.perf_counter() - began
            if not line.endswith(f"{STATUS}0\n"):
                raise RuntimeError(f"`{command}` failed outside the sandbox: {output}")
            return seconds

        yield run


def warm_caches(original: Path, copy: Path) -> None:
    """Runs a loop of one change, so that neither side has to read a program from the disk."""
    with shell_outside(shutil.copytree(original, copy, symlinks=True), []) as run:
        for command in _commands(CHANGES[:1]):
            run(command)
