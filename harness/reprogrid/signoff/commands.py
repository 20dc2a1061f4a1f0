"""The commands that a finding offers for copying. `paths` has the file that the user gave for a release."""

import re
import shlex
from collections.abc import Mapping

from reprogrid.signoff.pairs import Pair, typed
from reprogrid.signoff.result import Thresholds
from reprogrid.signoff.rules import Ruling


def sign_off(pair: Pair, paths: Mapping[str, str], thresholds: Thresholds) -> str:
    bad, good = _releases(pair, paths)
    words = [
        "reprogrid",
        "signoff",
        pair.candidate.sdk.name,
        _subject(pair),
        "--baseline",
        good,
        "--candidate",
        bad,
    ]
    usual = Thresholds()
    if thresholds.slowdown != usual.slowdown:
        words += ["--max-slowdown", f"{thresholds.slowdown:g}"]
    if thresholds.memory_growth != usual.memory_growth:
        words += ["--max-memory-growth", f"{thresholds.memory_growth:g}"]
    return shlex.join(words + _place(pair))


def triage(pair: Pair, paths: Mapping[str, str], ruling: Ruling) -> str:
    """A failure that its scenario describes needs no learning, so it is reduced at once."""
    cell, (bad, good) = pair.candidate, _releases(pair, paths)
    if any(each.verdict == "reproduced" for each in ruling.candidate):
        words = ["reduce", cell.scenario, "--row", str(cell.number)]
    else:
        words = ["triage", _subject(pair), "--sdk", cell.sdk.name]
        words += ["--row", str(cell.number)] if cell.number > 1 else []
    has_passed = any(each.verdict == "pass" for each in ruling.baseline)
    words += ["--release", bad, *(["--good", good] if has_passed else [])]
    folder = "bug-" + re.sub(r"[^\w.]+", "-", cell.scenario)
    return shlex.join(["reprogrid", *words, *_place(pair), "-o", folder])


def _subject(pair: Pair) -> str:
    return pair.path or typed(pair.candidate.folder)


def _releases(pair: Pair, paths: Mapping[str, str]) -> tuple[str, str]:
    bad, good = pair.candidate.release.version, pair.baseline.release.version
    return paths.get(bad, bad), paths.get(good, good)


def _place(pair: Pair) -> list[str]:
    cell = pair.candidate
    words = ["--device", cell.row.need.kind] if pair.path and cell.row.need.kind != "cpu" else []
    return words + (["--runner", "docker"] if pair.runner == "docker" and not cell.image else [])
