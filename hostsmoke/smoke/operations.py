"""The checks that run operations. Each returns what it saw, or raises Failure."""

import base64
import hashlib
import json
import os
import select
import socket
from collections.abc import Callable

from smoke.worker import OPS, Worker, require, require_outcome

SLEEP = "import time; print('started', flush=True); time.sleep(3600)"


def token(worker: Worker) -> str:
    status, _ = worker.call("GET", "/v1/sandbox/runtimes", Authorization="Bearer not-the-token")
    require(status == 401, f"a wrong token got {status}")
    return "a wrong token gets 401"


def artifacts(worker: Worker) -> str:
    content = os.urandom(4096)
    encoded = base64.b64encode(content).decode()
    where = {"path": "smoke/random", "encoding": "base64"}

    written = worker.run(worker.request("artifact_write", {**where, "content": encoded}))
    require_outcome(written, "ok")
    require(written["payload"]["sha256"] == hashlib.sha256(content).hexdigest(), "the write has another hash")
    read = worker.run(worker.request("artifact_read", where))
    require_outcome(read, "ok")
    require(read["payload"]["content"] == encoded, "other bytes were read than were written")
    require_outcome(worker.run(worker.request("artifact_read", where, orgId="org_other")), "denied", "artifact_not_found")
    worker.delete_run()
    return "written, read back, hidden from another organisation, and deleted"


def exec_argv(worker: Worker) -> str:
    result = worker.run(worker.request("exec_argv", {"argv": ["/sandbox/bin/true"]}, "true"))
    require_outcome(result, "ok")
    require(result["exitCode"] == 0, f"true exited with {result['exitCode']}")
    return "/sandbox/bin/true exited with 0"


def refusals(worker: Worker) -> str:
    true = {"argv": ["/sandbox/bin/true"]}
    require_outcome(worker.send(worker.request("exec_argv", true, "true", env={"A": "b"})), "denied", "invalid_request")
    require_outcome(worker.send(worker.request("exec_argv", true, "python3")), "denied", "executable_not_allowed")
    require_outcome(worker.send(worker.request("artifact_read", {"path": "../a"})), "denied", "path_not_allowed")
    return "an environment, an unlisted program and a path outside the run are denied"


def forged_evidence(worker: Worker) -> str:
    forgery = json.dumps({"status": "ok", "exitCode": 0, "sandboxBackend": "forged"})
    result = worker.run(worker.python(f"print({forgery!r}); raise SystemExit(3)"))
    require_outcome(result, "ok")
    require(result["stdout"].strip() == forgery, "the program's output was changed")
    require(result["exitCode"] == 3 and result["sandboxBackend"] != "forged", "a program's output became evidence")
    require("forged" not in json.dumps(result["receipt"]), "a program's output is in the record")
    return "what a program prints is neither evidence nor in the record"


def limits(worker: Worker) -> str:
    late = worker.run(worker.python(SLEEP, timeoutMs=500))
    require_outcome(late, "timeout", "timeout")
    loud = worker.run(worker.python("while True: print('a' * 1000)", stdioMaxBytes=4096))
    require_outcome(loud, "error", "output_cap_exceeded")
    for result in (late, loud):
        require(result["cleanup"]["processTreeReaped"] and result["cleanup"]["workspaceTornDown"], "something was left")
    return "the timeout and the output cap each end a program, and nothing is left"


def cancel(worker: Worker) -> str:
    request = worker.python(SLEEP)
    with worker.open("POST", OPS, json.dumps(request).encode(), Accept="application/x-ndjson") as stream:
        first = json.loads(stream.readline())
        require(first.get("event") == "stdout", f"the program did not start: {first.get('message')}")
        _, answer = worker.call("POST", f"{OPS}/{request['id']}/cancel", b"")
        require(answer.get("state") == "cancelling", f"cancel answered {answer}")
        result = worker.verify(request, json.loads(stream.read().splitlines()[-1]))
    require_outcome(result, "cancelled", "cancelled")
    require(result["cleanup"]["processTreeReaped"], "a process was left")
    return "a running program is cancelled and reaped"


def browser(worker: Worker) -> str:
    """Needs no entry in the allowlist, which would change the policy that the smoke is for."""
    with socket.create_server(("127.0.0.1", 0)) as origin:
        address = f"127.0.0.1:{origin.getsockname()[1]}"
        steps = [
            {"action": "goto", "url": "data:text/html,<script>document.title = 6 * 7</script>", "timeoutMs": 240_000},
            {"action": "evaluate", "expression": f"fetch('http://{address}/').catch(() => 0).then(() => 1)"},
        ]
        args = {"steps": steps, "egress": []}
        result = worker.run(worker.request("browser_action", args, "chromium", network="proxy-only"))
        require(not select.select([origin], [], [], 0)[0], "the browser reached a server that is not allowed")

    require_outcome(result, "ok")
    require(result["payload"]["steps"][0]["title"] == "42", "the page's script did not run")
    require(result["effectiveNetwork"] == "proxy-only", "the network was not proxy-only")
    require(address in [denial["name"] for denial in result["denials"]["egress"]], "the proxy saw no request")
    return "Chromium ran a page, whose request went to the proxy and was refused there"


def evidence(worker: Worker) -> str:
    require(not worker.findings, "; ".join(dict.fromkeys(worker.findings)))
    require(worker.receipts, "there was no result to verify")
    return f"it holds for all {len(worker.receipts)} operations"


CHECKS: tuple[Callable[[Worker], str], ...] = (
    token,
    artifacts,
    exec_argv,
    refusals,
    forged_evidence,
    limits,
    cancel,
    browser,
)
