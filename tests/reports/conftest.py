"""Ledgers written by hand, for the states that a real run cannot be asked to produce."""

import itertools
from datetime import datetime, timedelta

import msgspec
import pytest

from reprogrid.ledger.causes import Explanation, Tried, Workaround
from reprogrid.ledger.decision import DecidedBuild, DecisionRecord, Ratio, Signer, as_checked
from reprogrid.ledger.record import JUDGE, AttemptRecord, Record, surprise
from reprogrid.ledger.waivers import Fault, Waiver
from reprogrid.ledger.write import RunWriter
from reprogrid.reports.current import current_scenarios
from reprogrid.reports.report import load_report
from reprogrid.scenario.project import Project
from reprogrid.signoff.waive import save


class Ledger:
    """Each record is a run of its own, a second after the last, and is current unless `hash` is given."""

    def __init__(self, workspace):
        self.workspace, self.results = workspace, workspace.root / "results"
        self._numbers = itertools.count()

    def add(self, verdict, release="1.0", scenario="case", **fields):
        number = next(self._numbers)
        if "hash" not in fields:
            rows = current_scenarios(Project(self.workspace.root), [scenario]).rows
            fields["hash"] = rows[scenario][1][0] if rows else ""
        failed = verdict in ("reproduced", "different")
        ran = verdict != "blocked"
        usual = {
            "sdk": "toy",
            "judge": JUDGE,
            "row": 1,
            "run": f"run-{number}",
            "time": f"2026-01-01T00:{number // 60:02}:{number % 60:02}+00:00",
            "build": "first",
            "attempts": int(ran),
            "matched": int(verdict == "reproduced"),
            "signature": f"{verdict} in load" if failed else None,
            "summary": "" if verdict == "pass" else f"why it is {verdict}",
            "surprise": surprise(fields.get("claim"), verdict),
            "observations": (AttemptRecord(verdict=verdict, seconds=1, peak_mib=50),) * ran,
        }
        record = Record(scenario=scenario, release=release, verdict=verdict, **usual | fields)
        self.write([record])
        return record

    def write(self, records):
        folder = self.results / records[0].run
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "cells.jsonl").open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(records))

    def explain(self, record, value, text="", **fields):
        """With one cure, or none if there is no `value`. `text` is added to all that a report shows."""
        workaround = Workaround(
            setting="disabled",
            value=f"{value}{text}",
            how=f'disabled=["{value}"]{text}',
            cause=f"the optimiser {value}{text}",
            passes=7,
            compared_with=f"expected.npz{text}",
        )
        names = ("scenario", "row", "sdk", "release", "run", "time")
        found = Explanation(
            **{name: getattr(record, name) for name in names},
            workarounds=(workaround,) if value else (),
            tried=2,
            settings=(Tried(setting="threads", value="1", effect="same", detail=text),),
            **fields,
        )
        with (self.results / record.run / "causes.jsonl").open("ab") as file:
            file.write(msgspec.json.encode(found) + b"\n")

    def decide(self, baseline, candidate, decision="go", error=0.01, **fields):
        day = datetime(2026, 1, 1) + timedelta(days=next(self._numbers))
        builds = {"baseline": DecidedBuild(name=baseline), "candidate": DecidedBuild(name=candidate)}
        usual = {"time": day.isoformat(), "sdk": "toy", "subject": "toy", "signer": Signer(by="ci")}
        ratios = fields.get("ratios", {}).items()
        fields["ratios"] = {name: {k: Ratio(it, error) for k, it in costs.items()} for name, costs in ratios}
        RunWriter(self.results).append_decision(DecisionRecord(decision=decision, **builds, **usual | fields))

    def waiver(self, until, reason="fixed upstream"):
        """Adds it to waivers.yaml, and gives it as a sign-off that used it would record it."""
        covers = (Fault(kind="slower", seen="inference is 3 times the baseline's"),)
        names = {"name": "a.onnx", "sdk": "toy", "signoff": "toy", "broke_in": "2", "by": "ci"}
        (saved,) = save(self.workspace.root, [Waiver(**names, reason=reason, until=until, covers=covers)])
        return as_checked(saved, "active")

    def report(self):
        return load_report(Project(self.workspace.root), self.results)

    def rendered(self, module, *arguments):
        return b"".join(module.render(self.report(), *arguments)).decode()


@pytest.fixture
def ledger(workspace):
    return Ledger(workspace)


@pytest.fixture
def hostile():
    """Text that would take effect in HTML, XML, Markdown, a terminal or a CI log."""
    return (
        "</script><!--<script>window.hacked=1</script><img src=x onerror='window.hacked=1'>\"&amp;]]>"
        "\x1b[31m\x00\x9b\u202e\uffff{{7*7}}\n::error::a ##[error]b\n```\n# heading\n| c | [d](e) THE-END"
    )


@pytest.fixture
def hostile_ledger(ledger, hostile):
    """That text in every field that can hold any."""

    def filled(kind, **given):
        names = [field.name for field in msgspec.structs.fields(kind) if field.type in (str, str | None)]
        return dict.fromkeys(names, hostile) | given

    for number, verdict in enumerate(["pass", "reproduced", "error", "blocked"]):
        attempt = AttemptRecord(**filled(AttemptRecord, verdict=verdict, notes=(hostile,), seconds=1))
        fields = filled(Record, run="run", release=f"{number}{hostile}", params={hostile: hostile})
        fields["surprise"] = hostile if verdict == "reproduced" else None
        record = ledger.add(verdict, **fields | {"observations": (attempt,), "claim": "passes"})
        ledger.explain(record, "a", hostile)
    return ledger
