"""What the end-to-end tests share. docs/testing.md shows how to use it."""

from harness.connection import Connection
from harness.paths import BUILD, CHECKOUT, helper
from harness.sandbox import Sandbox
from harness.schema import Json, check_result
from harness.waiting import PATIENCE_S, wait_until

__all__ = [
    "BUILD",
    "CHECKOUT",
    "PATIENCE_S",
    "Connection",
    "Json",
    "Sandbox",
    "check_result",
    "helper",
    "wait_until",
]
