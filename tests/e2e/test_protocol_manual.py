"""docs/protocol.md and docs/sessions.md say what the supervisor does, and the schema describes each kind of reply."""

import json
import re

import pytest

from harness.manual import examples
from harness.paths import CHECKOUT
from harness.schema import SCHEMA, check_document

DEFS = json.loads(SCHEMA.read_text())["$defs"]
PAGE = "".join((CHECKOUT / "docs" / name).read_text() for name in ("protocol.md", "sessions.md"))
ANSWERS = {"listArtifacts": "artifactList", "deleteRun": "runDeletion", "runtimes": "runtimeList", "health": "health"}


def part_like(shown, actual):
    """As much of the actual reply as the page shows."""
    if isinstance(shown, dict):
        return {key: part_like(value, actual[key]) for key, value in shown.items()}
    if isinstance(shown, list):
        return [part_like(*pair) for pair in zip(shown, actual, strict=True)]
    return actual


def test_each_example_gets_the_reply_that_follows_it(sandbox):
    blocks = examples("protocol.md", "json")
    for request, shown in zip(blocks[::2], map(json.loads, blocks[1::2]), strict=True):
        message = json.loads(request)
        if "control" in message:
            reply = check_document(ANSWERS[message["control"]], sandbox.control(message))
        else:
            reply = sandbox.dispatch(request.encode())
        assert part_like(shown, reply) == shown, reply.get("message")


def test_the_page_names_every_field_reason_and_control():
    names = {*DEFS["control"]["properties"]["control"]["enum"], *DEFS["result"]["properties"]["status"]["enum"]}
    for name, definition in DEFS.items():
        if name in ("dispatch", "result", "cleanup", "landlock", "usage") or name.endswith(("Args", "Control")):
            names |= set(definition["properties"])
    for rule in DEFS["outcome"]["allOf"]:
        names |= set(rule["then"].get("properties", {}).get("reason", {}).get("enum", []))
    assert names - set(re.findall(r"`(\w+)`", PAGE)) == set()


@pytest.mark.parametrize("control", ["health", "runtimes"])
def test_the_answer_to_a_control_fits_the_schema(sandbox, control):
    check_document(ANSWERS[control], sandbox.control({"control": control}))


def test_events_fit_the_schema(sandbox):
    request = sandbox.exec_request(["python3", "-c", "import os; os.write(1, b'a\\xff'); os.write(2, b'b')"])
    prepare = {"control": "prepare", "op": "exec_argv", "allowedExecutables": request["allowedExecutables"]}
    connection = sandbox.connect()
    connection.send(prepare | {"acknowledge": True})
    kinds = {check_document("event", connection.receive())["event"]}
    connection.send({"control": "events", "steps": True})
    connection.send(request)
    while "event" in (line := connection.receive()):
        kinds.add(check_document("event", line)["event"])
    assert line["status"] == "ok", line["message"]
    assert kinds == {"prepared", "step", "stdout", "stderr"}
