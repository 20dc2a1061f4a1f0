"""What the reducer shrinks: a cell's settings and, where it can be edited, its model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from reprogrid.formats.base import ModelFormat
from reprogrid.formats.editor import Editor
from reprogrid.formats.registry import format_of
from reprogrid.formats.workload import Workload
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache
from reprogrid.support.text import count
from reprogrid.verdict.arrays import Arrays
from reprogrid.workloads.kind import WorkloadKind
from reprogrid.workloads.registry import kind_of


@dataclass(frozen=True, eq=False)
class Case:
    cell: Cell
    workload: Workload  # the scenario's own files, for these params
    model: object | None = None  # as its format's editor parsed it; it replaces the workload's

    @property
    def kind(self) -> WorkloadKind:
        return kind_of(self.workload)

    @property
    def format(self) -> ModelFormat:
        return format_of(self.workload)

    @property
    def editor(self) -> Editor[Any]:
        """Only a case with a model is sure to have one."""
        editor = self.kind.editor(self.workload)
        assert editor is not None
        return editor

    @property
    def is_code(self) -> bool:
        """Whether code is edited. Nothing knows its right results, so each must pass on the good release."""
        return self.model is not None and self.kind.is_code

    def sandboxed(self) -> "Case":
        return replace(
            self, cell=structs.replace(self.cell, row=structs.replace(self.cell.row, sandbox=True))
        )

    @property
    def key(self) -> Hashable:
        model = None if self.model is None else self.editor.key(self.model)
        return cache.digest(self.cell.params), self.cell.row.iterations, model

    @property
    def nodes(self) -> int | None:
        return None if self.model is None else self.editor.size(self.model)

    @property
    def listing(self) -> str:
        return "" if self.model is None else self.editor.listing(self.model)

    @property
    def tensors(self) -> Sequence[Arrays] | None:
        return None if self.model is None else self.editor.tensors(self.model)

    @property
    def expected(self) -> Sequence[Arrays] | None:
        return None if self.model is None else self.editor.expected(self.model)

    def __str__(self) -> str:
        parts = [] if self.model is None else [self.editor.describe(self.model)]
        parts += [f"{name}={value}" for name, value in self.cell.params.items()]
        if self.cell.row.iterations:
            parts.append(count(self.cell.row.iterations, "iteration"))
        return ", ".join(parts) or "the scenario as it is"


def written(case: Case, folder: Path) -> Workload:
    """The case as an attempt reads it."""
    return case.workload if case.model is None else case.editor.write(case.model, case.workload, folder)
