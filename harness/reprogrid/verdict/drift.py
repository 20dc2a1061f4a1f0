"""Whether a candidate's outputs have moved away from the baseline's. See docs/how-it-works/comparing.md."""

import math
import mmap
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
from msgspec.structs import replace

from reprogrid.verdict.arrays import Arrays
from reprogrid.verdict.compare import (
    Rules,
    compare,
    count_nans,
    is_numeric,
    least_cosine,
    output_of,
    top_k_agreement,
    type_of,
)
from reprogrid.verdict.distance import Distance, distance, is_within
from reprogrid.verdict.observation import Difference
from reprogrid.verdict.verdicts import RANDOM_ERROR, OutputComparison

RunOutputs = Sequence[Arrays]  # each inference's outputs
_RULES = {
    "tolerance": "tolerance {:g}",
    "cosine": "cosine similarity at least {:g}",
    "top_k": "the same top {}",
}


@dataclass(frozen=True)
class ReferenceOutput:
    """Outputs that come from neither build's own run."""

    name: str
    outputs: RunOutputs
    # A repeat can differ only by chance. Another setting or implementation may also differ by a bug, so it
    # counts as noise only for a model that is coarse by design, and only within reason.
    by_chance: bool = False


@dataclass(frozen=True)
class NoiseModel:
    rules: Rules
    inputs: Sequence[Arrays] = ()
    coarse: bool = False  # quantised, or in half precision
    reference: Callable[[], ReferenceOutput | None] = lambda: None
    variations: Iterable[ReferenceOutput] = ()  # each takes a run, so no more are drawn than are needed


@dataclass
class _Noise:
    most: Distance = field(default_factory=Distance)
    kinds: set[str] = field(default_factory=lambda: {"values"})
    sources: list[str] = field(default_factory=list)


def compare_outputs(candidate: RunOutputs, baseline: RunOutputs, by: NoiseModel) -> list[OutputComparison]:
    names = dict.fromkeys(_name(key, by) for run in (baseline, candidate) for arrays in run for key in arrays)
    wrong = _against_run(candidate, baseline, by)
    found = {name: _measured(name, candidate, baseline, wrong.get(name, []), by) for name in names}
    if wrong and (reference := by.reference()):
        found |= {name: _weighed(found[name], candidate, baseline, reference, by) for name in wrong}
        _page_out(reference.outputs)
    # A rule that the scenario gives keeps its meaning: noise does not widen it.
    noises = {
        name: _Noise() for name in wrong if found[name].result == "drifted" and not by.rules.for_output(name)
    }
    for other_run in by.variations if noises else ():
        differs, off = (
            _against_run(other_run.outputs, baseline, by),
            _against_run(candidate, other_run.outputs, by),
        )
        for name, noise in list(noises.items()):
            ours, theirs = _only(name, candidate, by), _only(name, baseline, by)
            _add(
                noise,
                other_run,
                distance(_only(name, other_run.outputs, by), theirs, by.rules),
                differs.get(name, []),
                by,
            )
            found[name] = replace(found[name], noise=_finite(noise.most.relative))
            values = sum(array.size for arrays in theirs for array in arrays.values())
            is_explained = {each.kind for each in wrong[name]} <= noise.kinds
            if name not in off and found[name].reference is None:
                found[name] = replace(
                    found[name], result="within-noise", detail=f"it agrees with {other_run.name}"
                )
            elif is_explained and is_within(distance(ours, theirs, by.rules), noise.most, values):
                how = (
                    "its values are random, and are distributed as in"
                    if noise.most.relative >= RANDOM_ERROR
                    else "it differs about as much as"
                )
                found[name] = replace(
                    found[name],
                    result="within-noise",
                    detail=f"{how} {', '.join(dict.fromkeys(noise.sources))}",
                )
            else:
                continue
            del noises[name]
        _page_out(other_run.outputs)
        if not noises:
            break
    return list(found.values())


def _page_out(run: RunOutputs) -> None:
    """Large outputs are mapped from files. What was read of each further run would otherwise add up."""
    for array in (array for arrays in run for array in arrays.values()):
        owner: object = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap) and not array.flags.writeable:
            owner.madvise(mmap.MADV_DONTNEED)


def _add(
    noise: _Noise, other_run: ReferenceOutput, seen: Distance, differences: list[Difference], by: NoiseModel
) -> None:
    if other_run.by_chance:
        noise.kinds |= {each.kind for each in differences}
    if (other_run.by_chance or (by.coarse and seen.relative < RANDOM_ERROR)) and seen != Distance():
        noise.most |= seen
        noise.sources.append(other_run.name)


def _measured(
    name: str, candidate: RunOutputs, baseline: RunOutputs, wrong: list[Difference], by: NoiseModel
) -> OutputComparison:
    rule = by.rules.for_output(name)
    if rule.get("ignore"):
        return OutputComparison(name=name, result="ignored", rule="ignore", detail="the scenario ignores it")
    ours, theirs = _only(name, candidate, by), _only(name, baseline, by)
    apart = distance(ours, theirs, by.rules)
    arrays = [array for each in theirs for array in each.values()]
    is_exact = all(array.dtype.kind not in "fc" for array in arrays)
    default = "exact" if is_exact else f"the default tolerance for {by.rules.precision} precision"
    found = OutputComparison(
        name=name,
        result="drifted" if wrong else "within-tolerance" if apart.largest else "identical",
        rule=", ".join(_RULES[key].format(value) for key, value in rule.items()) or default,
        detail=wrong[0].text if wrong else "",
        largest_error=_finite(apart.largest),
        relative_error=_finite(apart.relative),
    )
    if not wrong and all(array.size and count_nans(array) == array.size for array in arrays):
        return replace(found, result="no-numbers", detail="it is all NaN on both builds")
    if found.largest_error is None or not all(is_numeric(array) and array.size for array in arrays):
        return found
    pairs = [(a[key], b[key]) for a, b in zip(ours, theirs, strict=True) for key in b]
    tops = [top_k_agreement(*pair, rule["top_k"]) for pair in pairs] if "top_k" in rule else []
    cosine = min(least_cosine(*pair) for pair in pairs) if apart.largest else 1.0
    return replace(found, cosine=cosine, top_k_agreement=min(tops, default=None))


def _weighed(
    found: OutputComparison,
    candidate: RunOutputs,
    baseline: RunOutputs,
    reference: ReferenceOutput,
    by: NoiseModel,
) -> OutputComparison:
    """A difference may be a fix."""
    right = _only(found.name, reference.outputs, by)
    # It can settle nothing about an inference for which it has no values.
    runs = zip(right, _only(found.name, candidate, by), _only(found.name, baseline, by), strict=False)
    if not any(right) or any(_against_run([new], [old], by) for known, new, old in runs if not known):
        return found
    now, before = (
        _differences(run, reference.outputs, lambda _: by.rules, by).get(found.name, [])
        for run in (candidate, baseline)
    )
    new, old = (distance(_only(found.name, run, by), right, by.rules) for run in (candidate, baseline))
    found = replace(
        found,
        reference=reference.name,
        baseline_error=_finite(old.relative),
        candidate_error=_finite(new.relative),
    )
    named = f"the reference ({reference.name})"
    if not (now or before):
        return replace(found, result="within-tolerance", detail=f"both builds agree with {named}")
    is_nearer = {each.kind for each in now} <= {each.kind for each in before} and (
        new.typical < old.typical / 2 and new.worst <= old.worst
    )
    if not now or is_nearer:
        how = "is closer to" if now else "agrees with"
        return replace(found, result="nearer", detail=f"{found.detail}, and the candidate {how} {named}")
    nearer = "the baseline is" if old.typical < new.typical or not before else "neither build is clearly"
    return replace(found, detail=f"{found.detail}, and {nearer} closer to {named}")


def _against_run(got: RunOutputs, want: RunOutputs, by: NoiseModel) -> dict[str, list[Difference]]:
    """The other run's names and types take the place of the declared ones, which both may depart from."""

    grids = {each["name"]: each.get("rounded_to") for each in by.rules.declared}

    def rules(arrays: Arrays) -> Rules:
        declared = [
            {"name": key, "dtype": type_of(array), "kind": "tensor", "rounded_to": grids.get(key)}
            for key, array in arrays.items()
        ]
        return by.rules.replace(declared=declared or [{"name": "", "kind": "optional"}])

    return _differences(got, want, rules, by)


def _differences(
    got: RunOutputs, want: RunOutputs, rules: Callable[[Arrays], Rules], by: NoiseModel
) -> dict[str, list[Difference]]:
    found = defaultdict(list)
    nothing: Arrays = {}
    for number, (ours, theirs) in enumerate(zip_longest(got, want, fillvalue=nothing)):
        inputs = by.inputs[number % len(by.inputs)] if by.inputs else None
        for each in compare(ours, theirs, rules(theirs), inputs):
            found[_name(each.output, by)].append(each)
    return dict(found)


def _name(key: str, by: NoiseModel) -> str:
    """An element of a sequence counts with its output, unless it has a rule of its own."""
    return (
        key if key in by.rules.outputs else output_of(key, {each["name"]: each for each in by.rules.declared})
    )


def _only(name: str, run: RunOutputs, by: NoiseModel) -> list[Arrays]:
    return [
        {key: array for key, array in arrays.items() if key.startswith(name) and _name(key, by) == name}
        for arrays in run
    ]


def _finite(figure: float) -> float | None:
    return figure if math.isfinite(figure) else None
