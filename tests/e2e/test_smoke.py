"""hostsmoke/run where it must say NO_GO. hostsmoke/test_cutover.py has the GO."""

import json
import re
import socket
import subprocess

import pytest

from audit.programs import FORBIDDEN
from harness.attesting import Signer
from harness.paths import BUILD, CHECKOUT
from harness.worker import TOKEN, serve


def smoke(sandbox, output, url, command=CHECKOUT / "hostsmoke/run", **variables):
    path = f"{sandbox.programs}:{sandbox.env['PATH']}"
    env = sandbox.env | {"PATH": path, "SANDBOX_WORKER_URL": url, "SANDBOX_WORKER_TOKEN": TOKEN} | variables
    done = subprocess.run([command, "--output", output], env=env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(output.read_text())


def test_the_development_backend_is_no_go_and_cannot_be_attested(sandbox, tmp_path):
    status, artifact = smoke(sandbox, tmp_path / "smoke.json", serve(sandbox).url, ALLOW_NO_GO="1")
    checks = {check["name"]: check for check in artifact["checks"]}

    assert (status, artifact["status"], artifact["eligible"]) == (0, "NO_GO", False)
    # The browser needs proxy-only, which this stack was not given.
    assert {name for name in checks if checks[name]["status"] != "GO"} == {"host_primitives", "browser", "evidence"}
    assert "sandboxBackend is not linux-bwrap-supervisor" in checks["evidence"]["detail"]
    assert "the smoke said NO_GO" in Signer(sandbox, tmp_path, artifact).attempt().stderr


def test_a_wrong_token_is_named(sandbox, tmp_path):
    status, artifact = smoke(sandbox, tmp_path / "smoke.json", serve(sandbox).url, SANDBOX_WORKER_TOKEN="wrong")
    assert status == 1 and "SANDBOX_WORKER_TOKEN" in artifact["checks"][0]["detail"]


def test_without_a_worker_an_earlier_go_is_replaced(sandbox, tmp_path):
    output = tmp_path / "smoke.json"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url, allow, expected in ((f"http://127.0.0.1:{deaf.getsockname()[1]}", "0", 1), ("", "1", 0)):
            output.write_text('{"status": "GO"}')
            status, artifact = smoke(sandbox, output, url, ALLOW_NO_GO=allow)
            assert (status, artifact["status"]) == (expected, "NO_GO")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", path], check=True, stdout=subprocess.DEVNULL)
    return path


def test_the_installed_smoke_runs_and_leaves_its_installation_as_it_was(sandbox, prefix, tmp_path):
    before = sorted(prefix.rglob("*"))
    command = prefix / "bin/humanwork-sandbox-smoke"
    _, artifact = smoke(sandbox, tmp_path / "smoke.json", serve(sandbox).url, command, PATH="/nowhere")

    checks = {check["name"]: check for check in artifact["checks"]}
    assert checks["exec_argv"]["status"] == "GO"
    assert "sandboxBackend is not linux-bwrap-supervisor" in checks["evidence"]["detail"]
    assert sorted(prefix.rglob("*")) == before


def test_no_control_and_no_test_hook_is_installed(prefix):
    home = prefix / "lib/humanwork-sandbox/hostsmoke"
    files = [path for path in home.rglob("*") if path.is_file()]
    assert home / "deny-probe" in files
    assert [path for path in files if FORBIDDEN["test-hook"].search(path.read_bytes())] == []
    assert [*prefix.rglob("control*"), *prefix.rglob("test_*"), *prefix.rglob("*.c")] == []


@pytest.mark.parametrize("name", ["humanwork-sandbox-smoke", "humanwork-sandbox-battery"])
def test_a_commands_manual_page_has_each_option(prefix, name):
    options = set(re.findall(r"--[a-z-]+", subprocess.check_output([prefix / "bin" / name, "--help"], text=True)))
    page = (prefix / f"share/man/man8/{name}.8").read_text().replace("\\-", "-")
    assert len(options) > 2 and [option for option in options - {"--help"} if option not in page] == []
