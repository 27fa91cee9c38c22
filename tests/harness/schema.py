"""Holds every result that a test sees to the published schema."""

import functools
import json
from typing import Any

from harness.paths import CHECKOUT

Json = dict[str, Any]

SCHEMA = CHECKOUT / "policy/protocol.schema.json"


@functools.cache
def _result_validator() -> Any:
    import jsonschema  # Slow to load under emulation, and not every test needs it.

    schema = json.loads(SCHEMA.read_text())
    definitions = {"$defs": schema["$defs"], "$ref": "#/$defs/result"}
    return jsonschema.validators.validator_for(schema)(definitions)


def is_result(document: object) -> bool:
    return isinstance(document, dict) and "sandboxBackend" in document and "status" in document


def check_result(result: Json) -> Json:
    if SCHEMA.exists():
        faults = [f"{e.json_path}: {e.message[:300]}" for e in _result_validator().iter_errors(result)]
        assert not faults, "the result breaks the schema: " + "; ".join(faults)
    return result


def parse_reply(line: str | bytes) -> Json:
    """Parses a result, an event or the answer to a control object."""
    document: Json = json.loads(line)
    return check_result(document) if is_result(document) else document
