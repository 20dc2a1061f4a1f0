"""Append to the ledger. Each run has a folder of its own, so runs never contend and merge by copying."""

import os
import re
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from reprogrid.ledger.causes import CAUSES, Explanation
from reprogrid.ledger.comparison import Comparison
from reprogrid.ledger.decision import DECISIONS, DecisionRecord
from reprogrid.ledger.record import Record
from reprogrid.support.errors import Broken

CELLS, COMPARISONS = "cells.jsonl", "comparisons.jsonl"


class RunWriter:
    def __init__(self, results: Path, run: str = "") -> None:
        self.run = run or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
        self.folder = results / self.run
        self._lock = threading.Lock()
        self._count = 0

    def append(self, record: Record, logs: Sequence[str] = ()) -> Record:
        """Returns the record as stored, once it is on disk. `logs` holds each attempt's log."""
        with self._writing():
            self._append(CELLS, [record := self._stored(record, logs)])
        return record

    def append_comparison(
        self, comparison: Comparison, logs: tuple[Sequence[str], Sequence[str]]
    ) -> Comparison:
        """`logs` are those of the baseline's attempts, and of the candidate's."""
        with self._writing():
            self._append(COMPARISONS, [comparison := self._stored_comparison(comparison, *logs)])
        return comparison

    def append_screened(
        self, cells: Sequence[tuple[Record, Sequence[str]]], comparisons: Sequence[Comparison]
    ) -> tuple[list[Record], list[Comparison]]:
        """Many at once, since waiting for the disk after each would take longer than they did."""
        with self._writing():
            self._append(CELLS, records := [self._stored(*each) for each in cells])
            self._append(COMPARISONS, stored := list(map(self._stored_comparison, comparisons)))
        return records, stored

    def take_over(self, files: Mapping[str, bytes]) -> None:
        """The folder of a run that another machine made."""
        with self._writing():
            for name, content in files.items():
                (self.folder / name).parent.mkdir(exist_ok=True)
                _append_line(self.folder / name, content)

    def append_explanation(self, explanation: Explanation) -> None:
        with self._writing():
            self._append(CAUSES, [explanation])

    def append_decision(self, decision: DecisionRecord) -> str:
        """Gives the run's name."""
        with self._writing():
            self._append(DECISIONS, [replace(decision, run=self.run)])
        return self.run

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._lock:
                self.folder.mkdir(parents=True, exist_ok=True)
                yield
        except OSError as error:
            raise Broken(
                f"cannot write the ledger in {self.folder.parent}: {error.strerror}",
                "Free space or choose another --results, then run the command again.",
            ) from None

    def _append(self, name: str, lines: Sequence[object]) -> None:
        (self.folder / CELLS).touch()  # by which a run's folder is known
        _append_line(self.folder / name, msgspec.json.Encoder().encode_lines(lines))

    def _stored_comparison(
        self, comparison: Comparison, before: Sequence[str] = (), after: Sequence[str] = ()
    ) -> Comparison:
        baseline, candidate = (
            self._stored(comparison.baseline, before),
            self._stored(comparison.candidate, after),
        )
        return replace(comparison, baseline=baseline, candidate=candidate)

    def _stored(self, record: Record, logs: Sequence[str]) -> Record:
        """Writes its logs, and gives it their names and the run's."""
        attempts = list(record.observations)
        self._count += 1
        stem = re.sub(
            r"[^\w.+-]", "_", f"{self._count}-{record.scenario[:80]}-{record.release[:60]}", flags=re.A
        )
        for number, text in enumerate(logs):
            if text:
                name = f"logs/{stem}-{number + 1}.log"
                (self.folder / "logs").mkdir(exist_ok=True)
                (self.folder / name).write_text(text, encoding="utf-8")
                attempts[number] = replace(attempts[number], log=name)
        return replace(record, run=self.run, observations=tuple(attempts))


def _append_line(path: Path, line: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        end = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
            os.fdatasync(file.fileno())
        except OSError:
            file.truncate(end)  # half a line would spoil the next one too
            raise
