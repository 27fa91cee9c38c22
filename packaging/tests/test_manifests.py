"""The Kubernetes manifests and the GitHub workflows, before the programs that will read them."""

import contextlib
import http.client
import json
import shutil
import socket
import ssl
import subprocess

import pytest
import yaml

from harness import CHECKOUT, wait_until
from harness.pods import FOLDER, pod_in, production_pod, staging_pod

COLLECTIONS = {
    "Namespace": "/api/v1/namespaces",
    "DaemonSet": "/apis/apps/v1/namespaces/humanwork-sandbox/daemonsets",
    "NetworkPolicy": "/apis/networking.k8s.io/v1/namespaces/humanwork-sandbox/networkpolicies",
}


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def api(sandbox, tmp_path):
    """A kube-apiserver on loopback, with no node."""
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key, tokens = tmp_path / "key.pem", tmp_path / "tokens.csv"
    subprocess.run(["openssl", "genrsa", "-out", key], check=True)
    tokens.write_text("secret,admin,1,system:masters\n")
    urls = [f"--listen-client-urls={store}", f"--advertise-client-urls={store}", f"--listen-peer-urls={peer}"]
    sandbox.popen([program("etcd"), f"--data-dir={tmp_path}/etcd", *urls])
    options = f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --cert-dir={tmp_path} --token-auth-file={tokens} --service-account-issuer=test
        --service-account-key-file={key} --service-account-signing-key-file={key} --service-cluster-ip-range=10.0.0.0/24"""
    sandbox.popen([program("kube-apiserver"), *options.split()])

    def call(method, path, document=None):
        tls = ssl.create_default_context(cafile=tmp_path / "apiserver.crt")
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=tls)) as https:
            headers = {"Authorization": "Bearer secret", "Content-Type": "application/json"}
            https.request(method, path + "?fieldValidation=Strict", document and json.dumps(document), headers)
            reply = https.getresponse()
            return reply.status, reply.headers["Warning"], reply.read()

    def ready():
        with contextlib.suppress(OSError):
            return call("GET", "/readyz")[0] == 200

    wait_until(ready, "kube-apiserver")
    return call


def rendered(variant):
    if variant == "staging":
        return (FOLDER / "worker.yaml").read_text()
    return subprocess.check_output([program("kubectl"), "kustomize", FOLDER], text=True)


@pytest.mark.parametrize("variant", ["staging", "production"])
def test_a_real_api_server_accepts_the_manifests(api, variant):
    manifests = list(yaml.safe_load_all(rendered(variant)))
    assert sorted(manifest["kind"] for manifest in manifests) == sorted(COLLECTIONS)
    for manifest in manifests:
        status, warning, body = api("POST", COLLECTIONS[manifest["kind"]], manifest)
        assert (status, warning) == (201, None), body

    status, _, body = api("POST", COLLECTIONS["Namespace"], {**manifests[0], "misspelt": True})
    assert status == 400 and b"misspelt" in body


def test_kustomize_makes_the_pod_that_test_cutover_runs():
    assert pod_in(rendered("production")) == production_pod()


@pytest.mark.parametrize(
    ("pod", "policy"),
    [(staging_pod(), []), (production_pod(), ["/opt/humanwork/sandbox-supervisor/policy", "/etc/humanwork/sandbox"])],
    ids=["staging", "production"],
)
def test_a_pod_mounts_the_sockets_and_its_policy_alone_and_cannot_write_there(pod, policy):
    paths = [*policy, "/run/humanwork-sandbox"]
    assert [volume["hostPath"] for volume in pod["volumes"]] == [{"path": path, "type": "Directory"} for path in paths]
    assert [mount["readOnly"] for mount in pod["containers"][0]["volumeMounts"]] == [True] * len(paths)
    assert not {"hostPID", "hostIPC", "hostNetwork"} & set(pod)


def test_actionlint_accepts_the_workflows():
    subprocess.run([program("actionlint"), *CHECKOUT.glob(".github/workflows/*.yml")], check=True)
