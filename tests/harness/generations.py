"""A tree in numbered generations, which differ in every file's bytes and mode and in every link's target.

It is also a program for a sandbox, so it imports nothing of ours. `write N` turns the folder `tree` into generation N,
and `describe` prints that folder as JSON.
"""

import hashlib
import json
import os
import shutil
import stat
import sys
from pathlib import Path

FOLDERS, FILES_IN_A_FOLDER = 6, 50
MODES = (0o644, 0o600, 0o755)


def write(tree: Path, generation: int) -> None:
    for number in range(FOLDERS):
        folder = tree / f"folder{number}"
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700 if (generation + number) % 2 else 0o755)
        for index in range(FILES_IN_A_FOLDER):
            file = folder / f"file{index:02}"
            file.write_text(f"{generation} {number} {index}\n" * 500)
            file.chmod(MODES[(generation + index) % len(MODES)])
        (folder / "link").unlink(missing_ok=True)
        (folder / "link").symlink_to(f"file{generation:02}")

    # Each generation also has a folder that no other has.
    for earlier in list(tree.glob("only-in-*")):
        shutil.rmtree(earlier)
    own = tree / f"only-in-{generation}"
    own.mkdir()
    own.chmod(0o750)
    (own / "link").symlink_to("../folder0")


def describe(tree: Path) -> dict[str, str]:
    """Gives each entry's type and mode as ls shows them, followed by a file's hash or a link's target."""
    found = {}
    for folder, subfolders, files in os.walk(tree):
        for name in subfolders + files:
            path = Path(folder, name)
            mode = path.lstat().st_mode
            content = hashlib.sha256(path.read_bytes()).hexdigest()[:16] if stat.S_ISREG(mode) else ""
            found[str(path.relative_to(tree))] = f"{stat.filemode(mode)} {os.readlink(path) if stat.S_ISLNK(mode) else content}"
    return found


def expected(scratch: Path, generation: int) -> dict[str, str]:
    """Describes a plain folder that holds this generation."""
    write(scratch / str(generation), generation)
    return describe(scratch / str(generation))


def command(*arguments: object) -> list[str]:
    return ["python3", "-c", Path(__file__).read_text(), *map(str, arguments)]


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path("tree"), int(sys.argv[2]))
    else:
        print(json.dumps(describe(Path("tree"))))
