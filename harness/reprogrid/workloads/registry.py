"""Every kind of workload."""

from pathlib import Path

from reprogrid.formats.workload import Workload
from reprogrid.scenario.model import Subject
from reprogrid.workloads.command import Command
from reprogrid.workloads.kind import WorkloadKind
from reprogrid.workloads.model import Model
from reprogrid.workloads.script import Script
from reprogrid.workloads.shell import Shell

# The first that answers has it. The last two take what is left, so a further kind goes before them.
KINDS: list[WorkloadKind] = [Command(), Shell(), Script(), Model()]


def kind_of(what: Subject | Workload) -> WorkloadKind:
    return next(kind for kind in KINDS if kind.runs(what))


def kind_for(path: Path) -> WorkloadKind:
    """Of a file on a command line."""
    return next(kind for kind in KINDS if kind.claims(path))
