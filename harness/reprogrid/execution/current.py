"""What a cell would run with today, to hold its records against."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from reprogrid.environments import installation
from reprogrid.execution.host import Host, settings_of
from reprogrid.execution.needs import missing
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import Blocked, Broken


@dataclass(frozen=True)
class Installation:
    """Looked up only once a record has to be held against it, since that may take the index."""

    content: Callable[[], str | None] = lambda: None  # None if this machine cannot have the build at all
    per_host: bool = False  # it is named by a path or a tag, which another machine may fill differently

    def is_that_of(self, record: Record) -> bool:
        return record.environment is not None and record.environment.content == self.content()

    def may_be_that_of(self, record: Record) -> bool:
        if record.environment is None or (self.per_host and is_from_elsewhere(record)):
            return True
        return self.content() in (None, record.environment.content)


def installation_of(cell: Cell, host: Host) -> Installation:
    @cache
    def content() -> str | None:
        try:
            return host.installed_content(cell)
        except Blocked:
            return None
        except Broken:
            return "unknown"  # running the cell will say why

    hashless = not all(each.digest for each in cell.releases)
    return Installation(content, hashless or bool(installation.named(settings_of(cell))))


def base_image_of(cell: Cell, host: Host) -> str | None:
    try:
        return host.image_id(cell) if host.in_container(cell) and not missing(cell, host) else None
    except (Blocked, Broken):
        return None


def is_from_elsewhere(record: Record) -> bool:
    return record.host != os.uname().nodename
