"""Holds every result that a test sees, and every reply of a session, to the published schema."""

import functools
import json
from typing import Any

from harness.paths import CHECKOUT

Json = dict[str, Any]

SCHEMA = CHECKOUT / "policy/protocol.schema.json"

_BY_EVENT_TYPE = {
    "sandbox.session.opened": "sessionOpened",
    "sandbox.step.finished": "stepResult",
    "sandbox.session.saved": "sessionSaved",
    "sandbox.session.refused": "sessionRefusal",
}
# The answers to a session's controls have no eventType. Each is known by keys that no other reply has together.
_BY_KEYS = {
    "stepState": {"id", "nextOffset"},
    "sessionState": {"sessionId", "stepsTotal"},
    "inputTaken": {"id", "closed"},
    "signalSent": {"id", "signal"},
    "terminalResized": {"id", "columns"},
}


@functools.cache
def _validator(name: str) -> Any:
    import jsonschema  # Slow to load under emulation, and not every test needs it.

    schema = json.loads(SCHEMA.read_text())
    definitions = {"$defs": schema["$defs"], "$ref": f"#/$defs/{name}"}
    return jsonschema.validators.validator_for(schema)(definitions)


def check_document(name: str, document: Json) -> Json:
    """Checks a document against the schema's definition of this name."""
    if SCHEMA.exists():
        faults = [f"{e.json_path}: {e.message[:300]}" for e in _validator(name).iter_errors(document)]
        assert not faults, f"the document breaks the schema's {name}: " + "; ".join(faults)
    return document


def is_result(document: object) -> bool:
    """Whether this is a result of any form, or a session's refusal."""
    if not isinstance(document, dict) or "status" not in document:
        return False
    return "sandboxBackend" in document or document.get("eventType") == "sandbox.session.refused"


def check_result(result: Json) -> Json:
    return check_document(_BY_EVENT_TYPE.get(result.get("eventType", ""), "result"), result)


def parse_reply(line: str | bytes) -> Json:
    """Parses a result, a refusal, an event or the answer to a control object."""
    document: Json = json.loads(line)
    if is_result(document):
        return check_result(document)
    if not isinstance(document, dict) or "eventType" in document:
        return document
    if document.keys() == {"id", "state"} and document["state"] == "running":
        return check_document("stepStarted", document)
    name = next((name for name, keys in _BY_KEYS.items() if keys <= document.keys()), None)
    return check_document(name, document) if name else document
