"""The check of the ledger: what an API and the host keep of each operation once it has ended."""

import json
import secrets
import subprocess
import time
from collections.abc import Sequence

from smoke.worker import OPS, Json, Worker, require, require_outcome

# For each status: the ledger event, the error class and the HTTP status. This repeats the product's table on purpose.
ENTRIES = {
    "ok": ("sandbox_capability.succeeded", None, 200),
    "denied": ("sandbox_capability.blocked", "forbidden", 403),
    "timeout": ("sandbox_capability.failed", "request_timeout", 408),
    "cancelled": ("sandbox_capability.cancelled", "cancelled", 409),
    "error": ("sandbox_capability.failed", "bad_gateway", 502),
}
# What it takes to tell afterwards which boundary ran an operation.
BOUNDARY = """sandboxBackend supervisorVersion supervisorBuildId sandboxProfileHash seccompProfileHash
    operationManifestHash landlock limits effectiveNetwork cleanup""".split()

JOURNAL_PATIENCE_S = 60


def _spill_secret(worker: Worker) -> str:
    """Puts a secret in a program's arguments, in both of its outputs, and in the name and content of a file."""
    secret = secrets.token_hex(16)
    code = f"import sys; s = {secret!r}; [print(s, file=f) for f in (sys.stdout, sys.stderr, open(s, 'w'))]"
    result = worker.run(worker.python(code))
    worker.delete_run()
    require_outcome(result, "ok")
    require(all(secret in str(result[field]) for field in ("stdout", "stderr", "artifacts")), "the secret was not spilt")
    return secret


def _check_entry(worker: Worker, result: Json, verdict: Json, secret: str) -> None:
    status, record = result["status"], result["receipt"]["record"]
    mapped = (verdict["ledgerEvent"], verdict["errorClass"], verdict["httpStatus"])
    require(mapped == ENTRIES[status], f"the verifier maps {status} to {mapped}")
    require(record["event"] == ENTRIES[status][0], f"{status} is recorded as {record['event']}")
    lacking = [field for field in BOUNDARY if status == "ok" and not record.get(field)]
    require(not lacking, f"the record of {result['id']} lacks {', '.join(lacking)}")

    _, kept = worker.call("GET", f"{OPS}/{result['id']}")
    require(secret not in json.dumps([record, kept]), f"the record of {result['id']} holds what its program wrote")
    require(kept.get("record") == record, f"the host does not have the signed record of {result['id']}")


def _check_journal(worker: Worker, log: Sequence[str], secret: str) -> None:
    """The journal gets a record a little after the caller gets the result."""
    deadline = time.monotonic() + JOURNAL_PATIENCE_S
    command = [*log, "--json", "--run", worker.run_id, "--lines", "1000"]
    while True:
        done = subprocess.run(command, capture_output=True, text=True, timeout=JOURNAL_PATIENCE_S)
        require(done.returncode == 0, f"the journal cannot be read: {done.stderr.strip()}")
        require(secret not in done.stdout, "the journal holds what a program wrote")
        entries = [json.loads(line) for line in done.stdout.splitlines()]
        signed = [{**entry["receipt"], "record": entry["record"]} for entry in entries if entry.get("receipt")]
        missing = [receipt["record"]["id"] for receipt in worker.receipts if receipt not in signed]
        if not missing:
            return
        require(time.monotonic() < deadline, f"the journal lacks the signed record of {', '.join(missing)}")
        time.sleep(0.5)


def ledger(worker: Worker, log: Sequence[str] | None) -> str:
    """Judges every operation that the worker has run so far. log is the command that reads the host's journal."""
    secret = _spill_secret(worker)
    unseen = ENTRIES.keys() - {result["status"] for result, _ in worker.verified}
    require(not unseen, f"no verified result has the status {', '.join(sorted(unseen))}")
    for result, verdict in worker.verified:
        _check_entry(worker, result, verdict, secret)
    if log:
        _check_journal(worker, log, secret)
    where = "the registry and the journal" if log else "the registry (the journal was not read)"
    return f"{len(worker.verified)} redacted records, of every status, are in {where}"
