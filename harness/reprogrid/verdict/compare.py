"""The one place where outputs are held to what they should be. See docs/how-it-works/comparing.md."""

import numpy as np

from ..support.frozen import Frozen
from .observation import Difference

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

    from .arrays import Array, Arrays

    Declared = Mapping[str, Any]  # an output's name, dtype, shape and kind

# For each precision: how far a value may be off as a share of itself, and as a share of the
# largest values beside it, whose rounding errors it inherits through sums.
TOLERANCES = {"half": (2e-2, 4e-3), "tf32": (5e-3, 2e-3), "single": (1e-3, 4e-6), "double": (1e-5, 1e-7)}
# A rounding error can move a value to the next that its type has: this share away, or this far near zero.
_GRIDS = {
    "float16": (0, 2.0**-24),
    "float8_e4m3": (2.0**-3, 2.0**-9),
    "float8_e5m2": (2.0**-2, 2.0**-16),
}  # type: Mapping[str, Tuple[float, float]]
_LARGEST = 1e308  # stands for infinity, which JSON lacks
_SAMPLE = 1 << 16


class Rules(Frozen):
    """What the model and the scenario say of the outputs."""

    declared = ()  # type: Sequence[Declared]
    precision = "single"
    tolerance = None  # type: Optional[float]
    outputs = {}  # type: Mapping[str, Mapping[str, Any]]  # each one's tolerance, cosine, top_k or ignore

    def computed_in(self, precision: "Optional[str]") -> "Rules":
        """For an SDK that has taken a float32 model's products in a coarser precision."""
        is_coarser = (
            precision and self.precision != "double" and TOLERANCES[precision] > TOLERANCES[self.precision]
        )
        return self.replace(precision=precision) if is_coarser else self

    def for_output(self, name: str) -> "Mapping[str, Any]":
        """Empty if the scenario leaves it to the default."""
        own = self.outputs.get(name) or self.outputs.get(output_of(name, self.outputs))
        return own or ({} if self.tolerance is None else {"tolerance": self.tolerance})


def compare(
    got: "Arrays", want: "Arrays", rules: Rules, inputs: "Optional[Arrays]" = None
) -> "List[Difference]":
    """Every difference. `want` may list only some of the outputs, or none."""
    declared = {each["name"]: each for each in rules.declared}
    found = []  # type: List[Difference]
    for name, wanted in want.items():
        if name in got:
            own = declared.get(output_of(name, declared), {})
            found.extend(_listed(name, got[name], wanted, own, rules, inputs or {}))
        else:
            found.append(_wrong(name, "outputs", "is missing"))
    listed = {output_of(name, declared) for name in want}
    for name in sorted(set(got) - set(want)):
        output = output_of(name, declared)
        if output in listed or (declared and output not in declared):
            found.append(_wrong(name, "outputs", "should not be there"))
        else:
            found.extend(_unlisted(name, got[name], declared.get(output, {})))
    present = listed | {output_of(name, declared) for name in got}
    absent = [each for each in rules.declared if each["name"] not in present and each["kind"] != "optional"]
    found += [_wrong(each["name"], "outputs", "is missing") for each in absent]
    return [each for each in found if not rules.for_output(each.output).get("ignore")]


def agree(got: "Arrays", want: "Arrays", rules: Rules, inputs: "Optional[Arrays]" = None) -> bool:
    """Whether two references give the same values for all of `want`. Each may compute in its own types."""
    wrong = compare({name: got[name] for name in want if name in got}, want, rules, inputs)
    return not any(each.output in want and each.kind != "type" for each in wrong)


def output_of(name: str, declared: "Mapping[str, Any]") -> str:
    """The elements of a sequence or a map come as y[0], y[1] and so on."""
    if name in declared:
        return name
    return max(
        (each for each in declared if name.startswith(each + "[")), key=len, default=name.partition("[")[0]
    )


def _wrong(name: str, kind: str, text: str, size: float = 0, share: float = 0) -> Difference:
    return Difference(output=name, kind=kind, text=name + " " + text, size=size, share=share)


def _listed(
    name: str, got: "Array", want: "Array", declared: "Declared", rules: Rules, inputs: "Arrays"
) -> "Iterator[Difference]":
    dtype = declared.get("dtype") or type_of(want)
    if got.shape != want.shape:
        yield _wrong(name, "shape", "has shape {}, not {}".format(got.shape, want.shape))
        yield from [] if _nans(want).any() else _new_nans(name, _nans(got))
    elif got.dtype != want.dtype or not np.array_equal(got, want):
        with np.errstate(all="ignore"):
            yield from list(_by_rule(name, got, want, declared.get("rounded_to") or dtype, rules, inputs))
    # Plain Python numbers are saved in 64 bits, whatever type is meant.
    meant = {"float64": "float32", "int64": "int32", "complex128": "complex64"}.get(dtype)
    if declared.get("dtype") or type_of(got) != meant:
        yield from _types(name, got, dtype)


def _unlisted(name: str, got: "Array", declared: "Declared") -> "Iterator[Difference]":
    shape = declared.get("shape")
    if shape is not None and (
        len(shape) != got.ndim or any(size not in (None, have) for size, have in zip(shape, got.shape))
    ):
        yield _wrong(name, "shape", "has shape {}, and the model declares {}".format(got.shape, tuple(shape)))
    yield from _new_nans(name, _nans(got))
    yield from _types(name, got, declared.get("dtype"))


def _types(name: str, got: "Array", dtype: "Optional[str]") -> "Iterator[Difference]":
    # y[] stands for an empty sequence, and has no type.
    if dtype and type_of(got) != dtype and not name.endswith("[]"):
        yield _wrong(name, "type", "is {}, not {}".format(type_of(got), dtype))


def type_of(array: "Array") -> str:
    return "str" if array.dtype.kind in "SUO" else str(array.dtype.name)


def is_bfloat16(array: "Array") -> bool:
    """Whether floats were computed in bfloat16, and widened since numpy lacks that type."""
    if array.dtype.name not in ("float32", "float64"):
        return False
    sample = array.ravel()[:: 1 + array.size // _SAMPLE]
    with np.errstate(all="ignore"):
        single = sample.astype(np.float32)
        is_on_grid = not (single.view(np.uint32) & 0xFFFF).any() and not (np.abs(single - sample) > 0).any()
        # Counts, halves and quarters lie on that grid in any type.
        return is_on_grid and np.unique(single[single * 16 != np.round(single * 16)]).size >= 8


def _nans(array: "Array") -> "Array":
    return np.asarray(np.isnan(array) if array.dtype.kind in "fc" else np.zeros(array.shape, bool))


def _new_nans(name: str, new: "Array") -> "Iterator[Difference]":
    if new.any():
        yield _wrong(name, "NaN", "holds a new NaN", share=float(new.mean()))


def _by_rule(
    name: str, got: "Array", want: "Array", dtype: str, rules: Rules, inputs: "Arrays"
) -> "Iterator[Difference]":
    rule = rules.for_output(name)
    if not (("cosine" in rule or "top_k" in rule) and got.size and is_numeric(got) and is_numeric(want)):
        yield from _values(name, got, want, dtype, rules.replace(tolerance=rule.get("tolerance")), inputs)
        return
    if "tolerance" in rule:
        yield from _values(name, got, want, dtype, rules.replace(tolerance=rule["tolerance"]), inputs)
    else:
        yield from _new_nans(name, _nans(got) & ~_nans(want))
    least = least_cosine(got, want) if "cosine" in rule else 1
    if least < rule.get("cosine", 0) - 1e-12:
        text = "has a cosine similarity of {:.6g}, under {:g}".format(least, rule["cosine"])
        yield _wrong(name, "values", text, 1 - least)
    share = 1 - top_k_agreement(got, want, rule["top_k"]) if "top_k" in rule else 0
    if share:
        yield _wrong(
            name,
            "values",
            "has another top {} in {:.3g}% of its rows".format(rule["top_k"], 100 * share),
            share=share,
        )


def is_numeric(array: "Array") -> bool:
    return array.dtype.kind in "biufc"


def least_cosine(got: "Array", want: "Array") -> float:
    """Of any row. An infinity or a NaN must stand in the same place in both."""
    ours, theirs = _rows(got), _rows(want)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not (finite | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))).all():
        return 0
    ours, theirs = np.where(finite, ours, 0), np.where(finite, theirs, 0)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    products = (ours * theirs.conj()).real.sum(axis=1) / np.where(lengths > 0, lengths, 1)
    return float(np.where((ours == theirs).all(axis=1), 1, products).min())


def top_k_agreement(got: "Array", want: "Array", k: int) -> float:
    """The share of rows whose k largest values are in the same places. Of expected ties, any will do."""
    ours, theirs = (np.where(np.isnan(each), -np.inf, each) for each in (_rows(got).real, _rows(want).real))
    top = theirs >= np.sort(theirs, axis=1)[:, -k:].min(axis=1, keepdims=True)
    chosen = ours >= np.sort(ours, axis=1)[:, -k:].min(axis=1, keepdims=True)
    return float((top | ~chosen).all(axis=1).mean())


def _rows(array: "Array") -> "Array":
    """Along the last axis that has more than one value."""
    width = ([1] + [size for size in array.shape if size > 1])[-1]
    return array.reshape(-1, width).astype(np.result_type(array, np.float64))


def _values(
    name: str, got: "Array", want: "Array", dtype: str, rules: Rules, inputs: "Arrays"
) -> "Iterator[Difference]":
    got, want = got.ravel(), want.ravel()
    if not (is_numeric(got) and is_numeric(want)):
        wrong = _strings(got) != _strings(want)
        yield from [_wrong(name, "values", "differs", share=float(wrong.mean()))] if wrong.any() else []
        return
    new = _nans(got) & ~_nans(want)
    yield from _new_nans(name, new)
    wide = np.result_type(got, want, np.float64)
    if dtype.startswith(("int", "uint", "bool")):
        # numpy compares integers of unlike types as float64, which rounds those above 2**53.
        exact = want.dtype if got.dtype == want.dtype else object
        wrong = np.asarray(got.astype(exact) != want.astype(exact), bool) & ~new
        errors = np.abs(got[wrong].astype(object) - want[wrong].astype(object)).astype(float)
    else:
        got, want = got.astype(wide), want.astype(wide)
        wrong = ~np.isclose(got, want, *tolerances(want, dtype, rules, inputs), equal_nan=True) & ~new
        errors = np.abs(got[wrong] - want[wrong])
    if wrong.any():
        largest = float(errors.max())
        text = "is off by up to {:.4g} in {} of {} values".format(largest, int(wrong.sum()), wrong.size)
        yield _wrong(name, "values", text, largest if largest < _LARGEST else _LARGEST, float(wrong.mean()))


def _strings(array: "Array") -> "Array":
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str)


def tolerances(want: "Array", dtype: str, rules: Rules, inputs: "Arrays") -> "Tuple[float, float]":
    """Relative and absolute. Neither depends on what the SDK returned."""
    if rules.tolerance is not None:
        return rules.tolerance, rules.tolerance
    relative, rounding = TOLERANCES["half" if dtype == "float16" else rules.precision]
    sizes = _sizes(want)
    if not sizes.size:  # zeros have no scale of their own
        scales = [np.append(_sizes(each), 0).max() for each in inputs.values() if each.dtype.kind in "fc"]
        return relative, rounding * min(float(max(scales, default=0)) or 1, 1)
    # Each size counts once, so that a mask of -1e9 does not become the output's scale.
    distinct = np.unique(sizes[:: 1 + sizes.size // _SAMPLE])
    typical = float(distinct[(distinct.size - 1) // 2])
    largest = min(float(sizes.max()), max(8 * typical, 1))
    step, least_step = _GRIDS.get(dtype[:11], (0, 0))
    return relative + step, relative * min(typical, 1) + rounding * largest + least_step


def _sizes(array: "Array") -> "Array":
    return np.asarray(np.abs(array[np.isfinite(array) & (array != 0)]))
