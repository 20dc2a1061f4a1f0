"""What `explain` found, in sentences. The terminal, the reports and a bug report all use these."""

from collections import defaultdict
from collections.abc import Iterator

from reprogrid.execution.timing import amount, times
from reprogrid.ledger.causes import Cost, Effect, Explanation, Tried, Workaround
from reprogrid.support.text import count

_EFFECTS: dict[Effect, str] = {
    "same": "It fails as before with",
    "changed": "It fails in another way with",
    "came-back": "It passed by luck, and then failed, with",
    "refused": "This release refuses",
    "ignored": "Did not take effect",
    "unreached": "The run never got to where these are set",
    "not-run": "Could not be tried",
}


def name(workaround: Workaround | Tried) -> str:
    return " = ".join(filter(None, [workaround.setting, workaround.value]))


def cause(found: Explanation) -> str:
    if not found.workarounds:
        first = found.unconfirmed[:1]
        lead = "".join(f" It may need {each.cause}, but that is not confirmed." for each in first)
        stopped = f" The search is incomplete: {found.stopped}." if found.stopped else ""
        none = (
            f"No workaround was found among {count(found.tried, 'setting')}."
            if found.tried
            else "Nothing was tried."
        )
        return (lead.strip() or none) + stopped
    # Several names of one switch are each a link in one chain.
    alike = dict.fromkeys(
        each.cause for each in found.workarounds if each.setting == found.workarounds[0].setting
    )
    chief, *others = alike
    return f"The failure needs {chief}." + f" Turning off {' or '.join(others)} avoids it too." * bool(others)


def evidence(workaround: Workaround) -> str:
    runs = count(workaround.passes, "fresh run")
    if workaround.doubt:
        return (
            f"The failure was gone in {runs if workaround.passes else 'a first try'}, but {workaround.doubt}."
        )
    if workaround.compared_with:
        passed = f"With it, {workaround.passes} of {runs} passed"
        return f"{passed}, and the outputs matched {workaround.compared_with}."
    return (
        f"The script passed {workaround.passes} of {runs}. "
        "Its results were checked only as far as it checks them."
    )


def cost(workaround: Workaround) -> str:
    parts = [_cost(each) for each in workaround.costs]
    if workaround.unmeasured:
        parts.append(f"{'in part ' * bool(parts)}not measured, since {workaround.unmeasured}")
    return f"Cost: {'; '.join(parts)}." if parts else ""


def remarks(workaround: Workaround) -> str:
    return " ".join(filter(None, [evidence(workaround), cost(workaround), workaround.note]))


def tried(found: Explanation) -> Iterator[str]:
    """A line for each way in which settings were no workaround."""
    groups = defaultdict(list)
    for each in found.settings:
        detail = f" ({each.detail})" if each.detail else ""
        groups[each.effect].append(name(each) + detail)
    yield from (
        f"{words}: {'; '.join(groups[effect])}." for effect, words in _EFFECTS.items() if groups[effect]
    )


def _cost(each: Cost) -> str:
    new, old = (amount(figure, each.phase) for figure in (each.seconds, each.baseline_seconds))
    other = f"on {each.against}" if each.against else "without"
    ratio = f"{times(each.ratio, each.interval)} as long" if each.clear else "no clear change"
    return f"{ratio} in {each.phase} on {count(each.threads, 'thread')} ({new} with it, {old} {other})"
