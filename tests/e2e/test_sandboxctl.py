"""The commands that run operations, as a person uses them."""

import json
import os
import random

import pytest


@pytest.mark.parametrize(
    "options, code, status, said",
    [
        ([], "raise SystemExit(7)", 7, ""),
        ([], "import os; os.abort()", 134, "SIGABRT"),
        (
            [],
            "import os, signal as s; s.signal(s.SIGXFSZ, s.SIG_DFL); open('/tmp/a', 'w').truncate(2 << 30)",
            153,
            "workspace.maxBytes",
        ),
        (["--timeout", "300"], "while True: pass", 124, "timeoutMs"),
        (["--stdio-max", "10"], "while True: print()", 125, "stdioMaxBytes"),
        (["--allow", "sh"], "", 126, "never an entry point"),
        (["--network", "proxy-only"], "", 126, "proxy_only_unavailable"),
        (["--timeout", "soon"], "", 125, "--timeout takes a whole number"),
        (["--input", "/nonexistent"], "", 125, "read /nonexistent"),
    ],
)
def test_run_exits_as_the_program_did_or_says_why_not(shared_sandbox, options, code, status, said):
    done = shared_sandbox.ctl("run", *options, "--", "python3", "-c", code)
    assert done.returncode == status
    assert said in done.stderr and bool(said) == bool(done.stderr)


def test_run_passes_bytes_both_ways_unchanged(shared_sandbox):
    data = random.Random(1).randbytes(200_000)
    echo = "import sys; sys.stdout.buffer.write(open('/dev/stdin', 'rb').read()); print(sys.argv[1:], file=sys.stderr)"
    done = shared_sandbox.ctl("run", "--stdin", "python3", "-c", echo, "--json=", "$(a b)", input=data)
    assert done.stdout.encode(errors="surrogateescape") == data
    assert done.stderr == "['--json=', '$(a b)']\n"


def test_run_refuses_an_argument_that_it_would_have_to_change(shared_sandbox):
    done = shared_sandbox.ctl("run", "true", os.fsdecode(b"\xff"))
    assert (done.returncode, done.stderr) == (125, 'sandboxctl: the argument "\\xff" is not valid UTF-8\n')


def test_run_takes_files_in_and_brings_files_out(shared_sandbox, tmp_path):
    (tmp_path / "my data.txt").write_text("abc")
    code = """
import os
os.mkdir("d"); open("d/upper", "w").write(open("/workspace/input/my data.txt").read().upper()); os.chmod("d/upper", 0o755)
open("/workspace/logs/log", "w").close()"""
    out = tmp_path / "out"
    shared_sandbox.ctl("run", "--input", tmp_path / "my data.txt", "--output-dir", out, "python3", "-c", code, check=True)
    assert [str(path.relative_to(out)) for path in sorted(out.rglob("*"))] == ["d", "d/upper"]
    assert (out / "d/upper").read_text() == "ABC" and os.access(out / "d/upper", os.X_OK)


def test_put_and_get_stream_a_file_larger_than_a_request(sandbox, tmp_path):
    data = random.Random(2).randbytes(1 << 20) * 40
    (tmp_path / "big").write_bytes(data)
    sandbox.ctl("put", tmp_path / "big", "folder/", check=True)
    sandbox.ctl("get", "folder/big", tmp_path / "back", check=True)
    assert (tmp_path / "back").read_bytes() == data

    sandbox.ctl("put", "-", "note", input="piped", check=True)
    assert sandbox.ctl("get", "note").stdout == "piped"


def test_a_get_that_fails_leaves_the_local_file(shared_sandbox, tmp_path):
    (tmp_path / "mine").write_text("kept")
    done = shared_sandbox.ctl("get", "missing", tmp_path / "mine")
    assert done.returncode == 1 and "artifact_not_found" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine", "kept")]


def test_explain_shows_the_plan_that_runs(shared_sandbox):
    request = shared_sandbox.exec_request(["python3", "-c", ""])
    explained = json.loads(shared_sandbox.ctl("explain", "--json", "-", input=json.dumps(request)).stdout)
    assert explained["sandboxProfileHash"] == shared_sandbox.dispatch(request)["sandboxProfileHash"]
    assert "    --unshare-net\n" in shared_sandbox.ctl("explain", "-", input=json.dumps(request)).stdout


def test_without_dev_there_is_no_falling_back(shared_sandbox):
    process = shared_sandbox.popen([shared_sandbox.programs / "sandboxctl", "run", "true"], stderr=-1, text=True)
    assert "no supervisor listens" in process.communicate()[1]
    assert process.returncode == 125


def test_doctor_tries_the_development_backend_and_never_calls_it_go(sandbox):
    sandbox.add_runtime("chromium", {"entryPoints": {"chromium": "/nonexistent"}})
    done = sandbox.ctl("doctor", "--json", check=True)
    primitives = json.loads(done.stdout)["checks"]["hostPrimitives"]
    checks = {check["name"]: check for check in primitives["checks"]}
    assert (primitives["status"], primitives["operable"]) == ("NO_GO", True)
    assert [checks[name]["status"] for name in ("sandbox", "seccomp", "quota", "browser")] == ["GO", "GO", "NO_GO", "SKIPPED"]
    assert all(check["cure"] for check in checks.values() if check["status"] == "NO_GO")
