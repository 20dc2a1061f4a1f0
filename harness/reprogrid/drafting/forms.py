"""How a failure is told from a pass where the reporter's code does not fail by itself, or is not Python."""

import ast
import difflib
import re
from collections.abc import Sequence
from dataclasses import replace

from reprogrid.drafting import native
from reprogrid.drafting.blocks import Layout
from reprogrid.drafting.failure import ReportedFailure
from reprogrid.drafting.pattern import literal
from reprogrid.drafting.program import Program
from reprogrid.drafting.script import PastedScript

Lines = Sequence[str]

LEAK = re.compile(r"(?i)leak|keeps|grow|increas|climb|freed|released")
_EXPECTED = re.compile(r"(?i)expect|should|correct|\bright\b")
_STATUS = re.compile(
    r"(?i)\b(?:exit(?:s|ed)?|return(?:s|ed)?)(?: with)?(?: (?:code|status))?[: =]+([1-9]\d?|1[01]\d|255)\b"
)
_ASSERTED = re.compile(r"(?:E +|FAILED .* - )?(?:AssertionError\b|assert )")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)


def of_program(program: Program, finding: ReportedFailure | None, output: Lines) -> ReportedFailure | None:
    if program.tests:
        return _of_tests(finding, output)
    if finding and finding.uncaught:  # it is run as the reporter ran it, so it aborts
        return replace(finding, uncaught=False)
    if finding and not finding.in_words and not finding.is_guess:
        return finding
    if complaint := native.own_complaint(program.source, output):
        kind = finding.kind if finding and finding.kind == "wrong-result" else "exception"
        return ReportedFailure(at=complaint[0], kind=kind, log=(literal(complaint[1]),))
    if finding and finding.is_guess and finding.kind in ("exception", "crash"):
        # The program's own error line. People call that a crash too.
        return replace(finding, kind="exception", doubt=None)
    told = next(((at, found) for at, line in enumerate(output) if (found := _STATUS.search(line))), None)
    if told and not finding:
        return ReportedFailure(at=told[0], kind="exception", exit_status=int(told[1][1]), in_words=True)
    return finding


def _of_tests(finding: ReportedFailure | None, output: Lines) -> ReportedFailure:
    """The failure is the test's, so no message is needed to tell it from others."""
    asserted = next((at for at, line in enumerate(output) if _ASSERTED.match(line)), None)
    if finding and finding.kind in ("crash", "hang") and (asserted is None or not finding.in_words):
        return replace(finding, doubt=None)
    if finding and finding.raised and finding.raised != "AssertionError":
        return replace(finding, doubt=None)
    return ReportedFailure(at=asserted or 0, kind="wrong-result", in_words=asserted is None)


def wrong_line(layout: Layout, code: str, versions: Lines) -> str | None:
    """A pattern for a line that was printed, where the report also shows what should stand in its place."""
    shown: dict[bool, list[str]] = {True: [], False: []}
    for block in layout.blocks:
        lines = [line.strip() for line in block.lines[:40] if line.strip() and line.strip() not in code]
        is_expected = bool(_EXPECTED.search(block.lead)) and not re.search(
            r"(?i)\b(?:un|in)(?:exp|cor)", block.lead
        )
        shown[is_expected] += [line for line in lines if not any(each in line for each in versions)]
    right = [line for line in shown[True] if line not in shown[False]]
    for line in (each for each in shown[False] if len(each) < 200 and each not in shown[True]):
        if len(line) > 3 and difflib.get_close_matches(line, right, n=1):
            return rf"^\s*{literal(line)}\s*$"
    return None


def has_loop(script: PastedScript) -> bool:
    return any(isinstance(node, _LOOPS) for node in ast.walk(script.tree))


def never_ends(script: PastedScript) -> bool:
    def is_open(loop: ast.AST) -> bool:
        if isinstance(loop, ast.For):
            return re.search(r"\b(?:count|cycle)\(", ast.unparse(loop.iter)) is not None
        return isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and bool(loop.test.value)

    loops = filter(is_open, ast.walk(script.tree))
    return any(not any(isinstance(e, ast.Break | ast.Return) for e in ast.walk(loop)) for loop in loops)
