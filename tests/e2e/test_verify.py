"""`sandboxctl verify`, receipts and the library, as far as the development backend can show them.

hostsmoke/test_evidence.py has the results that pass.
"""

import json
import os
import re
import subprocess

import pytest

from harness.library import use_library
from harness.manual import examples
from harness.paths import BUILD
from harness.worker import serve

AWKWARD = r"import os; os.write(1, b'caf\xc3\xa9 \xf0\x9f\x98\x80 \x1f\x7f\0 / \xff'); open('\u2028', 'w')"


@pytest.fixture(scope="module")
def result(shared_sandbox):
    return shared_sandbox.python(AWKWARD)


def failed_fields(sandbox, text, *options):
    done = sandbox.ctl("verify", "--json", "-", *options, input=text)
    report = json.loads(done.stdout)
    assert (done.returncode, report["evidenceHolds"], report["httpStatus"]) == (1, False, 502)
    return {finding["field"] for finding in report["findings"]}


def only_for_its_backend(fields):
    return "sandboxBackend" in fields and all(f.startswith(("sandboxB", "limits.", "enforcement.", "cleanup.")) for f in fields)


def test_a_development_result_is_refused(shared_sandbox, result):
    assert result["status"] == "ok" and only_for_its_backend(failed_fields(shared_sandbox, json.dumps(result)))


def test_a_development_result_cannot_be_relabelled(shared_sandbox, result):
    forged = json.loads(json.dumps(result).replace("linux-bwrap-dev", "linux-bwrap-supervisor"))
    assert "receipt.signature" in failed_fields(shared_sandbox, json.dumps(forged))


def test_a_receipt_survives_reformatting(shared_sandbox, result):
    through_jq = subprocess.run(["jq", "-S", "."], input=json.dumps(result).encode(), capture_output=True).stdout
    for text in (through_jq, b"\xef\xbb\xbf" + through_jq.replace(b"\n", b"\r\n"), json.dumps(result, indent=1)):
        assert only_for_its_backend(failed_fields(shared_sandbox, text))
    assert "stdout" in failed_fields(shared_sandbox, through_jq.replace("é".encode(), b"e"))


def test_another_key_is_not_trusted(shared_sandbox, result, tmp_path):
    subprocess.run(["sh", "-ec", examples("cutover.md", "sh")[0]], cwd=tmp_path, check=True)
    other, own = tmp_path / "cutover-keys.pem", shared_sandbox.runtime_dir / "registry/receipt.pub"
    assert "receipt.keyId" in failed_fields(shared_sandbox, json.dumps(result), "--key", other)
    assert only_for_its_backend(failed_fields(shared_sandbox, json.dumps(result), "--key", other, "--key", own))


def test_the_manual_checks_a_receipt_with_openssl(shared_sandbox, result, tmp_path):
    def check(document):
        (tmp_path / "result.json").write_text(json.dumps(document))
        script = examples("evidence.md", "sh")[1]
        return subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=shared_sandbox.env).returncode

    assert check(result) == 0
    assert check(json.loads(json.dumps(result).replace('"exitCode": 0', '"exitCode": 1'))) != 0


@pytest.mark.parametrize(
    "arguments, text, cause",
    [
        (["/nonexistent"], "", "read /nonexistent: No such file"),
        (["-"], '{\n"a": }', "standard input:2: "),
        (["-"], "{}".encode("utf-16"), "UTF-16"),
        (["-", "--dispatch", "-"], "{}", "cannot both be on standard input"),
        (["-", "--key", "/dev/null"], "{}", "/dev/null: there is no line"),
    ],
)
def test_what_cannot_be_read_is_told_from_what_fails(sandbox, arguments, text, cause):
    done = sandbox.ctl("verify", *arguments, input=text)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.parametrize("text", ["[]", "null", "{}", '{"status": "ok", "limits": {"ioMax": [1]}, "receipt": 1}'])
def test_what_is_no_result_fails(shared_sandbox, text):
    assert failed_fields(shared_sandbox, text)


def test_the_library_installs_and_shows_only_its_interface(tmp_path):
    def output(*argv):
        env = os.environ | {"PKG_CONFIG_PATH": ":".join(map(str, tmp_path.rglob("pkgconfig")))}
        return subprocess.run(argv, env=env, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    output("cmake", "--install", BUILD / "src/library", "--prefix", tmp_path)
    (tmp_path / "example.c").write_text(examples("evidence.md", "c")[0])
    flags = output("pkg-config", "--cflags", "--libs", "humanwork-sandbox").split()
    output("cc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "example.c", *flags)

    declared = set(re.findall(r"\b(hws_\w+)\(", next(tmp_path.rglob("humanwork-sandbox.h")).read_text()))
    listing = output("nm", "--dynamic", "--defined-only", next(tmp_path.rglob("libhumanwork-sandbox.so.1")))
    exported = dict(line.split()[-1].split("@@") for line in listing.splitlines() if " A " not in line)
    assert set(exported) == declared
    for name, version in exported.items():
        is_for_sessions = re.search("session|step|verify_", name)
        assert version == ("HUMANWORK_SANDBOX_2" if is_for_sessions else "HUMANWORK_SANDBOX_1"), name


def test_the_library_relays_output_and_believes_no_development_result(sandbox):
    serve(sandbox, standbys=0)
    code = "import os; os.write(2, b'hi'); os.write(1, b'\\xff')"
    (verdict,), relayed = use_library(sandbox, "run", json.dumps(sandbox.exec_request(["python3", "-c", code])))

    assert "stderr: hi" in relayed and verdict["stdoutHex"] == "ff" and verdict["hasPidsMax"]
    assert (verdict["succeeded"], verdict["class"]) == (False, "bad_gateway") and only_for_its_backend(verdict["fields"])
    assert (verdict["record"]["kind"], verdict["record"]["failedFields"]) == ("rejection", verdict["fields"])


def test_the_library_cancels_when_its_handler_says_so(sandbox):
    request = sandbox.exec_request(["python3", "-c", "import time; print('stop', flush=True); time.sleep(600)"])
    assert "no supervisor listens" in use_library(sandbox, "run", json.dumps(request))[1]

    serve(sandbox, standbys=0)
    verdicts, errors = use_library(sandbox, "run", json.dumps(request))
    assert verdicts == [] and "ECANCELED" in errors
    sandbox.assert_nothing_left()
