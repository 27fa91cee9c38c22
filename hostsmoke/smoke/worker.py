"""The worker under test, and the verifier that judges each of its results."""

import http.client
import json
import subprocess
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

TIMEOUT_MS = 300_000
OPS = "/v1/sandbox/ops"


class Failure(Exception):
    """The host did not do what it must."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def require_outcome(result: Json, status: str, reason: str | None = None) -> None:
    require(
        (result["status"], result["reason"]) == (status, reason),
        f"expected {reason or status}, and got {result['reason'] or result['status']}: {result['message']}",
    )


class Worker:
    def __init__(self, url: str, token: str, verifier: Sequence[str], started_at: str) -> None:
        self.url = urlsplit(url)
        self.token = token
        self.verifier = verifier
        self.run_id = f"smoke_{uuid.uuid4().hex}"
        self.org_id = "org_smoke"
        self.started_at = started_at
        self.verified: list[tuple[Json, Json]] = []  # Each result whose evidence holds, with the verifier's answer.
        self.findings: list[str] = []

    @property
    def receipts(self) -> list[Json]:
        return [result["receipt"] for result, _ in self.verified]

    def open(self, method: str, path: str, body: bytes | None = None, **headers: str) -> http.client.HTTPResponse:
        require(self.url.scheme in ("http", "https") and self.url.hostname, "SANDBOX_WORKER_URL is not a URL")
        kind = http.client.HTTPSConnection if self.url.scheme == "https" else http.client.HTTPConnection
        connection: http.client.HTTPConnection = kind(self.url.netloc, timeout=TIMEOUT_MS / 1000 + 60)
        usual = {
            "Authorization": f"Bearer {self.token}",
            "Connection": "close",
            "Content-Type": "application/json",
            "X-Humanwork-Run": self.run_id,
        }
        connection.request(method, self.url.path.rstrip("/") + path, body, usual | headers)
        return connection.getresponse()

    def call(self, method: str, path: str, body: bytes | None = None, **headers: str) -> tuple[int, Json]:
        with self.open(method, path, body, **headers) as response:
            try:
                answer = json.load(response)
            except ValueError:
                answer = None
            require(isinstance(answer, dict), f"{method} {path} answered {response.status} without a JSON object")
            return response.status, answer

    def request(self, op: str, args: Json, program: str | None = None, **fields: object) -> Json:
        return {
            "id": f"op_{uuid.uuid4().hex}",
            "orgId": self.org_id,
            "runId": self.run_id,
            # A receipt holds no time, so this is how the host's key vouches for the age of a smoke.
            "correlationId": f"smoke_{self.started_at}",
            "op": op,
            "args": args,
            "timeoutMs": TIMEOUT_MS,
            "network": "off",
            "allowedExecutables": [f"/sandbox/bin/{program}"] if program else [],
            **fields,
        }

    def python(self, code: str, **fields: object) -> Json:
        return self.request("exec_argv", {"argv": ["/sandbox/bin/python3", "-ISc", code]}, "python3", **fields)

    def send(self, request: Json) -> Json:
        status, answer = self.call("POST", OPS, json.dumps(request).encode())
        require("sandboxBackend" in answer, f"the worker answered {status}: {answer.get('message')}")
        return answer

    def run(self, request: Json) -> Json:
        return self.verify(request, self.send(request))

    def delete_run(self) -> None:
        status, answer = self.call("DELETE", f"/v1/sandbox/runs/{self.org_id}/{self.run_id}")
        require(status == 200 and answer["deleted"], f"deleting the run got {status}")

    def verify(self, request: Json, result: Json) -> Json:
        """Notes what the verifier finds, so that one check can answer for the evidence of all."""
        with tempfile.TemporaryDirectory() as folder:
            sent = Path(folder, "dispatch.json")
            sent.write_text(json.dumps(request))
            command = [*self.verifier, "--json", "--dispatch", str(sent), "-"]
            done = subprocess.run(command, input=json.dumps(result), capture_output=True, text=True)
        if done.returncode == 0:
            self.verified.append((result, json.loads(done.stdout)))
        elif done.stdout:
            self.findings += [f"{f['field']} {f['problem']}" for f in json.loads(done.stdout)["findings"]]
        else:
            self.findings.append(done.stderr.strip())
        return result
