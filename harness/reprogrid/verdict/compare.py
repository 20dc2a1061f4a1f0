"""The one place where outputs are held to what they should be. See docs/how-it-works/comparing.md."""

import numpy as np

from ..support.frozen import Frozen
from .observation import Difference

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

    from .arrays import Array, Arrays

    Declared = Mapping[str, Any]  # an output's name, dtype, shape and kind
    Rows = Tuple[int, int, int]  # where they start and stop in the flat array, and how many they are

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
CHUNK = 1 << 17  # values that are compared at a time, so that an output of any size takes little memory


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
        yield from [] if count_nans(want) else _new_nans(name, got)
    elif not is_identical(got, want):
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
    yield from _new_nans(name, got)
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
    sample = array.flat[:: 1 + array.size // _SAMPLE]
    with np.errstate(all="ignore"):
        single = sample.astype(np.float32)
        is_on_grid = not (single.view(np.uint32) & 0xFFFF).any() and not (np.abs(single - sample) > 0).any()
        # Counts, halves and quarters lie on that grid in any type.
        return is_on_grid and np.unique(single[single * 16 != np.round(single * 16)]).size >= 8


def chunks(*arrays: "Array", start: int = 0, stop: "Optional[int]" = None) -> "Iterator[List[Array]]":
    """Flat pieces of arrays that have one size, side by side."""
    flat = [each.reshape(-1) if each.flags.c_contiguous else each.flat for each in arrays]
    stop = arrays[0].size if stop is None else stop
    step = max(1, CHUNK * 16 // max([16] + [each.itemsize for each in arrays]))  # strings may be long
    for first in range(start, stop, step):
        yield [np.asarray(each[first : min(first + step, stop)]) for each in flat]


def is_identical(got: "Array", want: "Array") -> bool:
    return (got.shape, got.dtype) == (want.shape, want.dtype) and all(
        a.tobytes() == b.tobytes() for a, b in chunks(got, want)
    )


def _nans(array: "Array") -> "Array":
    return np.asarray(np.isnan(array) if array.dtype.kind in "fc" else np.zeros(array.shape, bool))


def count_nans(array: "Array") -> int:
    return sum(int(_nans(piece).sum()) for (piece,) in chunks(array))


def _new_nans(name: str, got: "Array", want: "Optional[Array]" = None) -> "Iterator[Difference]":
    new = count_nans(got)
    if new and want is not None:
        new = sum(int((_nans(a) & ~_nans(b)).sum()) for a, b in chunks(got, want))
    if new:
        yield _wrong(name, "NaN", "holds a new NaN", share=new / got.size)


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
        yield from _new_nans(name, got, want)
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
    least = 1.0
    for rows in _row_groups(got):
        sums, is_same = np.zeros((3, rows[2])), np.ones(rows[2], bool)
        for ours, theirs in _columns(got, want, rows):
            finite = np.isfinite(ours) & np.isfinite(theirs)
            if not (finite | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))).all():
                return 0
            a, b = np.where(finite, ours, 0), np.where(finite, theirs, 0)
            sums += [(x * y.conj()).real.sum(axis=1) for x, y in ((a, b), (a, a), (b, b))]
            is_same &= (a == b).all(axis=1)
        lengths = np.sqrt(sums[1]) * np.sqrt(sums[2])
        cosines = np.where(is_same, 1, sums[0] / np.where(lengths > 0, lengths, 1))
        least = float(np.minimum(least, cosines.min()))
    return least


def top_k_agreement(got: "Array", want: "Array", k: int) -> float:
    """The share of rows whose k largest values are in the same places. Of expected ties, any will do."""

    def ranked(rows: "Rows") -> "Iterator[Array]":
        for pair in _columns(got, want, rows):
            both = np.array(pair).real
            yield np.where(np.isnan(both), -np.inf, both)

    agreeing = total = 0
    for rows in _row_groups(got):
        top, agrees = np.zeros((2, rows[2], 0)), np.ones(rows[2], bool)
        for both in ranked(rows):
            top = np.sort(np.concatenate([top, both], axis=2), axis=2)[:, :, -k:]
        for both in ranked(rows):
            chosen, wanted = both >= top[:, :, :1]
            agrees &= (wanted | ~chosen).all(axis=1)
        agreeing, total = agreeing + int(agrees.sum()), total + rows[2]
    return agreeing / total


def _row_groups(array: "Array") -> "Iterator[Rows]":
    """Along the last axis that has more than one value: the rows that fill a chunk, or one longer row."""
    width = ([1] + [size for size in array.shape if size > 1])[-1]
    step = max(1, CHUNK // width) * width
    for start in range(0, array.size, step):
        stop = min(start + step, array.size)
        yield start, stop, (stop - start) // width


def _columns(got: "Array", want: "Array", rows: "Rows") -> "Iterator[List[Array]]":
    for pair in chunks(got, want, start=rows[0], stop=rows[1]):
        yield [widened(each).reshape(rows[2], -1) for each in pair]


def widened(array: "Array") -> "Array":
    return np.asarray(array, np.complex128 if array.dtype.kind == "c" else np.float64)


def _values(
    name: str, got: "Array", want: "Array", dtype: str, rules: Rules, inputs: "Arrays"
) -> "Iterator[Difference]":
    if not (is_numeric(got) and is_numeric(want)):
        count = sum(int((as_text(a) != as_text(b)).sum()) for a, b in chunks(got, want))
        yield from [_wrong(name, "values", "differs", share=count / got.size)] if count else []
        return
    yield from _new_nans(name, got, want)
    allowed = None if dtype.startswith(("int", "uint", "bool")) else tolerances(want, dtype, rules, inputs)
    count, largest = 0, 0.0
    for ours, theirs in chunks(got, want):
        counts = ~(_nans(ours) & ~_nans(theirs))
        if allowed is None:
            # numpy compares integers of unlike types as float64, which rounds those above 2**53.
            exact = want.dtype if got.dtype == want.dtype else object
            wrong = np.asarray(ours.astype(exact) != theirs.astype(exact), bool) & counts
            errors = np.abs(ours[wrong].astype(object) - theirs[wrong].astype(object)).astype(float)
        else:
            a, b = widened(ours), widened(theirs)
            wrong = ~np.isclose(a, b, *allowed, equal_nan=True) & counts
            errors = np.abs(a[wrong] - b[wrong])
        count, largest = count + errors.size, float(np.append(errors, largest).max())
    if count:
        text = "is off by up to {:.4g} in {} of {} values".format(largest, count, got.size)
        yield _wrong(name, "values", text, largest if largest < _LARGEST else _LARGEST, count / got.size)


def as_text(array: "Array") -> "Array":
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str)


def tolerances(want: "Array", dtype: str, rules: Rules, inputs: "Arrays") -> "Tuple[float, float]":
    """Relative and absolute. Neither depends on what the SDK returned."""
    if rules.tolerance is not None:
        return rules.tolerance, rules.tolerance
    relative, rounding = TOLERANCES["half" if dtype == "float16" else rules.precision]
    count, most = _extent(want)
    if not count:  # zeros have no scale of their own
        scales = [_extent(each)[1] for each in inputs.values() if each.dtype.kind in "fc"]
        return relative, rounding * min(max(scales, default=0) or 1, 1)
    stride, seen, sample = 1 + count // _SAMPLE, 0, []
    for sizes in _sizes(want):
        sample.append(sizes[-seen % stride :: stride].copy())
        seen += sizes.size
    # Each size counts once, so that a mask of -1e9 does not become the output's scale.
    distinct = np.unique(np.concatenate(sample))
    typical = float(distinct[(distinct.size - 1) // 2])
    largest = min(most, max(8 * typical, 1))
    step, least_step = _GRIDS.get(dtype[:11], (0, 0))
    return relative + step, relative * min(typical, 1) + rounding * largest + least_step


def _sizes(array: "Array") -> "Iterator[Array]":
    return (np.abs(widened(each[np.isfinite(each) & (each != 0)])) for (each,) in chunks(array))


def _extent(array: "Array") -> "Tuple[int, float]":
    """How many values have a size, and the largest."""
    found = [(each.size, float(each.max())) for each in _sizes(array) if each.size]
    return sum(count for count, _ in found), max((most for _, most in found), default=0)
