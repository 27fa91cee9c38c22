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
    def __init__(self, url: str, token: str, verifier: Sequence[str]) -> None:
        self.url = urlsplit(url)
        self.token = token
        self.verifier = verifier
        self.run_id = f"smoke_{uuid.uuid4().hex}"
        self.org_id = "org_smoke"
        self.receipts: list[Json] = []
        self.findings: list[str] = []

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
            "correlationId": self.run_id,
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

    def verify(self, request: Json, result: Json) -> Json:
        """Notes what the verifier finds, so that one check can answer for the evidence of all."""
        with tempfile.TemporaryDirectory() as folder:
            sent = Path(folder, "dispatch.json")
            sent.write_text(json.dumps(request))
            command = [*self.verifier, "--json", "--dispatch", str(sent), "-"]
            done = subprocess.run(command, input=json.dumps(result), capture_output=True, text=True)
        if done.returncode == 0:
            self.receipts.append(result["receipt"])
        elif done.stdout:
            self.findings += [f"{f['field']} {f['problem']}" for f in json.loads(done.stdout)["findings"]]
        else:
            self.findings.append(done.stderr.strip())
        return result
