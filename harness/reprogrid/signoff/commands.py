"""The commands that a finding offers for copying. `paths` has the file that the user gave for a release."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from reprogrid.signoff.pairs import Pair
from reprogrid.signoff.result import Thresholds
from reprogrid.signoff.rules import Ruling
from reprogrid.support.remedies import typed, unused


def sign_off(pair: Pair, paths: Mapping[str, str], thresholds: Thresholds, repeat: int) -> str:
    bad, good = _releases(pair, paths)
    words = ["reprogrid", "signoff", pair.candidate.sdk.name, _subject(pair)]
    words += ["--baseline", good, "--candidate", bad]
    words += ["--repeat", str(repeat)] if repeat > 1 else []
    return shlex.join(words + _limits(thresholds) + _place(pair))


def triage(pair: Pair, paths: Mapping[str, str], ruling: Ruling, thresholds: Thresholds) -> str:
    """A failure that its scenario describes needs no learning, so it is reduced at once."""
    cell, (bad, good) = pair.candidate, _releases(pair, paths)
    is_change = ruling.outcome in ("drifted", "slower", "more-memory")
    is_described = not is_change and any(each.verdict == "reproduced" for each in ruling.candidate)
    if is_described:
        is_known = cell.folder == Path.cwd() / "scenarios" / cell.scenario
        words = ["reduce", cell.scenario if is_known else _subject(pair), "--row", str(cell.number)]
    else:
        words = ["triage", _subject(pair), "--sdk", cell.sdk.name]
        words += ["--row", str(cell.number)] if cell.number > 1 else []
    has_passed = any(each.verdict == "pass" for each in ruling.baseline)
    words += ["--release", bad, *(["--good", good] if has_passed or is_change else [])]
    if is_change:
        words += ["--outcome", ruling.outcome, *_limits(thresholds)]
    # One regression test may have changed in several ways.
    folder = f"{ruling.outcome if is_change else 'bug'}-" + re.sub(r"\W+", "-", cell.scenario)
    folder += f"-{cell.number}" if cell.number > 1 else ""
    return shlex.join(["reprogrid", *words, *_place(pair), "-o", unused(folder)])


def _limits(thresholds: Thresholds) -> list[str]:
    usual, words = Thresholds(), []
    if thresholds.inference_slowdown == thresholds.slowdown:
        words += ["--max-slowdown", f"{thresholds.slowdown:g}"]
    if thresholds.memory_growth != usual.memory_growth:
        words += ["--max-memory-growth", f"{thresholds.memory_growth:g}"]
    return words


def _subject(pair: Pair) -> str:
    return pair.path or typed(pair.candidate.folder)


def _releases(pair: Pair, paths: Mapping[str, str]) -> tuple[str, str]:
    bad, good = pair.candidate.release.version, pair.baseline.release.version
    return paths.get(bad, bad), paths.get(good, good)


def _place(pair: Pair) -> list[str]:
    cell = pair.candidate
    words = ["--device", cell.row.need.kind] if pair.path and cell.row.need.kind != "cpu" else []
    return words + (["--runner", "docker"] if pair.runner == "docker" and not cell.image else [])
