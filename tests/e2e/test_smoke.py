"""hostsmoke/run where it must say NO_GO. hostsmoke/test_cutover.py has the GO."""

import itertools
import json
import re
import socket
import subprocess
import time
import types

import pytest

from audit.programs import FORBIDDEN
from harness.attesting import Signer
from harness.paths import BUILD, CHECKOUT
from harness.worker import TOKEN, serve
from smoke import ledger, operations
from smoke.worker import Failure, Worker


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
    assert {name for name in checks if checks[name]["status"] != "GO"} == {"host_primitives", "browser", "ledger", "evidence"}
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


@pytest.mark.parametrize(
    ("reports", "cause"),
    [
        (["[]"], "is not a report of the deny battery"),
        (['{"probes": [], "network": []}'], "is for an unknown network"),
        (['{"probes": []}', '{"probes": [], "network": "off"}'], "are for the same network"),
    ],
)
def test_a_wrong_battery_report_is_refused_at_once(tmp_path, reports, cause):
    options = []
    for number, text in enumerate(reports):
        (tmp_path / str(number)).write_text(text)
        options += ["--battery", str(number)]
    done = subprocess.run([CHECKOUT / "hostsmoke/run", *options], cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.returncode == 2 and cause in done.stderr


class TrustingWorker(Worker):
    """The verifier refuses every development result, so this stands in for it."""

    def verify(self, request, result):
        verdict = dict(zip(("ledgerEvent", "errorClass", "httpStatus"), ledger.ENTRIES[result["status"]]))
        self.verified.append((result, verdict))
        return result


class TestLedger:
    """The development backend's true records, and then each fault in them."""

    @pytest.fixture
    def worker(self, sandbox, monkeypatch):
        url = serve(sandbox).url
        for name, value in sandbox.env.items():
            monkeypatch.setenv(name, value)
        worker = TrustingWorker(url, TOKEN, [], "2030-01-31T12:00:00Z")
        for check in (operations.artifacts, operations.limits, operations.cancel):
            check(worker)
        return worker

    @pytest.fixture
    def log(self, sandbox):
        return [sandbox.programs / "sandboxctl", "log", "--dev"]

    def test_true_records_pass(self, worker, log):
        assert ledger.ledger(worker, log) == "7 redacted records, of every status, are in the registry and the journal"
        assert {receipt["record"]["correlationId"] for receipt in worker.receipts} == {"smoke_2030-01-31T12:00:00Z"}

    def test_each_fault_in_a_record_is_named(self, worker):
        true = json.dumps(worker.verified)
        for cause, change in {
            "the verifier maps ok to": lambda record, verdict: verdict.update(httpStatus=502),
            "ok is recorded as other": lambda record, verdict: record.update(event="other"),
            "lacks seccompProfileHash": lambda record, verdict: record.update(seccompProfileHash=None),
            "does not have the signed record": lambda record, verdict: record.update(durationMs=-1),
            "no verified result has the status cancelled": lambda record, verdict: worker.verified.pop(),
        }.items():
            worker.verified = json.loads(true)
            change(worker.receipts[0]["record"], worker.verified[0][1])
            with pytest.raises(Failure, match=cause):
                ledger.ledger(worker, None)

    def test_a_secret_in_a_record_or_in_the_journal_is_found(self, worker, log, monkeypatch):
        monkeypatch.setattr("secrets.token_hex", lambda _: "hunter2")
        with pytest.raises(Failure, match="the journal holds what a program wrote"):
            ledger.ledger(worker, ["sh", "-c", '"$@" && echo \'{"stdout": "hunter2"}\'', "sh", *log])
        worker.receipts[0]["record"]["stdout"] = "hunter2"
        with pytest.raises(Failure, match="the record of .* holds what its program wrote"):
            ledger.ledger(worker, log)

    def test_a_record_that_never_reaches_the_journal_is_named(self, worker, log, monkeypatch):
        lost = worker.receipts[0]["record"]["id"]
        monkeypatch.setattr(ledger, "time", types.SimpleNamespace(monotonic=itertools.count(step=40).__next__, sleep=time.sleep))
        with pytest.raises(Failure, match=f"the journal lacks the signed record of {lost}"):
            ledger.ledger(worker, ["sh", "-c", f'"$@" | grep -v {lost}', "sh", *log])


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
