"""Clients that keep a worker busy, over connections that they keep alive."""

import contextlib
import threading
from collections.abc import Iterator

from harness.waiting import wait_until
from harness.worker import OPS, Worker, in_background, receive


class Load:
    def __init__(self) -> None:
        self.outcomes: list[tuple[int, str | None]] = []

    def await_more(self, count: int) -> None:
        goal = len(self.outcomes) + count
        wait_until(lambda: len(self.outcomes) >= goal, f"{count} more operations")


@contextlib.contextmanager
def steady_load(worker: Worker, clients: int) -> Iterator[Load]:
    """No client ever retries: a connection that breaks fails the block."""
    load, finished = Load(), threading.Event()

    def client() -> None:
        with contextlib.closing(worker.connect()) as connection:
            while not finished.is_set():
                worker.send("POST", OPS, worker.sandbox.exec_request(["true"]), connection=connection)
                load.outcomes.append(receive(connection).outcome)

    running = [in_background(client) for _ in range(clients)]
    try:
        yield load
    finally:
        finished.set()
        for each in running:
            each.result()
