"""hostsmoke/run where it must say NO_GO. hostsmoke/test_cutover.py has the GO."""

import json
import socket
import subprocess

from harness.attesting import Signer
from harness.paths import CHECKOUT
from harness.worker import TOKEN, serve


def smoke(sandbox, output, url, **variables):
    path = f"{sandbox.programs}:{sandbox.env['PATH']}"
    env = sandbox.env | {"PATH": path, "SANDBOX_WORKER_URL": url, "SANDBOX_WORKER_TOKEN": TOKEN} | variables
    done = subprocess.run([CHECKOUT / "hostsmoke/run", "--output", output], env=env, capture_output=True, text=True)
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
