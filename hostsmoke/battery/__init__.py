"""The deny battery: hostile attempts, run as ordinary operations, each with the answer that it must get.

probe/ makes the attempts, catalog.py says what must stop each, and fixtures.py makes all that they aim at.
docs/security.md explains the table.
"""

from battery.runner import Dispatch, run

__all__ = ["Dispatch", "run"]
