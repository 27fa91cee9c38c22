"""Ways in which ordinary work has broken in other sandboxes. Those of the proxy, the browser and cancelling are
with their subjects."""

import base64

import pytest

from outcomes import output


def limit_memory(sandbox, mebibytes):
    with sandbox.manifest() as manifest:
        manifest["limits"]["memoryMaxBytes"] = mebibytes << 20


def test_threads_start_although_clone3_is_hidden(sandbox):
    code = """
import concurrent.futures, ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
print(libc.syscall(435, 0, 0), errno.errorcode[ctypes.get_errno()])
print(concurrent.futures.ThreadPoolExecutor().submit(len, "four").result())
"""
    assert output(sandbox.python(code)) == "-1 ENOSYS\n4\n"


def test_newer_calls_let_libc_fall_back_and_tar_sets_modes(sandbox):
    code = """
import ctypes, errno, os, stat, subprocess, tarfile
libc = ctypes.CDLL(None, use_errno=True)
print(libc.syscall(1000), errno.errorcode[ctypes.get_errno()])
with tarfile.open("/tmp/a.tar", "w") as archive:
    entry = tarfile.TarInfo("folder")
    entry.type, entry.mode = tarfile.DIRTYPE, 0o750
    archive.addfile(entry)
subprocess.check_call(["tar", "xpf", "/tmp/a.tar"])
print(stat.filemode(os.stat("folder").st_mode), os.access("folder", os.W_OK, effective_ids=True))
"""
    assert output(sandbox.python(code, allow=["tar"])) == "-1 ENOSYS\ndrwxr-x--- True\n"


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_process_pools_have_semaphores_and_sockets(sandbox, method):
    code = f"import multiprocessing as m\nwith m.get_context('{method}').Pool(2) as p: print(p.map(len, ['a', 'bc']))"
    result = sandbox.python(code)
    assert (output(result), result["stderr"]) == ("[1, 2]\n", "")


def test_commands_behind_alternatives_are_found(sandbox):
    assert output(sandbox.run(["awk", "{ print $1 * $2 }"], stdin="6 7\n")) == "42\n"


@pytest.mark.parametrize("name", ["'localhost'", "socket.gethostname()"])
def test_own_names_resolve_with_the_network_off(sandbox, name):
    code = f"""
import socket
with socket.create_server(({name}, 8000)) as server, socket.create_connection(({name}, 8000)) as client:
    server.accept()[0].sendall(b"hello")
    print(client.recv(5).decode())
"""
    assert output(sandbox.python(code)) == "hello\n"


@pytest.mark.both_backends
def test_reserving_address_space_is_not_using_memory(sandbox):
    limit_memory(sandbox, 256)
    code = "new WebAssembly.Memory({ initial: 2, maximum: 65536 }).buffer.byteLength"
    assert output(sandbox.run(["node", "-p", code])) == "131072\n"


def test_a_thread_for_each_cpu_fits_the_task_limit(sandbox):
    code = """
import concurrent.futures, os, threading
cpus = len(os.sched_getaffinity(0))
together = threading.Barrier(cpus)
with concurrent.futures.ThreadPoolExecutor(cpus) as pool:
    print(len(list(pool.map(lambda _: together.wait(), range(cpus)))), os.cpu_count())
"""
    assert output(sandbox.python(code)) in ("1 2\n", "2 2\n")


@pytest.mark.both_backends
def test_reaching_the_task_limit_is_named(sandbox):
    # The development backend only samples the number of tasks, so the program stays at the limit for a while.
    code = """
import atexit, threading, time
atexit.register(time.sleep, 1)
while True:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
"""
    done = sandbox.ctl("run", "--", "python3", "-c", code)
    assert done.returncode == 1 and "can't start new thread" in done.stderr
    assert "limit of 64 processes and threads; limits.pidsMax" in done.stderr.splitlines()[-1]


@pytest.mark.both_backends
def test_running_out_of_memory_differs_from_exit_137(sandbox):
    limit_memory(sandbox, 64)
    greedy = sandbox.python("import signal; kept = [bytes([n]) * 2**23 for n in range(32)]; signal.pause()")
    assert (greedy["status"], greedy["reason"]) == ("error", "memory_limit_exceeded")
    assert "64 MiB" in greedy["message"] and greedy["limitsHit"] == ["memoryMaxBytes"]
    assert greedy["usage"]["memoryPeakBytes"] >= 60 << 20

    plain = sandbox.python("exit(137)")
    assert (plain["status"], plain["exitCode"], plain["signal"], plain["limitsHit"]) == ("ok", 137, None, [])


def test_any_bytes_of_output_can_be_recovered(sandbox):
    data = bytes(range(256)) + "€".encode()
    result = sandbox.python(f"import os; os.write(1, {data!r}); os.write(2, b'\\xe2\\x82')")
    assert output(result).endswith("€")
    assert (base64.b64decode(result["stdoutBase64"]), base64.b64decode(result["stderrBase64"])) == (data, b"\xe2\x82")


def test_long_output_keeps_its_ending_and_its_exit_code(sandbox):
    code = "print('progress\\n' * 20000, 'FAILED', sep=''); exit(3)"
    result = sandbox.python(code, stdioMaxBytes=4096, onOutputCap="truncate")
    assert (result["status"], result["exitCode"], result["stdioTruncated"]) == ("ok", 3, True)
    assert result["stdout"].startswith("progress\n") and result["stdout"].endswith("FAILED\n")
    assert result["stdoutBytes"] == 180_007

    killed = sandbox.python(code, stdioMaxBytes=4096)
    assert killed["reason"] == "output_cap_exceeded" and "onOutputCap" in killed["message"]


def test_unflushed_output_survives_a_timeout(sandbox):
    # On a busy machine Python may not have printed yet when a short timeout ends.
    for timeout_ms in (500, 3000, 20_000):
        result = sandbox.python("import signal; print('so far'); signal.pause()", timeoutMs=timeout_ms)
        if result["stdout"]:
            break
    assert (result["status"], result["stdout"]) == ("timeout", "so far\n")


def test_absent_input_is_no_pipe_and_unread_input_is_no_fault(sandbox):
    code = "import pathlib, sys; print(pathlib.Path('/dev/stdin').is_char_device(), repr(sys.stdin.read()))"
    assert output(sandbox.python(code)) == "True ''\n"
    assert output(sandbox.run(["true"], stdin="x" * (2 << 20))) == ""


def test_a_background_child_does_not_hold_the_operation(sandbox):
    code = "import subprocess; subprocess.Popen(['sleep', 'infinity'], start_new_session=True); print('left')"
    assert output(sandbox.python(code, allow=["sleep"])) == "left\n"
    sandbox.assert_nothing_left()


def test_a_failed_setup_is_not_the_programs_failure(sandbox):
    complaint = "loopback: Failed RTM_NEWADDR: Operation not permitted"
    stand_in = f'#!/bin/sh\n[ "$1" = --version ] && exec /usr/bin/bwrap "$1"\necho "bwrap: {complaint}" >&2; exit 1\n'
    for text in (stand_in, f'#!/bin/sh\necho "bwrap: {complaint}" >&2; exit 1\n'):
        sandbox.set_host_env(HUMANWORK_SANDBOX_BWRAP=str(sandbox.override_file("bwrap", text, mode=0o755)))
        result = sandbox.run(["true"])
        assert (result["status"], result["exitCode"]) == ("error", None)
        assert result["reason"] in ("sandbox_setup_failed", "host_not_ready") and complaint in result["message"]

        health = sandbox.control({"control": "health"})
        assert health["checks"]["hostPrimitives"]["status"] == "NO_GO" and complaint in str(health)
