"""The first promise: a program that was written against the release keeps working.

These tests compare this build with what the release recorded. packaging/tests runs the release's own programs.
"""

import json

import jsonschema
import pytest

from harness import BUILD, CHECKOUT, check_result
from harness.internet import make_internet
from harness.worker import serve
from release import FIXTURES, exchanges, interface, unpack
from release.record import Origin

EXCHANGES = exchanges()

# The release's verifier lets these objects gain fields, and no others.
OPEN = ("usage", "enforcement", "proxy", "artifactReadPayload", "artifactWritePayload", "browserPayload")

# The same dispatch gives the same values in these fields, on any host and with either backend.
REPEATABLE = """schemaVersion eventType id orgId runId correlationId op status reason stdout stderr stdoutBase64
    stderrBase64 stdioTruncated requestHash requestedNetwork effectiveNetwork""".split()


def missing(kind, lines):
    released = {line for line in (FIXTURES / "interface.txt").read_text().splitlines() if line.startswith(kind)}
    assert released
    return sorted(released - set(lines))


def saved(result):
    return {entry["path"]: entry["sha256"] for entry in result["artifacts"] if "sha256" in entry}


def test_the_library_exports_every_symbol():
    assert missing("symbol", interface.symbols(BUILD / "lib/libhumanwork-sandbox.so.1")) == []


def test_sandboxctl_has_every_command_and_option():
    assert missing("command", interface.commands(BUILD / "bin/sandboxctl")) == []


def test_the_registry_has_every_bus_member(sandbox):
    serve(sandbox, standbys=0)
    assert missing("bus", interface.bus_members(sandbox.runtime_dir)) == []


def test_the_worker_has_every_route():
    """The worker's own tests hold the server to this document."""
    assert missing("route", interface.routes(CHECKOUT / "docs/openapi.json")) == []


def test_the_schema_accepts_the_releases_results():
    assert [check_result(exchange.result)["id"] for exchange in EXCHANGES.values()] == list(EXCHANGES)


@pytest.fixture(scope="module")
def replayed():
    """This build's result for each dispatch that the release answered, under the same operator's files."""
    with make_internet() as internet:
        sandbox = internet.sandbox
        unpack("policy.tar.xz", sandbox.config_dir)
        internet.allow("origin.test")
        internet.serve(Origin)
        sandbox.ctl("cancel", "op_cancelled", check=True)
        return {id: sandbox.dispatch(exchange.dispatch.encode()) for id, exchange in EXCHANGES.items()}


@pytest.fixture(scope="module")
def released_schema(tmp_path_factory):
    schema = json.loads((unpack("policy.tar.xz", tmp_path_factory.mktemp("release")) / "policy/protocol.schema.json").read_text())
    for name in OPEN:
        schema["$defs"][name].pop("additionalProperties", None)
    return jsonschema.validators.validator_for(schema)({"$defs": schema["$defs"], "$ref": "#/$defs/result"})


@pytest.mark.parametrize("id", EXCHANGES)
def test_a_dispatch_gets_the_answer_that_the_release_gave(replayed, released_schema, id):
    old, new = EXCHANGES[id].result, replayed[id]
    assert [f"{error.json_path}: {error.message}" for error in released_schema.iter_errors(new)] == []
    assert {field: new[field] for field in REPEATABLE} == {field: old[field] for field in REPEATABLE}
    if old["status"] == "ok" and old["op"] != "browser_action":  # What Chromium tries and logs changes with its version.
        assert (new["exitCode"], new["denials"]) == (old["exitCode"], old["denials"])
        assert (new["payload"] or {}).items() >= (old["payload"] or {}).items()
        assert saved(new) == saved(old)

    # The release's verifier works the record out from the result, and so needs it in just this form.
    old_record, new_record = old["receipt"]["record"], new["receipt"]["record"]
    assert (new["receipt"].keys(), new_record.keys()) == (old["receipt"].keys(), old_record.keys())
    assert new_record["digests"].keys() == old_record["digests"].keys()
    for field in ("stdout", "stderr", "stdoutBase64"):
        assert new_record["digests"][field] == old_record["digests"][field]
