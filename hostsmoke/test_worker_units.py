"""The worker under its real units."""

import json
import re
import subprocess

import pytest

from harness.installed import systemctl
from harness.load import steady_load
from harness.worker import ENV_FILE, SERVICE, TOKEN, serve


@pytest.fixture(scope="module")
def worker(shared_sandbox):
    return serve(shared_sandbox, client_timeout_sec=300)


def test_the_curl_line_of_the_manual_gives_production_evidence(worker):
    request = json.dumps(worker.sandbox.exec_request(["python3", "-c", "print(6 * 7)"]))
    command = ["curl", "-sS", f"{worker.url}/v1/sandbox/ops", "-H", f"Authorization: Bearer {TOKEN}", "-d", request]
    result = json.loads(subprocess.check_output(command))
    assert (result["status"], result["stdout"], result["sandboxBackend"]) == ("ok", "42\n", "linux-bwrap-supervisor")

    health = worker.ask("GET", "/health").json
    assert (health["checks"]["hostPrimitives"]["status"], health["status"]) == ("GO", "NO_GO")
    assert worker.ask("GET", "/ready", token=None).status == 200


def test_the_unit_is_rated_2_or_better():
    report = subprocess.check_output(["systemd-analyze", "security", SERVICE], text=True)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_the_state_directory_is_hidden_even_through_a_supervisor(worker):
    worker.await_metric("standbys_ready", min(4, worker.metric("operations_max")))
    supervisor = next(pid for pid, name in worker.sandbox.processes().items() if "supervisor" in name)
    user = [f"--set{kind}id={systemctl('show', '-P', f'{kind.upper()}ID', SERVICE)}" for kind in "ug"]

    def can_list(path, *namespaces):
        # nsenter would hold every capability in the worker's user namespace, but loses them at exec.
        command = ["nsenter", f"--target={worker.pid()}", *namespaces, *user, "ls", path]
        return subprocess.run(command, capture_output=True).returncode == 0

    state = str(worker.sandbox.root)
    assert can_list(state, "--uts") and can_list(worker.sandbox.runtime_dir, "--mount", "--user")
    assert not can_list(state, "--mount", "--user")
    assert not can_list(f"/proc/{supervisor}/root{state}", "--mount", "--user")


def test_the_token_is_in_no_environment(worker):
    assert TOKEN.encode() not in open(f"/proc/{worker.pid()}/environ", "rb").read()


def test_restarts_under_load_fail_no_operation(worker):
    with steady_load(worker, clients=3) as load:
        for unit in (SERVICE, "humanwork-sandbox-registry.service", "humanwork-sandbox-supervisor.socket"):
            load.await_more(4)
            systemctl("restart", unit)
        load.await_more(4)
    assert set(load.outcomes) == {(200, None)}


def test_a_session_lives_through_a_restart_of_each_service(worker):
    session = worker.open_session("cat")
    echo = {"op": "exec_argv", "id": "echo", "args": {"argv": ["/sandbox/bin/cat"], "background": True}}
    assert session.step(echo).json["state"] == "running"
    for unit in (SERVICE, "humanwork-sandbox-registry.service", "humanwork-sandbox-supervisor.socket"):
        systemctl("restart", unit)
        assert session.ask("POST", "/steps/echo/stdin", b"x").outcome == (200, None)
    session.ask("POST", "/steps/echo/stdin?close=true", b"")
    assert session.await_result("echo")["stdout"] == "xxx"
    assert session.ask("DELETE").outcome == (200, None)

    verdict = json.loads(worker.sandbox.ctl("verify", "--json", "--session", session.id).stdout)
    assert (verdict["chainIsWhole"], verdict["evidenceHolds"], verdict["records"]) == (True, True, 3), verdict


def test_the_token_may_be_a_credential_and_without_one_the_worker_does_not_start(sandbox):
    worker = serve(sandbox)
    sandbox.override_file(ENV_FILE, None)
    assert subprocess.run(["systemctl", "restart", SERVICE], capture_output=True).returncode != 0

    sandbox.override_file("/etc/credstore/humanwork-sandbox-worker.token", "from-the-store\n", mode=0o600)
    assert worker.ask("GET", "/metrics", token="from-the-store").status == 200
