"""record PACKAGE FOLDER: in a clean guest, installs the release, uses it, and keeps what it made in the folder."""

import base64
import json
import lzma
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.attesting import made_up_approvals
from harness.internet import Handler, Internet, make_internet
from harness.sandbox import Argument, Sandbox
from harness.schema import Json
from harness.waiting import wait_until
from registry import MESSAGE_ID
from release import IN_FLIGHT, ORG, RUN, interface
from smoke.artifact import seal

MAKE_TREE = r"""
import ctypes, os
os.makedirs('src/deep/er'); os.mkdir('empty folder')
for path, data in {'src/deep/er/note.txt': b'nested\n', 'empty': b'', 'na\xefve \u65e5\u672c\u8a9e \U0001f600.txt': b'name\n',
                   'tool': b'#!/bin/sh\necho tool\n', '/workspace/logs/build.log': b'logged\n'}.items():
    with open(path, 'wb') as file:
        file.write(data)
os.chmod('tool', 0o755); os.symlink('tool', 'link')
ctypes.CDLL(None).unshare(0x10000000)
os.write(1, b'caf\xc3\xa9 \xff\0\n'); os.write(2, b'warning\n'); os._exit(3)
"""


class Origin(Handler):
    def do_GET(self) -> None:
        self.reply("<title>Origin</title><h1>Hello</h1>")


def dispatches(sandbox: Sandbox) -> dict[str, Json]:
    """One of each kind and of each status, by id."""
    binary = {"path": "data/all-bytes.bin", "content": base64.b64encode(bytes(range(256))).decode(), "encoding": "base64"}
    steps = [{"action": "goto", "url": "http://origin.test/"}, {"action": "text", "selector": "h1"}]
    browser = {"network": "proxy-only", "allowedExecutables": ["/sandbox/bin/chromium"], "timeoutMs": 600_000}
    curl = ["curl", "--silent", "--write-out", "%{http_code}", "http://origin.test/", "--output", "/tmp/a"]
    return {
        "op_write": sandbox.request("artifact_write", binary),
        "op_exec": sandbox.exec_request(["python3", "-c", MAKE_TREE], inputs=["data/"]),
        "op_read": sandbox.request("artifact_read", {"path": "src/deep/er/note.txt", "offset": 1, "length": 4}),
        "op_own_runtime": sandbox.exec_request(["own-true"]),
        "op_proxy": sandbox.exec_request([*curl, "http://other.test/", "--output", "/tmp/b"], network="proxy-only"),
        "op_browser": sandbox.request("browser_action", {"steps": steps}, **browser),
        "op_denied": sandbox.exec_request(["no-such-program"]),
        "op_invalid": sandbox.exec_request(["true"], env={}),
        "op_timeout": sandbox.exec_request(["perl", "-e", "sleep 600"], timeoutMs=3000),
        "op_error": sandbox.exec_request(["perl", "-e", "print 'x' x 9999"], stdioMaxBytes=100),
        "op_cancelled": sandbox.exec_request(["true"]),
    }


def configure(internet: Internet) -> None:
    """Does what an operator would: edits the manifest, adds a runtime, and opens the cutover gate."""
    sandbox = internet.sandbox
    internet.serve(Origin)
    internet.allow("origin.test")
    with sandbox.manifest() as manifest:
        manifest["operations"]["browser_action"]["limits"] = {"cpuPercent": 200}
    sandbox.add_runtime("own", {"version": 1, "entryPoints": {"own-true": "/usr/bin/true"}, "uses": ["system"]})

    result = sandbox.run(["true"], id="op_before_attestation")
    host = {key: result[key] for key in ("sandboxBackend", "supervisorBuildId", "operationManifestHash")}
    with tempfile.TemporaryDirectory() as folder:
        attest(sandbox, Path(folder), seal({"smokeVersion": 1, "status": "GO", "host": host, "checks": [{"status": "GO"}]}))


def attest(sandbox: Sandbox, folder: Path, smoke: Json) -> None:
    """Signs in the release's way, which takes the CI verdict from a file."""
    jobs = [{"name": "tests", "conclusion": "success"}]
    ci = {"url": "https://ci.invalid/runs/1", "headSha": "0" * 40, "conclusion": "success", "jobs": jobs}
    options = []
    for name, paper in {"smoke": smoke, "ci": ci, "approvals": made_up_approvals()}.items():
        (folder / name).write_text(json.dumps(paper))
        options += [f"--{name}", str(folder / name)]

    key = folder / "key"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    sandbox.override_file("cutover-keys.pem", subprocess.check_output(["openssl", "pkey", "-in", key, "-pubout"]))
    sandbox.override_file("cutover-attestation.json", sandbox.ctl("attest", "--key", key, *options, check=True).stdout)


def exchange(sandbox: Sandbox, dispatch: Json) -> Json:
    text = json.dumps(dispatch)
    result = sandbox.dispatch(dispatch)
    print(result["id"], result["status"], result["reason"], result["message"])
    verdict = sandbox.ctl("verify", "--json", "--production", "-", input=json.dumps(result), check=True)
    return {"dispatch": text, "result": result, "verdict": json.loads(verdict.stdout)}


def journal_entries() -> Iterator[Json]:
    """Leaves out the fields that journald adds, whose names start with an underscore."""
    subprocess.run(["journalctl", "--sync"], check=True)
    listing = subprocess.check_output(["journalctl", "--all", "--output=json", f"MESSAGE_ID={MESSAGE_ID}"])
    for line in listing.splitlines():
        yield {field: value for field, value in json.loads(line).items() if not field.startswith("_")}


def projects(root: Path) -> Iterator[str]:
    for folder in [root / "runs", *(area for slot in (0, 1, 31) for area in (root / f"slots/{slot}").iterdir())]:
        listing = subprocess.check_output(["lsattr", "-pd", folder], text=True)
        yield f"{listing.split()[0]} {folder.relative_to(root)}"


def write_json_lines(path: Path, documents: Iterable[Json]) -> None:
    path.write_bytes(lzma.compress("".join(json.dumps(document) + "\n" for document in documents).encode()))


def write_sorted(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in sorted(lines)))


def pack(path: Path, *members: Argument) -> None:
    tar = subprocess.check_output(["tar", "--create", "--sort=name", "--owner=0", "--group=0", "--file=-", *members])
    path.write_bytes(lzma.compress(tar))


def record(internet: Internet, files: Path, out: Path) -> None:
    sandbox = internet.sandbox
    sandbox.org_id, sandbox.run_id = ORG, RUN
    configure(internet)
    sandbox.ctl("cancel", "op_cancelled", check=True)
    write_json_lines(out / "results.jsonl.xz", (exchange(sandbox, d | {"id": id}) for id, d in dispatches(sandbox).items()))
    sandbox.control({"control": "deleteRun", "orgId": ORG, "runId": "run_absent"})
    listing = sandbox.control({"control": "listArtifacts", "orgId": ORG, "runId": RUN})
    write_json_lines(out / "listing.jsonl.xz", listing["artifacts"])
    write_json_lines(out / "journal.jsonl.xz", journal_entries())
    pack(out / "store.tar.xz", "-C", sandbox.root, "runs")

    sandbox.connect().send(sandbox.exec_request(["perl", "-e", "sleep 600"], id=IN_FLIGHT))
    wait_until(lambda: "perl" in sandbox.processes().values(), "the last operation to start")
    pack(out / "registry.tar.xz", "-C", sandbox.runtime_dir, "registry")

    own = ["operation-manifest.json", "runtimes/own.json", "cutover-keys.pem", "cutover-attestation.json"]
    pack(out / "policy.tar.xz", "-C", sandbox.programs.parent, "policy", "-C", sandbox.config_dir, *own)
    write_sorted(out / "projects.txt", projects(sandbox.root))
    lines = [*interface.commands(sandbox.programs / "sandboxctl"), *interface.bus_members(sandbox.runtime_dir)]
    lines += interface.symbols(next(files.rglob("libhumanwork-sandbox.so.1")))
    lines += interface.routes(next(files.rglob("openapi.json")))
    write_sorted(out / "interface.txt", lines)


def main(package: Path, out: Path) -> None:
    out.mkdir()
    subprocess.run(["dpkg", "--install", package], check=True)
    subprocess.run(["sandboxctl", "setup", "--proxy-only"], check=True)
    with tempfile.TemporaryDirectory() as files, make_internet() as internet:
        subprocess.run(["dpkg-deb", "--extract", package, files], check=True)
        internet.sandbox.assert_nothing_left()  # This also stops the worker, whose standbys would hold slots.
        record(internet, Path(files), out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
