"""The host changes just as a sandbox is launched. A wrapper around bwrap makes the change at that moment."""

import shlex
import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def place():
    """Under another top folder than the wrapper, and open to the sandbox's user."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


def at_launch(sandbox, *command, bwrap="/usr/bin/bwrap"):
    script = f'#!/bin/sh\n[ "$1" = --version ] || {shlex.join(map(str, command))}\nexec {bwrap} "$@"\n'
    sandbox.set_host_env(HUMANWORK_SANDBOX_BWRAP=str(sandbox.override_file("bwrap", script, mode=0o755)))


def test_a_wrapper_finds_its_bwrap_anywhere(sandbox, place):
    at_launch(sandbox, "true", bwrap=shutil.copy("/usr/bin/bwrap", place))
    assert sandbox.run(["true"])["status"] == "ok"


def test_a_program_that_is_no_longer_the_one_that_was_hashed_does_not_run(sandbox, place):
    program, upgrade = (shutil.copy("/usr/bin/perl", place / name) for name in ("large", "upgrade"))
    sandbox.add_runtime("large", {"entryPoints": {"large": str(program)}, "uses": ["system"]})
    at_launch(sandbox, "/bin/mv", "-f", upgrade, program)

    result = sandbox.run(["large", "-e", "print 1"])
    assert (result["reason"], result["stdout"]) == ("sandbox_setup_failed", "")
    assert "a program was replaced" in result["message"]
    sandbox.assert_nothing_left()


def test_a_policy_that_breaks_during_a_health_check_does_not_lose_the_answer(sandbox, place):
    (place / "runtime.json").write_text("{}")
    (place / "broken.json").write_text("{")
    sandbox.override_file("runtimes/linked.json", "{}").unlink()
    (sandbox.config_dir / "runtimes/linked.json").symlink_to(place / "runtime.json")
    at_launch(sandbox, "/bin/mv", "-f", place / "broken.json", place / "runtime.json")

    assert "hostPrimitives" in sandbox.control({"control": "health"})["checks"]
    assert "runtimes/linked.json:1" in sandbox.run(["true"])["message"]
