"""The one place where outputs are compared with what they should be. docs/verdicts.md has the rules."""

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
TOLERANCES = {"half": (2e-2, 4e-3), "single": (1e-3, 4e-6), "double": (1e-5, 1e-7)}
_LARGEST = 1e308  # stands for infinity, which JSON lacks
_SAMPLE = 1 << 16


class Rules(Frozen):
    """What the model and the scenario say of the outputs."""

    declared = ()  # type: Sequence[Declared]
    precision = "single"
    tolerance = None  # type: Optional[float]


def compare(
    got: "Arrays", want: "Arrays", rules: Rules, inputs: "Optional[Arrays]" = None
) -> "List[Difference]":
    """Every difference. `want` may list only some of the outputs, or none."""
    declared = {each["name"]: each for each in rules.declared}
    found = []  # type: List[Difference]
    for name, wanted in want.items():
        if name in got:
            own = declared.get(_output_of(name, declared), {})
            found.extend(_listed(name, got[name], wanted, own, rules, inputs or {}))
        else:
            found.append(_wrong(name, "outputs", "is missing"))
    listed = {_output_of(name, declared) for name in want}
    for name in sorted(set(got) - set(want)):
        output = _output_of(name, declared)
        if output in listed or (declared and output not in declared):
            found.append(_wrong(name, "outputs", "should not be there"))
        else:
            found.extend(_unlisted(name, got[name], declared.get(output, {})))
    present = listed | {_output_of(name, declared) for name in got}
    absent = [each for each in rules.declared if each["name"] not in present and each["kind"] != "optional"]
    return found + [_wrong(each["name"], "outputs", "is missing") for each in absent]


def agree(got: "Arrays", want: "Arrays", rules: Rules, inputs: "Optional[Arrays]" = None) -> bool:
    """Whether two references give the same values for all of `want`. Each may compute in its own types."""
    wrong = compare({name: got[name] for name in want if name in got}, want, rules, inputs)
    return not any(each.output in want and each.kind != "type" for each in wrong)


def _output_of(name: str, declared: "Mapping[str, Declared]") -> str:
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
    dtype = declared.get("dtype") or _type_of(want)
    if got.shape != want.shape:
        yield _wrong(name, "shape", "has shape {}, not {}".format(got.shape, want.shape))
        yield from [] if _nans(want).any() else _new_nans(name, _nans(got))
    elif got.dtype != want.dtype or not np.array_equal(got, want):
        with np.errstate(all="ignore"):
            yield from list(_values(name, got, want, dtype, rules, inputs))
    # Plain Python numbers are saved in 64 bits, whatever type is meant.
    meant = {"float64": "float32", "int64": "int32", "complex128": "complex64"}.get(dtype)
    if declared.get("dtype") or _type_of(got) != meant:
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
    if dtype and _type_of(got) != dtype and not name.endswith("[]"):
        yield _wrong(name, "type", "is {}, not {}".format(_type_of(got), dtype))


def _type_of(array: "Array") -> str:
    return "str" if array.dtype.kind in "SUO" else str(array.dtype.name)


def _nans(array: "Array") -> "Array":
    return np.asarray(np.isnan(array) if array.dtype.kind in "fc" else np.zeros(array.shape, bool))


def _new_nans(name: str, new: "Array") -> "Iterator[Difference]":
    if new.any():
        yield _wrong(name, "NaN", "holds a new NaN", share=float(new.mean()))


def _values(
    name: str, got: "Array", want: "Array", dtype: str, rules: Rules, inputs: "Arrays"
) -> "Iterator[Difference]":
    got, want = got.ravel(), want.ravel()
    if got.dtype.kind not in "biufc" or want.dtype.kind not in "biufc":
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
        wrong = ~np.isclose(got, want, *_tolerances(want, dtype, rules, inputs), equal_nan=True) & ~new
        errors = np.abs(got[wrong] - want[wrong])
    if wrong.any():
        largest = float(errors.max())
        text = "is off by up to {:.4g} in {} of {} values".format(largest, int(wrong.sum()), wrong.size)
        yield _wrong(name, "values", text, largest if largest < _LARGEST else _LARGEST, float(wrong.mean()))


def _strings(array: "Array") -> "Array":
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str)


def _tolerances(want: "Array", dtype: str, rules: Rules, inputs: "Arrays") -> "Tuple[float, float]":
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
    least_step = 2.0**-24 if dtype == "float16" else 0
    return relative, relative * min(typical, 1) + rounding * largest + least_step


def _sizes(array: "Array") -> "Array":
    return np.asarray(np.abs(array[np.isfinite(array) & (array != 0)]))
