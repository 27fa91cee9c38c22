"""What a step cannot do. Each test names the refusal, and most show the same attempt working where no guard applies.

The deny battery covers what a step shares with any operation (test_deny_battery_dev.py).
"""

import ast
import contextlib
import errno
import json
import os
import select
import signal
import tempfile
import uuid
from collections import Counter
from pathlib import Path

import pytest

from harness import PATIENCE_S, wait_until
from harness.internet import ORIGIN
from harness.session import exec_step, open_session, opening
from stored import contents

# The start of every program here. Emulation is slow to start Python, so each program makes many attempts.
PRELUDE = """
import ctypes, errno, fcntl, os, signal, struct, sys, time
libc = ctypes.CDLL(None, use_errno=True)

def attempt(call, *args):
    try:
        call(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"

def c(name, *args):
    result = getattr(libc, name)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result

def command_lines():
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        attempt(lambda: found.update({int(pid): open(f"/proc/{pid}/cmdline").read().split("\\0")}))
    return found

def shells():
    return [pid for pid, argv in command_lines().items() if argv[0].endswith("capability-shell")]

def child():
    pid = os.fork()
    while pid == 0:
        signal.pause()
    return pid
"""


def program(code, *arguments):
    return ["python3", "-uISc", PRELUDE + code, *map(str, arguments)]


def printed(result):
    """The Python value on the last line of a step that has succeeded."""
    assert (result["status"], result["exitCode"]) == ("ok", 0), f"{result['message']}\n{result['stderr']}"
    return ast.literal_eval(result["stdout"].splitlines()[-1])


def denied(result, kind):
    return {entry["name"]: entry["count"] for entry in result["denials"][kind]}


def kill(session, step_id):
    session.control("signal", id=step_id, signal="SIGKILL")
    return session.await_result(step_id)


def host_pid(session, name):
    """The pid, outside the sandbox, of the session's only process with this name."""

    def descends(pid):
        with contextlib.suppress(OSError):  # Another sandbox's process may end meanwhile.
            while pid not in (0, session.pid):
                pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        return pid == session.pid

    (pid,) = (pid for pid, found in session.sandbox.processes().items() if found == name and descends(pid))
    return pid


FORGE = """
def open_descriptors():
    return [fd for fd in range(1024) if attempt(os.fstat, fd) != "EBADF"]

inherited = open_descriptors()
for fd in inherited:
    attempt(os.write, fd, sys.argv[1].encode() + b"\\n")
    for lane in range(16):  # STEP_EXITED, with a wait status of 0.
        attempt(os.write, fd, struct.pack("II40x", 66, lane))
os.dup2(1, 100)
print(f"\\ninherited {inherited}, and then {open_descriptors()}.")
sys.exit(7)
"""

LOOK_INTO = """
def look_into(pid):
    return {
        "memory": attempt(open, f"/proc/{pid}/mem", "rb"),
        "descriptors": attempt(os.listdir, f"/proc/{pid}/fd"),
        "descriptor": attempt(os.open, f"/proc/{pid}/fd/2", os.O_WRONLY),
        "ptrace": attempt(c, "ptrace", 0x4206, pid, 0, 0),  # PTRACE_SEIZE
        "process_vm_writev": attempt(c, "process_vm_writev", pid, 0, 0, 0, 0, 0),
        "pidfd_getfd": attempt(c, "syscall", 438, os.open(f"/proc/{pid}", os.O_RDONLY), 3, 0),
    }

print({"init": look_into(1), "shells": [look_into(pid) for pid in shells()], "child": look_into(child())})
"""

# An exec can make a process dumpable again. This names each program whose newest process it could look into.
AMBUSH = """
seen = set()
print("ready")
while True:
    pid = open("/proc/loadavg").read().split()[-1]
    try:
        name = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
        if name not in seen and attempt(open, f"/proc/{pid}/mem", "rb") == "ok":
            seen.add(name)
            print(name)
    except OSError:
        pass
"""

SIGNAL = """
def through_proc(pid, number):
    signal.pidfd_send_signal(os.open(f"/proc/{pid}", os.O_RDONLY), number)

def through_a_pipe(pid, number):
    reader, writer = os.pipe()
    fcntl.fcntl(reader, 15, struct.pack("ii", 1, pid))  # F_SETOWN_EX, whose pid seccomp cannot read.
    fcntl.fcntl(reader, fcntl.F_SETSIG, number)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    os.write(writer, b"x")
    fcntl.fcntl(reader, fcntl.F_SETFL, 0)

ways = {
    "kill": os.kill,
    "tgkill": lambda pid, number: c("tgkill", pid, pid, number),
    "rt_sigqueueinfo": lambda pid, number: c("sigqueue", pid, number, 0),
    "pidfd_open": lambda pid, number: signal.pidfd_send_signal(os.pidfd_open(pid), number),
    "proc": through_proc,
    "pipe": through_a_pipe,
}
found = {}
for name, send in ways.items():
    answers = {attempt(send, 1, number) for number in (signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL)}
    send(pid := child(), signal.SIGKILL)
    found[name] = (*answers, os.waitpid(pid, 0)[1])
print(found)
"""

LEAVE_CGROUP = """
os.makedirs("/tmp/cgroup", exist_ok=True)
before = open("/proc/self/cgroup").read()
print({
    "mounted": [line for line in open("/proc/self/mountinfo") if " - cgroup" in line],
    "by path": attempt(os.open, "/sys/fs/cgroup/cgroup.procs", os.O_WRONLY),
    "by process 1": {attempt(os.open, f"/proc/1/fd/{fd}", os.O_WRONLY) for fd in range(64)},
    "mount": attempt(c, "mount", b"none", b"/tmp/cgroup", b"cgroup2", 0, 0),
    "fsopen": attempt(c, "syscall", 430, b"cgroup2", 0),
    "unshare": attempt(c, "unshare", 0x12000000),  # CLONE_NEWUSER | CLONE_NEWCGROUP
    "clone3": attempt(c, "syscall", 435, 0, 0),  # Only this call has CLONE_INTO_CGROUP.
    "moved": open("/proc/self/cgroup").read() != before,
})
sys.stdin.read()
"""

# Each process that is left behind shares a lock, which is free again only when the last of them has gone.
LINGER = """
import _thread, resource
fcntl.flock(os.open("/tmp/lock", os.O_CREAT), fcntl.LOCK_EX)
reader, writer = os.pipe()

def stay():
    os.close(writer)
    while True:
        time.sleep(3600)

def daemon():
    os.setsid()
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN)
    if os.fork() == 0:
        stay()

def child_of_process_1():
    if c("syscall", {"x86_64": 56, "aarch64": 220}[os.uname().machine], 0x8000 | signal.SIGCHLD, 0, 0, 0, 0) == 0:
        stay()  # That was clone() with CLONE_PARENT.

def thread_of_a_zombie():
    _thread.start_new_thread(stay, ())
    libc.syscall({"x86_64": 60, "aarch64": 93}[os.uname().machine], 0)  # Only this thread exits.

def without_its_mark():
    resource.setrlimit(resource.RLIMIT_RTTIME, (0, 0))
    stay()

def ever_new_pid():
    os.close(writer)
    while True:
        attempt(lambda: os.fork() and os._exit(0))

def in_place_of_the_shell():
    for pid in shells():
        os.kill(pid, signal.SIGKILL)
    while shells():
        pass
    stay()

for name in sys.argv[1:]:
    if os.fork() == 0:
        globals()[name]()
        os._exit(0)
os.close(writer)
os.read(reader, 1)
print("'left'")
"""
TAKE_LOCK = 'print(repr(attempt(fcntl.flock, os.open("/tmp/lock", 0), fcntl.LOCK_EX | fcntl.LOCK_NB)))'

PAIRS = 16

# Exchanges files and folders with links to the host's, for ever. A timer's SIGCONT can undo a SIGSTOP.
SWAP = f"""
canary, mode, wakes = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
pairs = []
for n in range({PAIRS}):
    os.mkdir(f"folder{{n}}")
    for path in f"file{{n}}", f"folder{{n}}/secret":
        with open(path, "w") as file:
            file.write("harmless")
    for name, target in (f"file{{n}}", canary + "/secret"), (f"folder{{n}}", canary):
        os.chmod(name, mode)
        os.symlink(target, name + ".other")
        pairs.append((name.encode(), name.encode() + b".other"))
with open("ballast", "wb") as file:  # Copying this keeps a save busy between its listing and the other files.
    file.write(bytes(4 << 20 if wakes else 0))
timer = ctypes.c_void_p()
c("timer_create", time.CLOCK_MONOTONIC, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))
print("swapping")
while True:
    os.utime("ballast")
    if wakes:
        c("timer_settime", timer, 0, struct.pack("4q", 0, 0, 0, 1_500_000), 0)
    for one, other in pairs:
        c("renameat2", -100, one, -100, other, 2)  # AT_FDCWD, RENAME_EXCHANGE
"""

OFFER = """
import socket
name = sys.argv[1]
for folder in "/workspace/output", "/tmp", "/dev/shm":
    open(f"{folder}/{name}", "w").close()
tcp = socket.create_server(("127.0.0.1", 8077))
abstract = socket.create_server("\\0" + name, family=socket.AF_UNIX)
c("shmget", 77, 1, 0o1666)
print("ready")
signal.pause()
"""

REACH = """
import socket
name, host_pid, session_socket = sys.argv[1:]

def connect(family, address):
    return attempt(socket.socket(family).connect, address)

print({
    "files": {attempt(open, f"{folder}/{name}") for folder in ("/workspace/output", "/tmp", "/dev/shm")},
    "tcp": connect(socket.AF_INET, ("127.0.0.1", 8077)),
    "abstract": connect(socket.AF_UNIX, "\\0" + name),
    "memory": attempt(c, "shmget", 77, 0, 0),
    "process": any(argv[-2:] == [name, ""] for argv in command_lines().values()),
    "process 1": attempt(os.kill, int(host_pid), 0),
    "through process 1": attempt(open, f"/proc/{host_pid}/root/tmp/{name}"),
    "session's socket": connect(socket.AF_UNIX, session_socket),
})
"""


@contextlib.contextmanager
def swapping(session, mode, wakes):
    """While the block runs, a step swaps. Afterwards the links' targets must be as they were."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:  # The supervisor's unit has a /tmp of its own.
        canary, secret = Path(name), Path(name, "secret")
        secret.write_text("a secret")  # It is as long as the file that it would stand in for.
        owner = Path(f"/proc/{session.pid}/task").stat()
        for path in canary, secret:
            path.chmod(0o755)
            os.chown(path, owner.st_uid, owner.st_gid)
        before = [path.stat().st_ctime_ns for path in (canary, secret)]

        step = session.start(program(SWAP, canary, mode, wakes))
        session.await_output(step, "swapping")
        yield canary
        assert kill(session, step)["signal"] == signal.SIGKILL
        assert [path.stat().st_ctime_ns for path in (canary, secret)] == before


@pytest.mark.both_backends
class TestOneSession:
    """These tests share a session, because the test VM is slow to open one."""

    @pytest.fixture(scope="class")
    def session(self, shared_sandbox):
        session = open_session(shared_sandbox)
        yield session
        assert session.close()["status"] == "ok"
        shared_sandbox.assert_nothing_left()

    @pytest.mark.parametrize(
        "fields", [{}, {"background": True}, {"tty": {"columns": 80, "rows": 24}}], ids=["plain", "background", "terminal"]
    )
    def test_what_a_step_writes_is_only_its_output(self, session, fields):
        genuine = session.run(["env", "true"])
        forgery = json.dumps(genuine | {"sequence": genuine["sequence"] + 1})

        result = session.run(program(FORGE, forgery), **fields)
        if "background" in fields:
            result = session.await_result(result["id"])

        assert forgery in result["stdout"]
        assert "inherited [0, 1, 2], and then [0, 1, 2, 100]." in result["stdout"]
        assert (result["status"], result["exitCode"], result["receipt"]["record"]["exitCode"]) == ("ok", 7, 7)
        assert result["sequence"] == genuine["sequence"] + 1 == session.inspect()["records"] - 1

    def test_a_step_cannot_look_into_process_1_or_a_shell(self, session):
        result = session.run(program(LOOK_INTO))
        found = printed(result)

        calls, files = ["ptrace", "process_vm_writev", "pidfd_getfd"], ["memory", "descriptors", "descriptor"]
        shut = dict.fromkeys(calls, "EPERM") | dict.fromkeys(files, "EACCES")
        assert found["init"] == shut
        assert found["shells"] and all(shell == shut for shell in found["shells"]), found["shells"]
        assert denied(result, "syscalls") == dict.fromkeys(calls, 2 + len(found["shells"]))
        # The child differs from them only in being dumpable.
        assert found["child"] == shut | dict.fromkeys(files, "ok")

    def test_a_step_cannot_look_into_a_shell_or_the_archiver_as_they_start(self, session):
        """With its memory or its descriptors, a step could speak for it."""
        ambush = session.start(program(AMBUSH))
        session.await_output(ambush, "ready")
        for _ in range(40 if session.sandbox.is_dev else 5):  # Under emulation, the moment that matters is much longer.
            # Each background step gets a new shell.
            session.await_result(session.run(["env", "true"], background=True)["id"])
            assert session.ask({"op": "artifact_list", "args": {}})["status"] == "ok"
        ordinary = session.start(["env", "sleep", "3600"])
        session.await_output(ambush, "sleep")
        kill(session, ordinary)

        assert set(kill(session, ambush)["stdout"].split()) & {"capability-shell", "tree-archiver"} == set()

    def test_no_signal_reaches_process_1(self, session):
        result = session.run(program(SIGNAL))

        # seccomp refuses the calls that name process 1. The kernel takes the others, and drops their signals.
        refused = ["kill", "tgkill", "rt_sigqueueinfo", "pidfd_open"]
        answers = dict.fromkeys(refused, "EPERM") | {"proc": "ok", "pipe": "ok"}
        assert printed(result) == {way: (answer, signal.SIGKILL) for way, answer in answers.items()}
        assert denied(result, "syscalls") == dict.fromkeys(refused, 3)
        status = session.must("cat /proc/1/status")
        fields = dict(line.split(":\t") for line in status.splitlines() if ":\t" in line)
        assert fields["State"][0] != "T" and int(fields["SigCgt"], 16) == 0

    def test_a_step_cannot_leave_its_cgroup(self, session):
        step = session.start(program(LEAVE_CGROUP))
        session.await_output(step, "}\n")
        if not session.sandbox.is_dev:
            init, pid = host_pid(session, "sandbox-init"), host_pid(session, "python3")
            lane, own = (Path("/sys/fs/cgroup" + Path(f"/proc/{p}/cgroup").read_text()[3:-1]) for p in (pid, init))
            assert int((lane.parent / "pids.max").read_text()) == session.opened["limits"]["pidsMax"]
            assert not own.is_relative_to(lane)
            assert (lane / "cgroup.procs").read_text().split() == [str(pid)]
            # So there was something to find among the descriptors of process 1.
            assert lane / "cgroup.procs" in [fd.readlink() for fd in Path(f"/proc/{init}/fd").iterdir()]
        session.control("stdin", id=step, close=True)
        result = session.await_result(step)

        refused = ["mount", "fsopen", "unshare"]
        assert printed(result) == dict.fromkeys(refused, "EPERM") | {
            "mounted": [],
            "by path": "ENOENT",
            "by process 1": {"EACCES"},
            "clone3": "ENOSYS",
            "moved": False,
        }
        assert denied(result, "syscalls") == dict.fromkeys(refused, 1)

    def test_no_process_outlives_its_step(self, session):
        ways = ["daemon", "child_of_process_1", "thread_of_a_zombie"]
        if not session.sandbox.is_dev:  # Against these two, the development backend does only its best.
            ways += ["without_its_mark", "ever_new_pid"]

        # A lane with just one process left looks like one that has only its shell.
        for some in ways, ["in_place_of_the_shell"]:
            assert printed(session.run(program(LINGER, *some))) == "left"
            assert printed(session.run(program(TAKE_LOCK))) == "ok"

        # A background step lasts as long as they do, and then the lock shows them.
        step = session.start(program(LINGER, *ways))
        session.await_output(step, "left")
        assert printed(session.run(program(TAKE_LOCK))) == "EAGAIN"
        kill(session, step)
        assert printed(session.run(program(TAKE_LOCK))) == "ok"

    def test_a_step_cannot_reach_another_session(self, session):
        step = session.start(program(OFFER, name := uuid.uuid4().hex))
        session.await_output(step, "ready")
        reach = program(REACH, name, host_pid(session, "sandbox-init"), session.socket_path)

        stranger = open_session(session.sandbox)  # It even has the same organisation and run.
        from_outside, from_inside = printed(stranger.run(reach)), printed(session.run(reach))
        stranger.close(save=False)
        kill(session, step)
        session.must(f"rm {name}")

        assert from_outside == {
            "files": {"ENOENT"},
            "tcp": "ECONNREFUSED",
            "abstract": "ECONNREFUSED",
            "memory": "ENOENT",
            "process": False,
            "process 1": "ESRCH",
            "through process 1": "ENOENT",
            "session's socket": "ENOENT",
        }
        reached = {"files": {"ok"}, "tcp": "ok", "abstract": "ok", "memory": "ok", "process": True}
        assert {key: from_inside[key] for key in reached} == reached
        assert from_inside["session's socket"] == "ENOENT" and session.socket_path.is_socket()

    @pytest.mark.parametrize("field", ["orgId", "runId", "sessionId"])
    def test_a_client_must_name_the_session_and_its_owner(self, session, field):
        records = session.run(["env", "true"])["sequence"] + 1

        for request in (exec_step(["env", "true"]), {"control": "describe"}, {"control": "close"}):
            with session.connect(**{field: "another"}) as connection:
                connection.send(request)
                answer = connection.receive()
            assert answer["reason"] == "session_not_found"
            assert [answer[key] for key in ("orgId", "runId", "sessionId")] == [None] * 3
        assert session.run(["env", "true"])["sequence"] == records

    def test_a_save_sees_the_workspace_stand_still(self, session):
        """If the step ran on, nearly every save would fail, as in the next test. Only a cgroup holds one that wakes."""
        with swapping(session, 0o700, wakes=not session.sandbox.is_dev) as canary:
            for _ in range(3):
                saved = session.save()
                assert saved["status"] == "ok", saved["message"]
                held = [content for path, (_, content) in contents(session.sandbox).items() if content and path != "ballast"]
                assert Counter(held) == {b"harmless": 2 * PAIRS, str(canary): PAIRS, f"{canary}/secret": PAIRS}


@pytest.mark.parametrize("mode", [0o700, 0], ids=["readable", "unreadable"])
def test_a_save_follows_no_link_even_if_the_step_runs_on(sandbox, mode):
    """The development backend pauses steps with SIGSTOP, which a timer can undo. That lays the second guard bare."""
    session = open_session(sandbox)

    def save_meets_a_link():
        saved = session.save()
        assert saved["status"] != "ok" or b"a secret" not in [content for _, content in contents(sandbox).values()]
        return os.strerror(errno.ELOOP) in saved["message"]

    with swapping(session, mode, wakes=True):
        for _ in range(3):
            wait_until(save_meets_a_link, "a save to meet a link where it had listed a file or a folder")


# Asks the proxy for a tunnel to each host, and makes a refused call for each "!". With "wait" it waits for input.
CONNECT = """
import socket
proxy = os.environ["http_proxy"].removeprefix("http://").rstrip("/").split(":")
answers, tunnels = [], []
for word in sys.argv[1:]:
    if word == "!":
        attempt(c, "chroot", b"/")
    elif word == "wait":
        print(answers)
        sys.stdin.read()
    else:
        tunnels.append(socket.create_connection((proxy[0].encode(), int(proxy[1]))))
        tunnels[-1].sendall(f"CONNECT {word}:443 HTTP/1.1\\r\\n\\r\\n".encode())
        answers.append(int(tunnels[-1].recv(4096).split()[1]))
print(answers)
"""


@pytest.mark.both_backends
def test_denials_are_a_steps_own_and_a_revoked_host_is_out_of_reach(internet):
    sandbox = internet.sandbox
    origin = sandbox.undo.enter_context(internet.outside.socket())
    origin.bind((ORIGIN, 443))
    origin.listen()
    origin.settimeout(PATIENCE_S)
    internet.allow("origin.test", "other.test")
    session = open_session(sandbox, network="proxy-only")

    def denials(result):
        return denied(result, "egress"), denied(result, "syscalls")

    first = session.run(program(CONNECT, "a.test", "a.test", "!", "!"))
    assert (printed(first), denials(first)) == ([403, 403], ({"a.test:443": 2}, {"chroot": 2}))
    assert denials(session.run(["env", "true"])) == ({}, {})

    holder = session.start(program(CONNECT, "origin.test", "wait"))
    session.await_output(holder, "[200]")
    tunnel = sandbox.undo.enter_context(origin.accept()[0])
    second = session.run(program(CONNECT, "a.test", "b.test", "!"))
    assert denials(second) == ({"a.test:443": 1, "b.test:443": 1}, {"chroot": 1})
    session.put("kept", "one")
    waiting = session.send(exec_step(["env", "sleep", "3600"], id="foreground"))
    wait_until(lambda: session.control("readStep", id="foreground").get("state") == "running", "the step to start")
    assert not select.select([tunnel], [], [], 0)[0]

    internet.allow("other.test")

    # No request prompts this: the supervisor sees the change by itself.
    tunnel.settimeout(PATIENCE_S)
    assert tunnel.recv(1) == b""
    ended = [session.await_result(holder), waiting.receive()]
    assert [(step["signal"], "policy has changed" in step["message"]) for step in ended] == [(signal.SIGKILL, True)] * 2
    # The proxy cannot tell overlapping steps apart, but process 1 can.
    assert [denials(step) for step in ended] == [(denied(second, "egress"), {}), ({}, {})]

    refused = session.run(program(CONNECT, "origin.test"))
    assert (refused["status"], refused["reason"]) == ("denied", "policy_changed")
    assert not select.select([origin], [], [], 0)[0]

    assert session.save()["status"] == "ok"
    assert sandbox.get("kept") == b"one"
    closed = session.close()
    assert (closed["status"], closed["proxy"]["linkRemoved"]) == ("ok", True)
    assert denials(closed) == ({"a.test:443": 3, "b.test:443": 1}, {"chroot": 3})
    sandbox.assert_nothing_left()


def test_a_step_has_its_denials_however_many_came_before(internet):
    """The proxy has room for the names of only 128 refused destinations."""
    internet.allow("origin.test")
    session = open_session(internet.sandbox, network="proxy-only")

    for step in range(3):
        hosts = [f"host{step}-{n}.test" for n in range(100)]
        result = session.run(program(CONNECT, *hosts))
        assert printed(result) == [403] * len(hosts)
        assert sum(denied(result, "egress").values()) == len(hosts)
    assert denied(result, "egress") == {"*": len(hosts)}


@pytest.mark.both_backends
def test_an_operation_runs_when_sessions_have_all_their_places(sandbox):
    sandbox.set_host_env(HUMANWORK_SANDBOX_SLOTS="2", HUMANWORK_SANDBOX_SESSIONS="1")
    session = open_session(sandbox, "true")

    refused = sandbox.dispatch(opening(sandbox, "true"))
    assert (refused["status"], refused["reason"]) == ("denied", "capacity_exhausted")
    assert "HUMANWORK_SANDBOX_SESSIONS" in refused["message"]
    assert sandbox.run(["echo", "ran"])["stdout"] == "ran\n"

    assert session.close()["status"] == "ok"
    assert open_session(sandbox, "true").close()["status"] == "ok"
