"""Symptoms as the ledger keeps them, and what one attempt shows that others did not."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from reprogrid.verdict.judge import Judgement
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.site import Site, same_site, site_of

FAR_WORSE = 4  # times the largest error, the share of wrong values or the growth of memory
_MOST_PARTS = 200


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A wrong output, a line that a script reported, the cause of an exception, or memory growth."""

    kind: str
    name: str = ""
    step: int = 0
    size: float = 0
    share: float = 0


class RecordedSymptom(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    kind: str
    signature: str
    site: Site = Site()
    parts: tuple[Part, ...] = ()


Symptoms = Sequence[RecordedSymptom]  # of one attempt


def recorded(judgement: Judgement, seen: Observation) -> tuple[RecordedSymptom, ...]:
    found = []
    for symptom in judgement.symptoms:
        # Past the limit, the steps of one output are taken together.
        by_step = len(symptom.parts) <= _MOST_PARTS
        parts: dict[tuple[str, str, int], tuple[float, float]] = {}
        for each in symptom.parts:
            key = each.kind, each.output, each.step if by_step else -1
            size, share = parts.get(key, (0, 0))
            parts[key] = max(size, each.size), max(share, each.share)
        found.append(
            RecordedSymptom(
                kind=symptom.kind,
                signature=symptom.signature,
                site=site_of(seen) if symptom.ended else Site(),
                parts=tuple(
                    Part(kind=kind, name=name, step=step, size=size, share=share)
                    for (kind, name, step), (size, share) in parts.items()
                ),
            )
        )
    return tuple(found)


def new_symptoms(attempt: Symptoms, known: Iterable[Symptoms]) -> dict[str, str]:
    """Whatever an attempt shows that none of the known attempts does: a description for each respect."""
    found: dict[str, str] = {}
    before = [each for symptoms in known for each in symptoms]
    for symptom in attempt:
        alike = [each for each in before if each.signature == symptom.signature]
        if not alike:
            found["symptom"] = symptom.signature
            continue
        # A crash without a native stack would be like any other.
        located = [each.site for each in alike if each.site.library or each.site.functions]
        sites = located or [each.site for each in alike]
        if not any(same_site(symptom.site, site) for site in sites):
            found["site"] = f"{symptom.signature} at {symptom.site}, not at {sites[0]}"
        parts = [part for each in alike for part in each.parts]
        for part in symptom.parts:
            found = _worse(part, parts) | found
    return found


def _worse(part: Part, known: Sequence[Part]) -> dict[str, str]:
    same = [
        each
        for each in known
        if (each.kind, each.name) == (part.kind, part.name)
        and (each.step == part.step or -1 in (each.step, part.step))
    ]
    names = {
        "line": f"the line '{part.name}'",
        "cause": f"the cause '{part.name}'",
        "growth": "growth in MiB",
        "answer": f"a change in {part.name}",
        **dict.fromkeys(("assertion", "exception"), f"a failure of {part.name}"),
        "slow": "a higher peak of memory" if part.name == "memory" else f"a slowdown of {part.name}",
    }
    step = f" for input {part.step + 1}" if part.step > 0 else ""
    what = names.get(part.kind, f"wrong {part.kind} in {part.name}{step}")
    if not same:
        return {part.kind: what}
    size, share = max(each.size for each in same), max(each.share for each in same)
    found = {}
    if part.size > FAR_WORSE * size:
        found["size"] = f"{what}, by {part.size:.4g} where it was {size:.4g}"
    if part.share > FAR_WORSE * share:
        found["share"] = f"{what}, in {part.share:.2%} of the values where it was {share:.2%}"
    return found
