"""A command's parts as the record takes them: what was seen of each, and the hashes of its tests."""

import ast
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from reprogrid.execution.replay import TIME_SUFFIX
from reprogrid.execution.runs import ComparedRuns
from reprogrid.ledger.waivers import Waiver
from reprogrid.signoff.faults import Seen, seen_in_part
from reprogrid.signoff.result import Finding
from reprogrid.support import digests
from reprogrid.support.cache import digest
from reprogrid.support.formatting import parsed
from reprogrid.verdict.behaviour import PartResult
from reprogrid.verdict.suites import absent_because


def seen_in_command(
    ran: ComparedRuns, waivers: Sequence[Waiver], finding: Callable[[PartResult], Finding | None]
) -> Iterator[Seen]:
    """Also what lasts of a waived failure without a finding: a test that neither build runs any more."""
    parts = {each.part: each for each in ran.parts}
    for part in ran.parts:
        if found := finding(part):
            yield seen_in_part(found, part)
    models = {each.part.rpartition(":")[0] for each in ran.parts if each.was_compared}
    for name in dict.fromkeys(each.name for each in waivers):
        known = [each.symptoms[:1] for it in waivers if it.name == name for each in it.covers]
        part = parts.get(name) or PartResult(
            name, "test", "not compared", "not run", "not run", failure=absent_because(name, ran.candidate[0])
        )
        if part.outcome == "not compared" and part.failure:
            found = finding(part := dataclasses.replace(part, outcome="still failing"))
            assert found
            seen = seen_in_part(found, part)
            # One that was deleted, or is skipped for another reason, shows nothing.
            has_run = name in parts or name.partition("::")[0] in parts
            if has_run and seen.faults[0].symptoms in known:
                yield seen
        # A model is timed only if it seems slower than on the baseline.
        if name not in parts and name.endswith(TIME_SUFFIX) and name.removesuffix(TIME_SUFFIX) in models:
            found = finding(part := PartResult(name, "inference", "same", size=1))
            assert found
            yield seen_in_part(found, part)


def command_hashes(command: Sequence[str], tests: Iterable[str], root: Path) -> dict[str, str]:
    """Of each test's code and file, and of the project's files that the command names."""
    functions = cache(_functions)
    files = [word for each in command for word in each.split() if not os.path.isabs(word)]
    hashes = {}
    for test in tests:
        file, name = _place(test, root)
        files.append(file)
        hashes[test] = functions(root / file).get(name, "") if file else ""
    for file in dict.fromkeys(files):
        if os.path.isfile(root / file) and os.access(root / file, os.R_OK):
            hashes[os.path.normpath(file)] = digests.sha256(root / file)[:16]
    return hashes


def _place(test: str, root: Path) -> tuple[str, str]:
    """Its file and its function, from pytest's `a/b.py::Case::test[x]` or unittest's `a.b.Case.test`."""
    if "::" in test:
        file, _, name = test.partition("[")[0].partition("::")
        return file, name.replace("::", ".")
    words = test.split(".")
    files = (f"{top}{'/'.join(words[:-2])}.py" for top in ("", "tests/", "test/"))
    return next((each for each in files if os.path.isfile(root / each)), ""), ".".join(words[-2:])


def _functions(file: Path) -> dict[str, str]:
    """Comments and layout play no part."""

    def within(body: Sequence[ast.stmt], prefix: str) -> Iterator[tuple[str, str]]:
        for each in body:
            if isinstance(each, ast.ClassDef):
                yield from within(each.body, f"{prefix}{each.name}.")
            elif isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef):
                yield prefix + each.name, digest(ascii(ast.unparse(each)))[:8]

    with suppress(OSError, ValueError, RecursionError):
        if tree := parsed(file.read_bytes()):
            return dict(within(tree.body, ""))
    return {}
