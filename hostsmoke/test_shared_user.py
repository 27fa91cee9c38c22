"""All sandboxes share one host user, and the kernel counts some things by user."""

PARK_DESCRIPTORS = """
import errno, signal, socket
pairs = []
try:
    while True:
        pairs.append(socket.socketpair())
        socket.send_fds(pairs[-1][0], [b"x"], [0] * 250)
except OSError as error:
    print(errno.errorcode[error.errno], end="")
signal.pause()
"""


def test_descriptors_that_one_sandbox_parks_in_a_socket_stop_no_other_operation(sandbox):
    with sandbox.connect() as parking:
        parking.send({"control": "events"})
        parking.send(sandbox.exec_request(["python3", "-c", PARK_DESCRIPTORS]))
        assert parking.receive()["data"] == "ETOOMANYREFS"

        result = sandbox.python("print(input())", stdin="through")
        assert (result["status"], result["stdout"]) == ("ok", "through\n"), result["message"]
    sandbox.assert_nothing_left()
