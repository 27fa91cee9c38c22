"""The file that a smoke leaves."""

import hashlib
import json
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from smoke.worker import Json

VERSION = 1


def utc_now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def _portable(value: Any) -> Any:
    """Without control characters and fractions, every JSON writer gives the same canonical bytes."""
    if isinstance(value, dict):
        return {printable(key): _portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    return printable(str(value)) if isinstance(value, (str, float)) else value


def seal(body: Json) -> Json:
    """Adds the hash of the rest. It shows an accident; what vouches for a smoke is the attestation."""
    body = _portable(body)
    canonical = json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return {**body, "hash": f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"}


def write(path: Path, artifact: Json) -> None:
    path.write_text(json.dumps(artifact, indent=2) + "\n")
