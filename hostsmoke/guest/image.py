"""The guests' root images, each cached outside the checkout under a hash of what goes into it."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "humanwork-sandbox"


@dataclass(frozen=True)
class System:
    """What a guest runs."""

    prefix: str  # of its image's name in the cache
    lists: tuple[str, ...]  # in packaging/packages/
    script: str = "build-image"
    debian13: bool = False  # otherwise it is the host's own release
    machine: str = "x86_64"


SYSTEMS = {
    "host": System("image", ("runtimes", "guest")),
    "debian13": System("debian13", ("small-guest", "debian13-guest", "build"), debian13=True),
    "arm64": System("arm64", ("small-guest", "arm64-guest"), "extract-image", debian13=True, machine="aarch64"),
}


def _packages(system: System) -> list[str]:
    lists = [CHECKOUT / f"packaging/packages/{name}.txt" for name in system.lists]
    return sorted({line for path in lists for line in path.read_text().splitlines() if not line.startswith("#")})


def location(system: System) -> Path:
    overlay = sorted(path for path in (HERE / "overlay").rglob("*") if path.is_file())
    recipe = b"".join(path.read_bytes() for path in [HERE / system.script, *overlay])
    digest = hashlib.sha256(recipe + " ".join(_packages(system)).encode()).hexdigest()
    return CACHE / f"{system.prefix}-{digest[:16]}"


def _build(system: System, folder: Path) -> None:
    log = CACHE / f"build-{system.prefix}.log"
    print(f"Building the test VM's image, which takes some minutes. The log is {log}", file=sys.stderr)
    if system.debian13:
        command = [str(HERE / "build-in-debian13"), system.script, str(folder), *system.lists]
    else:
        command = [str(HERE / system.script), str(folder), *_packages(system)]
    as_root = ["sudo"] if os.getuid() else []
    with log.open("w") as out:
        if subprocess.run([*as_root, *command], stdin=subprocess.DEVNULL, stdout=out, stderr=out).returncode != 0:
            raise OSError("the image could not be built:\n" + log.read_text()[-2000:])


def ensure(system: System) -> Path:
    """Builds the image unless it is cached. That has a lock of its own, so a guest may run meanwhile."""
    emulator = ["qemu-system-arm"] if system.machine == "aarch64" else []
    subprocess.run([CHECKOUT / "packaging/install-packages", "vm", *emulator], check=True, stdout=sys.stderr)
    image = location(system)
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"build-{system.prefix}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            partial = CACHE / f"partial-{system.prefix}"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(exist_ok=True)
            _build(system, partial)
            partial.rename(image)
    return image


def drop_outdated(system: System) -> None:
    """Deletes the system's other images, and none of another system's. No guest may be running."""
    for image in CACHE.glob(f"{system.prefix}-*"):
        if image != location(system):
            shutil.rmtree(image, ignore_errors=True)
