"""Makes seeded random changes to the working directory, and describes it.

The same text runs inside a sandbox and outside, so it uses only the standard library. Equal trees and seeds give equal
results, down to each time.
"""

import contextlib
import hashlib
import os
import random
import shutil
import stat
from collections.abc import Iterator

NAMES = [
    name.encode()
    for name in ("a", "a.b", "a-b", "ab", " ", "-rf", "é", "e\u0301", "名", "\\", "*", '"', "...", "n" * 255, "index")
]
BAD_NAMES = [b"\xff", b"line\nbreak", b"\x7f", b"\xed\xa0\x80"]
TARGETS = [*NAMES[:4], b".", b"..", b"/", b"/etc/passwd", b"../../../..", b"dangling/x", b"\xff\n", b"x/" * 2000]
FILE_MODES = [0o644, 0o600, 0o755, 0o444, 0o666, 0o000, 0o200, 0o111, 0o4755, 0o2644, 0o1644]
FOLDER_MODES = [0o755, 0o700, 0o555, 0o000, 0o1777, 0o2775]
SIZES = [0, 1, 100, 4096, 65536, 65537, 200_000]


def walk(folder: bytes = b".") -> Iterator[tuple[bytes, os.stat_result]]:
    """Yields each path, and its status before the walk, which opens every folder to its owner."""
    for name in sorted(os.listdir(folder)):
        path = os.path.normpath(os.path.join(folder, name))
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700:
            os.chmod(path, status.st_mode | 0o700)
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(path)


@contextlib.contextmanager
def opened(path: bytes, flags: int) -> Iterator[int]:
    """Opens a file whatever its mode is."""
    mode, needed = os.lstat(path).st_mode, 0o400 if flags == os.O_RDONLY else 0o600
    if mode & needed != needed:
        os.chmod(path, mode | needed)
    fd = os.open(path, flags)
    yield fd
    os.close(fd)
    if mode & needed != needed:
        os.chmod(path, mode)


def describe() -> dict[bytes, tuple[str, int, bytes | None]]:
    """Gives each path's mode, time, and hash or target."""
    found = {}
    for path, status in walk():
        content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
        if stat.S_ISREG(status.st_mode):
            with opened(path, os.O_RDONLY) as fd:
                content = hashlib.sha256(os.read(fd, 1 << 20)).digest()
        found[path] = (oct(status.st_mode), status.st_mtime_ns, content)
    for path, (mode, _, _) in reversed(found.items()):
        if stat.S_ISDIR(int(mode, 8)):
            os.chmod(path, int(mode, 8))
    return found


def remove(path: bytes) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def set_time(path: bytes, time_ns: int) -> None:
    os.utime(path, ns=(time_ns, time_ns), follow_symlinks=False)


def create(dice: random.Random, path: bytes) -> None:
    """Puts a new file, folder, link or FIFO in the place of whatever is there."""
    remove(path)
    kind = dice.choice("ffffddddllp")
    if kind == "d":
        os.mkdir(path)
    elif kind == "l":
        os.symlink(dice.choice([*TARGETS, os.path.basename(path)]), path)
    elif kind == "p":
        os.mkfifo(path)
    else:
        with open(path, "wb") as file:
            file.write(dice.randbytes(dice.choice(SIZES)))
        os.chmod(path, dice.choice(FILE_MODES))
    set_time(path, dice.randrange(2 * 10**18))


def rewrite(dice: random.Random, path: bytes) -> None:
    """Changes a file's bytes, and leaves its size and its time as they were."""
    status = os.lstat(path)
    with opened(path, os.O_WRONLY) as fd:
        os.write(fd, dice.randbytes(min(status.st_size, 8)))
    os.chmod(path, status.st_mode)  # A write clears the set-id bits, unless root makes it.
    set_time(path, status.st_mtime_ns)


def change_once(dice: random.Random) -> None:
    found = dict(walk())
    folders = [b".", *(path for path, status in found.items() if stat.S_ISDIR(status.st_mode) and len(path) < 300)]
    files = [path for path, status in found.items() if stat.S_ISREG(status.st_mode)]
    name = dice.choice(BAD_NAMES if dice.random() < 0.02 else NAMES)
    new, old = os.path.normpath(os.path.join(dice.choice(folders), name)), dice.choice([*found] or [b"a"])
    are_apart = not (new + b"/").startswith(old + b"/") and not old.startswith(new + b"/")

    action = dice.choice(["create"] * 5 + ["rewrite"] * 2 + ["replace", "remove", "rename", "hard link", "mode", "time"])
    if action == "create" or not files:
        create(dice, new)
    elif action == "rewrite":
        rewrite(dice, dice.choice(files))
    elif action == "replace":
        create(dice, old)
    elif action == "remove":
        remove(old)
    elif action == "rename" and are_apart and len(new) + max(map(len, found)) < 1000:
        remove(new)
        os.rename(old, new)
    elif action == "hard link" and not os.path.lexists(new):
        os.link(dice.choice(files), new)
    elif action == "mode":
        os.chmod(dice.choice(files), dice.choice(FILE_MODES))
    elif action == "time":
        set_time(old, dice.randrange(2 * 10**18))


def change(seed: int, count: int) -> None:
    dice, before = random.Random(seed), dict(walk())
    for _ in range(count):
        change_once(dice)

    # Folders come last. Each keeps its old mode and time or gets new ones, whatever the clock has done to it.
    for path, status in reversed([*walk()]):
        if stat.S_ISDIR(status.st_mode):
            old = before[path] if path in before and stat.S_ISDIR(before[path].st_mode) and dice.random() < 0.7 else None
            os.chmod(path, old.st_mode if old else dice.choice(FOLDER_MODES))
            set_time(path, old.st_mtime_ns if old else dice.randrange(2 * 10**18))
