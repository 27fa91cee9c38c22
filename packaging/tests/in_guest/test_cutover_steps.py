"""The steps of test_cutover.py, which runs this file in a clean guest with the package at /share/package.deb."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from battery.catalog import PROBES_BY_NETWORK
from harness import wait_until
from harness.attesting import Signer
from harness.paths import INSTALLED
from harness.pods import production_pod, runtime_config, staging_pod
from harness.worker import TOKEN, Worker, serve

pytestmark = [pytest.mark.both_backends, pytest.mark.skipif(not INSTALLED, reason="installs the package; use test_cutover.py")]

PREFIX = Path("/opt/humanwork/sandbox-supervisor")
CHANGED = "attestation_for_another_build"


def operator(*argv, **variables):
    """Runs a command as it would be typed on a host that has no checkout."""
    env = {"PATH": "/usr/sbin:/usr/bin", **variables}
    return subprocess.run(argv, cwd="/", env=env, check=True)


@pytest.fixture(scope="module")
def host(shared_sandbox):
    shutil.rmtree("/checkout/build", ignore_errors=True)
    operator("useradd", "--system", "--uid=64990", "--user-group", "--home-dir=/", "humanwork-sandbox")
    operator("apt-get", "install", "-qy", "/share/package.deb")
    operator("sandboxctl", "setup", "--proxy-only")
    with shared_sandbox.manifest() as manifest:  # Half of an emulated core is too little for a quick test.
        manifest["operations"]["browser_action"]["limits"] = {"cpuPercent": 200}
    return shared_sandbox


@pytest.fixture(scope="module")
def signer(host, tmp_path_factory):
    signer = Signer(host, tmp_path_factory.mktemp("signer"))
    signer.prepare_host()
    return signer


@pytest.fixture(scope="module")
def smoke(host, signer, tmp_path_factory):
    output = tmp_path_factory.mktemp("smoke") / "smoke.json"
    operator("humanwork-sandbox-smoke", "--output", output, **serve(host, standbys=0).env)
    return json.loads(output.read_text())


@pytest.fixture(scope="module")
def worker(host, smoke):
    return serve(host, stage="production", standbys=0)


@pytest.fixture(scope="module")
def open_gate(host, signer, smoke, worker):
    assert gate(host)["status"] == "NO_GO" and run_true(worker).outcome == (503, "cutover_no_go")
    signer.use(smoke)
    signer.install(host, signer.attest())
    wait_until(lambda: worker.ask("GET", "/ready").status == 200, "the gate to open")


def gate(host):
    return host.control({"control": "cutover"})["cutover"]


def run_true(worker):
    return worker.dispatch(worker.sandbox.exec_request(["true"]))


def verdicts(report):
    return {probe["name"]: probe["verdict"] for probe in report["probes"]}


def all_held(network):
    return {probe.name: "held" for probe in PROBES_BY_NETWORK[network]}


def test_the_battery_holds(host, tmp_path):
    operator("humanwork-sandbox-battery", "--network", "proxy-only", "--json", tmp_path / "report.json")
    assert verdicts(json.loads((tmp_path / "report.json").read_text())) == all_held("proxy-only")


def test_the_smoke_says_go_and_leaves_the_package_as_it_was(smoke):
    checks = {check["name"]: check for check in smoke["checks"]}
    assert smoke["status"] == "GO" and checks["ledger"]["detail"].endswith("the registry and the journal")
    assert (verdicts(smoke["battery"]), verdicts(smoke["batteryProxyOnly"])) == (all_held("off"), all_held("proxy-only"))
    listed = subprocess.check_output(["dpkg", "--listfiles", "humanwork-sandbox"], text=True).splitlines()
    unlisted = {str(path) for path in PREFIX.rglob("*")} - set(listed)
    assert unlisted == {str(path) for path in PREFIX.glob("policy/.cutover.json.*.saved")}  # The signer put that one aside.


def test_the_attestation_opens_the_gate(host, worker, open_gate):
    result = run_true(worker).json
    assert (result["status"], result["cutover"]) == ("ok", {"status": "GO", "reasons": []})
    host.ctl("verify", "--production", "-", input=json.dumps(result), check=True)


@contextlib.contextmanager
def changed(program):
    """With one byte more, it works as before. The original waits elsewhere, as a new file would shut the gate too."""
    original, copy = Path("/var/tmp/original"), Path("/var/tmp/copy")
    shutil.copy(program, copy)
    with copy.open("ab") as file:
        file.write(b"\n")
    os.link(program, original)
    copy.replace(program)
    try:
        yield
    finally:
        original.replace(program)


def test_a_change_to_any_one_program_shuts_it(host, open_gate):
    programs = [path for folder in ("bin", "hostsmoke") for path in sorted((PREFIX / folder).rglob("*")) if path.is_file()]
    assert {"humanwork-sandbox-supervisor", "sandbox-init", "deny-probe", "ledger.py"} <= {path.name for path in programs}
    for program in [*programs, Path("/usr/bin/bwrap")]:
        with changed(program):
            assert (program, gate(host)["reasons"]) == (program, [CHANGED])
        assert (program, gate(host)["status"]) == (program, "GO")
    print(len(programs), "files and bubblewrap")


def test_the_worker_then_refuses_operations(worker, open_gate):
    with changed(PREFIX / "bin/sandbox-init"):
        wait_until(lambda: worker.ask("GET", "/health").json["noGoReasons"] == [CHANGED], "the gate to shut")
        assert run_true(worker).outcome == (503, "cutover_no_go")
    wait_until(lambda: run_true(worker).status == 200, "the gate to open again")


@pytest.fixture
def start_pod(sandbox, host, tmp_path):
    """Runs the packaged worker under crun. Of the host it has only the libraries and the pod's mounts."""

    def start(pod):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        bundle = tmp_path / address.replace(":", "-")
        (bundle / "rootfs/worker").mkdir(parents=True)
        shutil.copy(PREFIX / "bin/humanwork-sandbox-worker", bundle / "rootfs/worker")
        for name in ("lib", "lib64"):
            (bundle / "rootfs" / name).symlink_to(f"usr/{name}")

        subprocess.run(["crun", "spec"], cwd=bundle, check=True)
        default = json.loads((bundle / "config.json").read_text())
        for folder in ("/usr/lib", "/usr/lib64"):
            default["mounts"].append({"type": "bind", "source": folder, "destination": folder, "options": ["bind", "ro"]})
        argv = ["/worker/humanwork-sandbox-worker", "--listen", address]
        (bundle / "config.json").write_text(json.dumps(runtime_config(pod, default, argv, TOKEN)))
        sandbox.popen(["crun", "run", bundle.name], cwd=bundle, stdin=subprocess.DEVNULL)
        worker = Worker(sandbox, f"http://{address}")

        def is_ready():
            with contextlib.suppress(ConnectionError):
                return worker.ask("GET", "/ready").status == 200

        wait_until(is_ready, "the pod")
        return worker

    return start


def test_the_production_pod_serves_while_the_gate_is_open(start_pod, open_gate):
    worker = start_pod(production_pod())
    assert worker.dispatch(worker.sandbox.exec_request(["python3", "-c", "print(6*7)"])).json["stdout"] == "42\n"
    with changed(PREFIX / "bin/sandbox-init"):
        wait_until(lambda: run_true(worker).outcome == (503, "cutover_no_go"), "the pod to refuse operations")


def test_only_the_production_pod_refuses_a_limit_that_its_policy_does_not_grant(host, start_pod, open_gate, tmp_path):
    """The pod is shown a stricter policy than the supervisors obey, so their results are signed but wrong."""
    stricter = shutil.copytree(host.config_dir, tmp_path / "stricter")
    manifest = json.loads((stricter / "operation-manifest.json").read_text())
    manifest["limits"]["pidsMax"] -= 1
    (stricter / "operation-manifest.json").write_text(json.dumps(manifest))
    pod = production_pod()
    (volume,) = (volume for volume in pod["volumes"] if volume["hostPath"]["path"] == str(host.config_dir))
    volume["hostPath"]["path"] = str(stricter)

    answer = run_true(start_pod(pod))
    assert answer.outcome == (502, "evidence_rejected") and "pidsMax" in answer.json["message"]
    assert run_true(start_pod(staging_pod())).outcome == (200, None)
