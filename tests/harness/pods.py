"""The worker's pod, as packaging/kubernetes describes it, and a way to run it without a cluster."""

import yaml

from harness.paths import CHECKOUT
from harness.schema import Json

FOLDER = CHECKOUT / "packaging/kubernetes"


def pod_in(manifests: str) -> Json:
    pod: Json
    (pod,) = (each["spec"]["template"]["spec"] for each in yaml.safe_load_all(manifests) if each["kind"] == "DaemonSet")
    return pod


def staging_pod() -> Json:
    return pod_in((FOLDER / "worker.yaml").read_text())


def production_pod() -> Json:
    """Needs no kustomize. packaging/tests/test_manifests.py checks that kustomize makes the same."""
    pod, patch = staging_pod(), pod_in((FOLDER / "production.yaml").read_text())
    pod["volumes"][:0] = patch["volumes"]
    for field in ("env", "volumeMounts"):
        pod["containers"][0][field][:0] = patch["containers"][0][field]
    return pod


def runtime_config(pod: Json, default: Json, argv: list[str], token: str) -> Json:
    """Gives the output of `crun spec` the pod's user, variables, mounts and restrictions, but the host's network."""
    (container,) = pod["containers"]
    user = {"uid": pod["securityContext"]["runAsUser"], "gid": pod["securityContext"]["runAsGroup"]}
    env = [f"{each['name']}={each.get('value', token)}" for each in container["env"]]
    sources = {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"]}
    mounts = [
        {
            "type": "bind",
            "source": sources[mount["name"]],
            "destination": mount["mountPath"],
            "options": ["bind", "ro" if mount.get("readOnly") else "rw"],
        }
        for mount in container["volumeMounts"]
    ]
    process = {"terminal": False, "user": user, "capabilities": {}, "noNewPrivileges": True, "args": argv, "env": env}
    namespaces = [each for each in default["linux"]["namespaces"] if each["type"] != "network"]
    return default | {
        "process": default["process"] | process,
        "root": default["root"] | {"readonly": container["securityContext"]["readOnlyRootFilesystem"]},
        "mounts": default["mounts"] + mounts,
        "linux": default["linux"] | {"namespaces": namespaces},
    }
