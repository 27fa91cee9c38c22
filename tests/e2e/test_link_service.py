"""The link service by itself: what it refuses, and that no link outlasts its rules or its connection."""

import contextlib
import errno
import os
import socket
import subprocess

import pytest

from harness import PATIENCE_S, wait_until
from harness.links import CHECK, LINK, ask, delete_table, request, tables
from harness.namespaces import Namespace
from harness.paths import BUILD

NOBODY = 65534


class Service:
    """A standalone service in a network namespace of its own, which serves the test's process."""

    def __init__(self, undo, folder, pool):
        self.undo, self.address = undo, str(folder / "links.sock")
        self.host = undo.enter_context(Namespace.new())
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, self.host.entered():
            listener.bind(self.address)
            listener.listen(1024)
            activate = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" --standalone 3<&0 </dev/null'
            argv = ["sh", "-c", activate, BUILD / "bin/humanwork-sandbox-links"]
            self.process = subprocess.Popen(argv, stdin=listener, env=os.environ | {"HUMANWORK_SANDBOX_PROXY_POOL": pool})
        undo.callback(self._stop)

    def _stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) in (0, -9)

    def open(self, path):
        return self.undo.enter_context(open(path)).fileno()

    def namespace(self, *options, user=0):
        """A new network namespace, by default like a sandbox's."""
        argv = ["unshare", "--net", *(options or ["--user"]), "sh", "-c", "echo; exec cat"]
        holder = self.undo.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, user=user))
        assert holder.stdout.readline()
        return self.open(f"/proc/{holder.pid}/ns/net")

    def ask(self, message, *fds):
        return self.undo.enter_context(ask(self.address, message, fds))

    def state(self):
        return self.host.ip("address", "route show table all"), tables(self.host)

    def refusal(self, message, *fds):
        before = self.state()
        reply = self.ask(message, *fds)
        assert (reply.rules, reply.connection.recv(1)) == (None, b"")
        assert self.state() == before
        return reply.error, reply.message


@pytest.fixture
def service(request, tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("making network namespaces for proxy-only needs root")
    with contextlib.ExitStack() as undo:
        yield Service(undo, tmp_path_factory.mktemp("links"), getattr(request, "param", ""))


def test_a_link_and_its_rules_last_as_long_as_the_connection(service):
    reply = service.ask(request(), service.namespace())
    assert reply.error == "", reply.message
    assert "169.254.200.1/30" in service.host.ip(f"address show dev {LINK}")
    assert [LINK in table for table in tables(service.host)] == [True]

    reply.rules.close()  # A supervisor cannot shed the rules by closing its copy of their socket.
    assert service.ask(request(CHECK)).error == "" and len(tables(service.host)) == 1

    reply.connection.close()  # The namespace lives on.
    wait_until(lambda: not tables(service.host))
    assert service.host.links() == {"lo"}


def test_a_supervisor_cannot_keep_the_rules_of_a_link_that_is_gone(service):
    reply = service.ask(request(), service.namespace())
    reply.connection.send(request(subnet="169.254.200.4"))  # A connection carries only one request.
    wait_until(lambda: not tables(service.host))
    assert service.host.links() == {"lo"}


def test_the_rules_outlast_the_service_and_their_socket_is_useless_without_the_capability(service):
    reply = service.ask(request(), service.namespace())
    service.process.kill()
    service.process.wait(PATIENCE_S)
    (table,) = tables(service.host)

    if (child := os.fork()) == 0:
        try:
            os.setuid(NOBODY)
            os._exit(delete_table(reply.rules, table))
        finally:
            os._exit(255)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == errno.EPERM
    assert tables(service.host) == [table]
    assert delete_table(reply.rules, table) == 0 and not tables(service.host)


def test_a_later_link_with_the_same_name_is_left_alone(service):
    first = service.ask(request(), service.namespace())
    service.host.ip(f"link delete {LINK}")
    assert service.ask(request(), service.namespace()).error == ""

    first.connection.close()
    wait_until(lambda: len(tables(service.host)) == 1)
    assert LINK in service.host.links()


def test_only_the_two_requests_are_known(service):
    namespace = service.namespace()
    for message, fds in [
        (request()[:-1], [namespace]),
        (request() + b"\0", [namespace]),
        (request() + bytes(60000), [namespace]),
        (request(0), [namespace]),
        (request(3), [namespace]),
        (request(), []),
        (request(), [namespace] * 2),
        (request(), [namespace] * 200),
        (request(CHECK), [namespace]),
    ]:
        assert service.refusal(message, *fds)[0] == "EBADMSG"
    for port in 0, 65536:
        assert service.refusal(request(port=port), namespace) == ("EINVAL", "the proxy's port must be from 1 to 65535")
    assert service.ask(request(port=65535), namespace).error == ""


@pytest.mark.parametrize(
    "service, refused, granted",
    [
        ("", ["169.254.127.252", "169.254.200.1", "169.254.200.2", "192.0.2.0", "127.0.0.0", "0.0.0.0"], "169.254.128.0"),
        ("169.254.0.0/16", ["169.254.169.0", "169.254.169.252", "169.254.170.0", "169.254.255.252"], "169.254.168.252"),
        ("169.254.200.0/29", ["169.254.199.252", "169.254.200.8"], "169.254.200.4"),
    ],
    indirect=["service"],
)
def test_a_subnet_must_be_one_that_the_pool_may_lease(service, refused, granted):
    namespace = service.namespace()
    for subnet in refused:
        error, message = service.refusal(request(subnet=subnet), namespace)
        assert error == "EADDRNOTAVAIL" and message.startswith(f"{subnet}/30 is not in the link service's pool")
    assert service.ask(request(subnet=granted), namespace).error == ""


def test_the_descriptor_must_be_a_sandboxs_network_namespace(service):
    for path in "/dev/null", __file__, "/proc/self/ns/user":
        assert service.refusal(request(), service.open(path))[0] == "EBADF"

    hosts = service.open(f"/proc/{service.host.pid}/ns/net")
    for namespace in hosts, service.namespace("--mount"), service.namespace(user=NOBODY):
        assert service.refusal(request(), namespace) == ("EPERM", "the network namespace for a link is not a sandbox's")


@pytest.mark.parametrize(
    "command, cause",
    [
        ("address add 169.254.200.1/32 dev lo", "169.254.200.1 conflicts with an address"),
        ("address add 169.254.200.2/32 dev lo", "169.254.200.2 conflicts with an address"),
        ("route add 169.254.128.0/17 dev lo", "169.254.200.1 conflicts with a route"),
        (f"link add {LINK} type veth", f"{LINK}: File exists"),
    ],
)
def test_what_the_host_already_uses_is_refused_and_left_alone(service, command, cause):
    """The registry passes over a /30 that is in use, but the host can change after the lease."""
    service.host.ip(command)
    assert cause in service.refusal(request(), service.namespace())[1]


def test_a_catch_all_route_is_no_conflict_but_another_sandboxs_link_is(service):
    service.host.ip("route add 169.254.0.0/16 dev lo")
    assert service.ask(request(), service.namespace()).error == ""
    assert service.refusal(request(), service.namespace())[0] == "EADDRINUSE"


def test_a_standalone_service_serves_no_other_process(service):
    namespace = service.namespace()
    if (child := os.fork()) == 0:
        try:
            os._exit(getattr(errno, service.ask(request(), namespace).error))
        finally:
            os._exit(255)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == errno.EACCES
    assert service.host.links() == {"lo"}


def test_silent_connections_are_limited_and_then_dropped(service):
    silent = [service.undo.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)) for _ in range(513)]
    for connection in silent:
        connection.connect(service.address)
        connection.settimeout(PATIENCE_S)

    silent[-1].send(request(CHECK))
    assert silent[-1].recv(512) == bytes(256)
    silent[0].setblocking(False)
    assert silent[0].recv(1) == b""  # The last one was served only after the first had been dropped.
