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

MANIFESTS = list(yaml.safe_load_all((CHECKOUT / "packaging/kubernetes/worker.yaml").read_text()))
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


def test_a_real_api_server_accepts_the_manifests(api):
    for manifest in MANIFESTS:
        status, warning, body = api("POST", COLLECTIONS[manifest["kind"]], manifest)
        assert (status, warning) == (201, None), body

    status, _, body = api("POST", COLLECTIONS["Namespace"], {**MANIFESTS[0], "misspelt": True})
    assert status == 400 and b"misspelt" in body


def test_the_pod_mounts_the_socket_directory_alone():
    (pod,) = (manifest["spec"]["template"]["spec"] for manifest in MANIFESTS if manifest["kind"] == "DaemonSet")
    assert [volume["hostPath"]["path"] for volume in pod["volumes"]] == ["/run/humanwork-sandbox"]
    assert not {"hostPID", "hostIPC", "hostNetwork"} & set(pod)


def test_actionlint_accepts_the_workflows():
    subprocess.run([program("actionlint"), *CHECKOUT.glob(".github/workflows/*.yml")], check=True)
