"""Whatever arrives on the socket gets a well-formed result that names the cause."""

import hashlib
import json
import os

import pytest


def send_whole(sandbox, data):
    with sandbox.connect() as connection:
        connection.send(data)
        connection.finish_sending()
        return connection.result()


@pytest.mark.both_backends
@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "empty"),
        (b"GET / HTTP/1.1\r\n\r\n", "no comments"),
        (b"[]", "one JSON object"),
        (b'{"id": "a", "op":', "ends at byte 17"),
        (b'{"id": "a', "never closed"),
        (b'{"id": "a", "id": "b"}', '"id" is repeated'),
        (b'{"a":' * 100_000, "deeper than 32"),
        ('{"id": "a"}'.encode("utf-16"), "UTF-16"),
        ('{"id": "a"}'.encode("utf-16-le"), "UTF-16"),
        (b'{"control": "reboot"}', "not one of"),
        (b'{"control": "events"}{"control": "events"}', "came twice"),
        (b'{"control": "content"}', "SCM_RIGHTS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_is_denied_by_name(shared_sandbox, data, cause):
    result = send_whole(shared_sandbox, data)
    assert (result["status"], result["reason"]) == ("denied", "invalid_request")
    assert cause in result["message"]


def test_a_hopeless_request_is_answered_without_waiting_for_its_end(shared_sandbox):
    for data in (b"hello\n", b'{"a": "unclosed\n', b"[" * 40, b'{"a":' * 40):
        with shared_sandbox.connect() as connection:
            connection.send(data)
            assert connection.result()["message"].startswith("at byte")


def test_trailing_text_is_refused_and_nothing_runs(shared_sandbox):
    request = shared_sandbox.exec_request(["python3", "-c", "print('ran')"])
    data = json.dumps(request).encode()
    result = send_whole(shared_sandbox, data + b"\n{}")
    assert (result["reason"], result["id"], result["stdout"]) == ("invalid_request", request["id"], "")
    assert f"at byte {len(data) + 1}: trailing text" in result["message"]


@pytest.mark.both_backends
def test_a_request_that_stalls_is_denied(shared_sandbox):
    with shared_sandbox.connect() as half_sent, shared_sandbox.connect() as silent:
        half_sent.send(b'{"id": ')
        assert "still incomplete after 10 s, at byte 7" in half_sent.result()["message"]
        assert "no request came within 10 s" in silent.result()["message"]


def padded(sandbox, size):
    data = json.dumps(sandbox.exec_request(["true"])).encode()
    return data[:-1] + b" " * (size - len(data)) + b"}"


def test_a_request_may_be_32_mib(shared_sandbox):
    assert send_whole(shared_sandbox, padded(shared_sandbox, 32 << 20))["status"] == "ok"
    assert send_whole(shared_sandbox, padded(shared_sandbox, (32 << 20) + 1))["reason"] == "request_too_large"


@pytest.mark.both_backends
def test_a_client_can_finish_sending_an_oversized_request_and_then_read_why(shared_sandbox):
    with shared_sandbox.connect() as connection:
        connection.socket.sendall(padded(shared_sandbox, 34 << 20))
        assert connection.result()["reason"] == "request_too_large"


def test_a_dispatch_as_an_editor_saves_it(shared_sandbox):
    request = shared_sandbox.exec_request(["true"], timeoutMs=77777)
    text = json.dumps(request, indent="\t", sort_keys=True).replace("77777", "3e4").replace("\n", "\r\n").encode()
    result = shared_sandbox.dispatch(b"\xef\xbb\xbf" + text + b"\r\n\r\n")
    assert (result["status"], result["limits"]["timeoutMs"]) == ("ok", 30000)
    assert result["requestHash"] == "sha256:" + hashlib.sha256(text).hexdigest()


def test_limits_that_a_caller_asks_for_are_clamped(shared_sandbox):
    limits = shared_sandbox.run(["true"], timeoutMs=10**30, stdioMaxBytes=10**12)["limits"]
    assert (limits["timeoutMs"], limits["stdioMaxBytes"]) == (600_000, 4 << 20)


@pytest.mark.both_backends
def test_a_program_that_prints_a_result_changes_only_stdout(shared_sandbox):
    fake = json.dumps({"status": "ok", "exitCode": 0, "sandboxBackend": "forged", "limits": {}, "cleanup": {}})
    forger = f"""
import os
for fd in range(1, 64):
    try: os.write(fd, b'\\n{fake}\\n') if fd != 2 else None
    except OSError: pass
raise SystemExit(3)"""
    forged, plain = shared_sandbox.python(forger), shared_sandbox.python("raise SystemExit(3)")
    assert forged["stdout"] == f"\n{fake}\n"
    of_each_operation = {"id", "requestHash", "durationMs", "usage", "receipt"}
    assert {key for key in plain if plain[key] != forged[key]} - of_each_operation == {"stdout", "stdoutBytes"}


def test_the_content_control_wants_the_right_end_of_a_pipe(shared_sandbox):
    reading, writing = os.pipe()
    with shared_sandbox.connect() as connection, open(reading), open(writing, "w"):
        connection.send({"control": "content"}, [writing])
        connection.send(shared_sandbox.request("artifact_write", {"path": "f"}))
        assert "the reading end of a pipe" in connection.result()["message"]
