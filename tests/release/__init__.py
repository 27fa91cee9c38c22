"""What the release made, for the tests of the two promises. docs/testing.md lists the fixtures."""

import json
import lzma
import tarfile
from dataclasses import dataclass
from pathlib import Path

from harness.schema import Json

FIXTURES = Path(__file__).with_name("fixtures")

ORG, RUN = "org_release", "run_release"
IN_FLIGHT = "op_in_flight"  # This operation was still running when the registry's state was copied.


@dataclass(frozen=True)
class Exchange:
    """A dispatch as it was sent, the release's result, and what the release's verifier said of that result."""

    dispatch: str
    result: Json
    verdict: Json


def read_lines(name: str) -> list[Json]:
    return [json.loads(line) for line in lzma.decompress((FIXTURES / name).read_bytes()).splitlines()]


def exchanges() -> dict[str, Exchange]:
    """Each by its operation's id, in the order in which they ran."""
    return {line["result"]["id"]: Exchange(**line) for line in read_lines("results.jsonl.xz")}


def unpack(name: str, folder: Path) -> Path:
    with tarfile.open(FIXTURES / name) as archive:
        archive.extractall(folder)
    return folder
