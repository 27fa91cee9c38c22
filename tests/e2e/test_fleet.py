"""The shipped HAProxy configuration, in front of two whole stacks."""

import contextlib
import http.client
import json
import socket
import ssl
import subprocess
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CHECKOUT, PATIENCE_S, check_result, wait_until
from harness.development import DevelopmentSandbox

TOKEN = "0123456789abcdef" * 2


class Stack(DevelopmentSandbox):
    address = "127.0.0.1:0"

    def start(self):
        self.server = self.spawn("dev", "--listen", self.address, env={"SANDBOX_WORKER_TOKEN": TOKEN}, stderr=None)
        line = next(line for line in self.server.stdout if "SANDBOX_WORKER_URL=" in line)
        self.address = urllib.parse.urlsplit(line.split("SANDBOX_WORKER_URL=")[1].split()[0]).netloc

    def stop(self):
        self.server.terminate()
        self.server.wait()

    def holds(self, run):
        return (self.root / "runs" / self.org_id / run).exists()


class Balancer:
    def __init__(self, sandbox, folder, stacks):
        self.sandbox, self.folder, self.stacks = sandbox, folder, stacks
        self.certificate = folder / "certificate.pem"
        request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=balancer -addext subjectAltName=IP:127.0.0.1"
        pem = subprocess.run([*request.split(), "-keyout", "-"], check=True, capture_output=True).stdout
        self.certificate.write_bytes(pem)

        config = (CHECKOUT / "packaging/haproxy/haproxy.cfg").read_text()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            for shipped, ours in {
                ":443": f"fd@{listener.fileno()}",
                "/dev/log": "stdout",
                "/etc/haproxy/sandbox.pem": self.certificate,
                "/run/haproxy/admin.sock": sandbox.config_dir / "admin.sock",
                "127.0.0.1:10000": sandbox.config_dir / "peers.sock",
                "192.0.2.11:8080": stacks[0].address,
                "192.0.2.12:8080": stacks[1].address,
            }.items():
                assert config.count(shipped) == 1
                config = config.replace(shipped, str(ours))
            assert "192.0.2." not in config
            (folder / "haproxy.cfg").write_text(config)
            sandbox.popen(["/usr/sbin/haproxy", "-db", "-f", folder / "haproxy.cfg"], pass_fds=[listener.fileno()])
        self.await_hosts(2)

    def await_hosts(self, count):
        def hosts_up():
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as admin:
                admin.connect(str(self.sandbox.config_dir / "admin.sock"))
                admin.sendall(b"show stat\n")
                return sum(line.startswith("workers,sandbox-") and ",UP," in line for line in admin.makefile())

        wait_until(lambda: hosts_up() == count, f"{count} hosts to be up")

    def call(self, method, path, body=None, run=None):
        tls = ssl.create_default_context(cafile=self.certificate)
        headers = {"Authorization": f"Bearer {TOKEN}", **({"X-Humanwork-Run": run} if run else {})}
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE_S, context=tls)) as https:
            https.request(method, path, body, headers)
            reply = https.getresponse()
            return reply.status, reply.read()

    def dispatch(self, request, header=True):
        status, body = self.call("POST", "/v1/sandbox/ops", json.dumps(request), request["runId"] if header else None)
        assert status == 200, body
        return check_result(json.loads(body))

    def write(self, run, header=True):
        request = self.sandbox.request("artifact_write", {"path": "name", "content": run}, runId=run)
        assert self.dispatch(request, header)["status"] == "ok"
        (home,) = (stack for stack in self.stacks if stack.holds(run))
        return home

    def read(self, run):
        return self.call("GET", f"/v1/sandbox/runs/{self.sandbox.org_id}/{urllib.parse.quote(run)}/artifacts/name")

    def run_on(self, stack, prefix):
        return next(run for run in (f"{prefix}_{i}" for i in range(64)) if self.write(run) is stack)


@pytest.fixture
def balancer(sandbox, tmp_path):
    stacks = [Stack(), Stack()]
    for stack in stacks:
        sandbox.undo.enter_context(stack.undo)
        stack.start()
    return Balancer(sandbox, tmp_path, stacks)


def test_many_runs_spread_and_each_reads_what_it_wrote(balancer):
    def write_then_read(number):
        run = f"run:{number}"
        home = balancer.write(run, header=number % 2)
        assert balancer.read(run) == (200, run.encode())
        return home

    with ThreadPoolExecutor(4) as pool:
        homes = list(pool.map(write_then_read, range(40)))
    assert min(homes.count(stack) for stack in balancer.stacks) >= 10


def test_sandboxctl_works_through_it_and_cancel_finds_the_host(sandbox, balancer):
    sandbox.env |= {"SANDBOX_WORKER_TOKEN": TOKEN, "CURL_CA_BUNDLE": str(balancer.certificate)}
    for stack in balancer.stacks:
        remote = ["--url", f"https://127.0.0.1:{balancer.port}", "--run", balancer.run_on(stack, "cancelled")]
        client = sandbox.spawn("run", *remote, "--id", "op_1", "--", "perl", "-le", "$| = 1; print 'up'; sleep 999")
        assert client.stdout.readline() == "up\n", client.stderr.read()
        assert "op_1" in stack.ctl("list").stdout
        assert "cancelling" in sandbox.ctl("cancel", *remote, "op_1", check=True).stdout
        assert client.wait() == 130


def test_a_cancel_that_names_no_run_is_refused(balancer):
    status, body = balancer.call("POST", "/v1/sandbox/ops/op_1/cancel")
    assert (status, json.loads(body)["reason"]) == (400, "run_not_named")


def test_losing_a_host_costs_its_own_runs_alone(balancer):
    lost, survivor = balancer.stacks
    stranded, safe = balancer.run_on(lost, "stranded"), balancer.run_on(survivor, "safe")
    lost.stop()
    balancer.await_hosts(1)

    status, body = balancer.read(stranded)
    assert (status, json.loads(body)["reason"]) == (503, "host_unavailable")
    assert balancer.read(safe) == (200, safe.encode())
    new_runs = [f"new_{i}" for i in range(10)]
    assert all(balancer.write(run) is survivor for run in new_runs)

    lost.start()
    balancer.await_hosts(2)
    assert all(balancer.read(run) == (200, run.encode()) for run in [stranded, *new_runs])
