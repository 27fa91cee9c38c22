"""The verifier and the library, on real results of the production backend."""

import json

import pytest

from harness.library import use_library

# Output that is not text, a file, and a refused call, so that each part of the result has something in it.
BUSY = r"""
import os, sys
open("made", "w").write("x")
try: os.chroot("/")
except OSError: pass
sys.stdout.buffer.write(b"caf\xc3\xa9 \x1f\x7f\xff\0")
sys.stderr.write("\U0001f600\u2028")
"""


@pytest.fixture(scope="module")
def good(shared_sandbox):
    request = shared_sandbox.exec_request(["python3", "-ISc", BUSY], network="proxy-only")
    result = shared_sandbox.dispatch(request)
    assert result["status"] == "ok" and result["artifacts"] and result["denials"]["syscalls"] and result["proxy"]
    return request, result


def places(value, place=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*place, key)
        yield from places(child, (*place, key))


def other_than(value):
    """Of the same type and form, so that it is no mere type error."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, str):
        return value[:-1] + ("1" if value.endswith("0") else "0")
    return [*value, 1] if isinstance(value, list) else {**value, "more": 1} if value else "0"


def tampered(value, place, remove):
    key, value = place[0], value.copy()
    if len(place) > 1:
        value[key] = tampered(value[key], place[1:], remove)
    elif remove:
        del value[key]
    else:
        value[key] = other_than(value[key])
    return value


def test_any_one_field_removed_or_altered_is_refused_by_name(shared_sandbox, good):
    request, result = good
    # One signature covers the whole record, so one of its fields can stand for all.
    chosen = [place for place in places(result) if place[0] != "receipt" or place[2:] in ((), ("exitCode",))]
    changes = [(place, remove) for place in chosen for remove in (True, False)]
    lines = [json.dumps(result), *(json.dumps(tampered(result, *change)) for change in changes)]
    policy = shared_sandbox.programs.parent / "policy"
    verdicts, errors = use_library(shared_sandbox, "verify", json.dumps(request), policy, shared_sandbox.config_dir, lines=lines)

    assert not errors and verdicts[0]["succeeded"] and verdicts[0]["record"] == result["receipt"]["record"]
    assert len(changes) > 200
    for (place, _), verdict in zip(changes, verdicts[1:], strict=True):
        assert (verdict["succeeded"], verdict["event"], verdict["http"]) == (False, "sandbox_capability.failed", 502)
        assert place[0] in [field.partition(".")[0] for field in verdict["fields"]], (place, verdict["fields"])
    print(f"{len(changes)} changes, all refused")


def test_sandboxctl_verify(shared_sandbox, good, tmp_path):
    request, result = good
    dispatch = tmp_path / "dispatch.json"
    dispatch.write_text(json.dumps(request) + "\n")

    def verify(document, *options):
        done = shared_sandbox.ctl("verify", "-", *options, input=json.dumps(document, indent=1, sort_keys=True))
        return done.returncode, [line.split()[0] for line in done.stdout.splitlines() if line.startswith("  ")]

    assert verify(result, "--dispatch", dispatch) == (0, [])
    assert verify(tampered(result, ("limits", "pidsMax"), False)) == (1, ["limits.pidsMax"])
    assert verify(result, "--production") == (1, ["cutover.status"])

    dispatch.write_text(json.dumps(request | {"args": {"argv": request["args"]["argv"][:1]}}))
    assert verify(result, "--dispatch", dispatch) == (1, ["requestHash"])

    with shared_sandbox.manifest() as manifest:
        manifest["limits"]["cpuPercent"] += 1
    assert verify(result) == (1, ["operationManifestHash", "limits.cpuMax"])
    assert verify(result, "--any-policy") == (0, [])


def test_the_library_runs_operations_and_maps_them_to_the_ledger(sandbox):
    def run(program):
        (verdict,), _ = use_library(sandbox, "run", json.dumps(sandbox.exec_request([program])))
        assert verdict["fields"] == []
        return verdict["succeeded"], verdict["event"], verdict["class"], verdict["http"]

    assert run("true") == (True, "sandbox_capability.succeeded", "", 200)
    assert run("sh") == (False, "sandbox_capability.blocked", "forbidden", 403)
