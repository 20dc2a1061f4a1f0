"""What `explain` found, in sentences. The terminal, the reports and a bug report all use these."""

from collections import defaultdict
from collections.abc import Iterator

from reprogrid.execution.timing import amount
from reprogrid.ledger.causes import Cost, Cure, Effect, Explanation, Tried
from reprogrid.support.text import count

_EFFECTS: dict[Effect, str] = {
    "same": "Still fails",
    "changed": "Fails in another way",
    "came-back": "Passed by luck, and then failed",
    "refused": "This release refuses",
    "ignored": "Did not take effect",
    "unreached": "The run never got to where these are set",
    "not-run": "Could not be tried",
}


def name(cure: Cure | Tried) -> str:
    return " = ".join(filter(None, [cure.setting, cure.value]))


def cause(found: Explanation) -> str:
    if not found.cures:
        first = found.unconfirmed[:1]
        lead = "".join(f" It may need {each.cause}, but that is not confirmed." for each in first)
        stopped = f" The search is incomplete: {found.stopped}." if found.stopped else ""
        none = (
            f"No cure was found among {count(found.tried, 'setting')}."
            if found.tried
            else "Nothing was tried."
        )
        return (lead.strip() or none) + stopped
    # Several names of one switch are each a link in one chain.
    alike = dict.fromkeys(each.cause for each in found.cures if each.setting == found.cures[0].setting)
    return f"The failure needs {' and '.join(alike)}."


def evidence(cure: Cure) -> str:
    runs = count(cure.passes, "fresh run")
    if cure.doubt:
        return f"The failure was gone in {runs if cure.passes else 'a first try'}, but {cure.doubt}."
    if cure.compared_with:
        return f"Right in {cure.passes} of {runs}, compared with {cure.compared_with}."
    return (
        f"The script passed {cure.passes} of {runs}. Its results were checked only as far as it checks them."
    )


def cost(cure: Cure) -> str:
    parts = [_cost(each) for each in cure.costs]
    if cure.unmeasured:
        parts.append(f"{'in part ' * bool(parts)}not measured, since {cure.unmeasured}")
    return f"Cost: {'; '.join(parts)}." if parts else ""


def remarks(cure: Cure) -> str:
    return " ".join(filter(None, [evidence(cure), cost(cure), cure.note]))


def tried(found: Explanation) -> Iterator[str]:
    """A line for each way in which settings were no cure."""
    groups = defaultdict(list)
    for each in found.settings:
        detail = f" ({each.detail})" if each.detail else ""
        groups[each.effect].append(name(each) + detail)
    yield from (
        f"{words}: {'; '.join(groups[effect])}." for effect, words in _EFFECTS.items() if groups[effect]
    )


def _cost(each: Cost) -> str:
    new, old = (amount(figure, each.phase) for figure in (each.seconds, each.baseline_seconds))
    other = f" on {each.against}" if each.against else ""
    ratio = f"{each.ratio:.{0 if each.ratio >= 10 else 2}f}× as long" if each.clear else "no clear change"
    return f"{ratio} in {each.phase} on {count(each.threads, 'thread')} ({new} against {old}{other})"
