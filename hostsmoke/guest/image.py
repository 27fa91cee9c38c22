"""The guest's root image, cached outside the checkout under a hash of what goes into it."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "humanwork-sandbox"


def _packages() -> list[str]:
    lists = [CHECKOUT / f"packaging/packages/{name}.txt" for name in ("runtimes", "guest")]
    return sorted({line for path in lists for line in path.read_text().splitlines() if not line.startswith("#")})


def location() -> Path:
    overlay = sorted(path for path in (HERE / "overlay").rglob("*") if path.is_file())
    recipe = b"".join(path.read_bytes() for path in [HERE / "build-image", *overlay])
    return CACHE / f"image-{hashlib.sha256(recipe + ' '.join(_packages()).encode()).hexdigest()[:16]}"


def ensure() -> Path:
    subprocess.run([CHECKOUT / "packaging/install-packages", "vm"], check=True, stdout=sys.stderr)
    image = location()
    if image.exists():
        return image

    log = CACHE / "build-image.log"
    print(f"Building the test VM's image, which takes some minutes. The log is {log}", file=sys.stderr)
    for outdated in CACHE.glob("image-*"):
        shutil.rmtree(outdated, ignore_errors=True)
    partial = CACHE / "image-partial"
    partial.mkdir(exist_ok=True)
    as_root = ["sudo"] if os.getuid() else []
    with log.open("w") as out:
        command = [*as_root, str(HERE / "build-image"), str(partial), *_packages()]
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out).returncode != 0:
            raise OSError("the image could not be built:\n" + log.read_text()[-2000:])
    return partial.rename(image)
