"""From findings to go, no-go or incomplete."""

from collections import Counter
from collections.abc import Sequence

from reprogrid.ledger.decision import Decision
from reprogrid.reports.markup import some
from reprogrid.signoff.parts import FEW
from reprogrid.signoff.result import Finding
from reprogrid.support.text import count


def decide(
    findings: Sequence[Finding], waivers: Sequence[str], doubts: Sequence[str]
) -> tuple[Decision, list[str]]:
    """The decision and its reasons. `doubts` are gaps that belong to no pair; any one rules out a go."""
    unloadable = sum(each.outcome == "not-compared" for each in findings)
    findings = [each for each in findings if each.outcome != "not-compared"]
    standing = [each for each in findings if not each.waived]
    tally = Counter(each.outcome for each in standing)

    def names(outcome: str) -> str:
        return some(list(dict.fromkeys(each.scenario for each in standing if each.outcome == outcome)), FEW)

    against = []
    if tally["unusable"]:
        against.append("The candidate cannot be installed, imported or smoke-tested, and the baseline can.")
    if tally["regression"]:
        against.append(f"{count(tally['regression'], 'regression')}: {names('regression')}.")
    if tally["changed"]:
        against.append(f"{count(tally['changed'], 'failure')} unlike the baseline's: {names('changed')}.")
    worse = {"drifted": "Changed outputs", "slower": "Slower", "more-memory": "More memory"}
    against += [f"{what}: {names(outcome)}." for outcome, what in worse.items() if outcome in tally]
    gaps = list(doubts)
    if tally["not-measured"]:
        gaps.append(f"{count(tally['not-measured'], 'check')} not measured: {names('not-measured')}.")
    if unloadable and not findings:
        gaps.append("Nothing was compared: neither build can load any of the models.")
    elif not findings:
        gaps.append("There is nothing to compare: no scenario has a row for this SDK.")
    elif all(each.scenario in waivers for each in findings):
        gaps.append("Every scenario is waived, so nothing speaks for the candidate.")
    if against or gaps:
        return "no-go" if against else "incomplete", against + gaps
    reasons = [
        f"Nothing got worse in {count(len(standing), 'check')}." if standing else "Each check is waived."
    ]
    if unloadable:
        reasons.append(f"Not compared: {count(unloadable, 'model')} that neither build can load.")
    if blind := dict.fromkeys(each.scenario for each in standing if each.candidate.verdict == "different"):
        reasons.append(
            f"Both builds sometimes fail, in a way that no scenario describes: {', '.join(blind)}."
        )
    return "go", reasons
