"""Health says NO_GO, with the cause, on a host where operations would fail or run with less."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE_S, helper


def under(sandbox, host, *args):
    command = [helper("under-filter"), host, *sandbox.command(*args)]
    process = sandbox.popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    return json.loads(process.communicate(timeout=PATIENCE_S)[0])


def check_under(sandbox, host, name):
    primitives = under(sandbox, host, "doctor", "--json")["checks"]["hostPrimitives"]
    (check,) = (check for check in primitives["checks"] if check["name"] == name)
    return check, primitives["operable"]


def test_a_kernel_without_landlock_runs_operations_and_says_so(sandbox):
    check, operable = check_under(sandbox, "landlock-absent", "landlock")
    assert (check["status"], check["detail"], operable) == ("SKIPPED", "kernel_unsupported", True)

    result = under(sandbox, "landlock-absent", "run", "--json", "true")
    assert (result["status"], result["landlock"]["reason"]) == ("ok", "kernel_unsupported")


def test_landlock_that_is_only_disabled_stops_the_host(sandbox):
    check, operable = check_under(sandbox, "landlock-disabled", "landlock")
    assert (check["status"], operable) == ("NO_GO", False)
    assert "disabled" in check["detail"] and "lsm=" in check["cure"]

    result = under(sandbox, "landlock-disabled", "run", "--json", "echo", "ran")
    assert (result["reason"], result["stdout"]) == ("sandbox_setup_failed", "")
    assert "Landlock" in result["message"] and "disabled" in result["message"]


def test_an_outer_seccomp_listener_is_named(sandbox):
    check, operable = check_under(sandbox, "listener", "seccomp")
    assert (check["status"], operable) == ("NO_GO", False)
    assert "listener" in check["detail"] and "container" in check["cure"]

    result = under(sandbox, "listener", "run", "--json", "echo", "ran")
    assert (result["reason"], result["stdout"]) == ("sandbox_setup_failed", "")
    assert "outer filter" in result["message"]


def test_a_browser_that_was_replaced_is_not_taken_for_the_one_that_passed(sandbox):
    def browser_check(**options):
        primitives = sandbox.control({"control": "health", **options})["checks"]["hostPrimitives"]
        return next(check["status"] for check in primitives["checks"] if check["name"] == "browser"), primitives["operable"]

    folder = Path(sandbox.undo.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    folder.chmod(0o755)
    browser = shutil.copy("/usr/bin/true", folder / "browser")
    sandbox.add_runtime("chromium", {"entryPoints": {"chromium": str(browser)}, "uses": ["system"]})
    assert browser_check(thorough=True) == browser_check() == ("GO", True)

    shutil.copy("/usr/bin/false", browser)
    assert browser_check() == ("SKIPPED", True)
    assert browser_check(thorough=True) == ("NO_GO", False)
