"""Run reported ML SDK failures across releases, containers and hardware.

The names in `__all__`, and `reprogrid.nox.add_sessions`, are the public API, which
docs/reference/commands.md describes. They load on first use, so that importing this package costs nothing.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from reprogrid.api import run
    from reprogrid.execution.observer import Observer
    from reprogrid.ledger.read import Ledger, read_ledger
    from reprogrid.ledger.record import Record
    from reprogrid.schedule.matrix import Run
    from reprogrid.support.errors import BadInput, ReprogridError

__all__ = ["BadInput", "Ledger", "Observer", "Record", "ReprogridError", "Run", "read_ledger", "run"]

_HOMES = {
    "BadInput": "support.errors",
    "Ledger": "ledger.read",
    "Observer": "execution.observer",
    "Record": "ledger.record",
    "ReprogridError": "support.errors",
    "Run": "schedule.matrix",
    "read_ledger": "ledger.read",
    "run": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'reprogrid' has no attribute '{name}'")
        return getattr(importlib.import_module(f"reprogrid.{_HOMES[name]}"), name)
