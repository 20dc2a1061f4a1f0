"""A scenario's mistake is an error. Left to the SDK, it would be ignored or pass for the SDK's failure."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Collection, Mapping, Sequence, Tuple

    from ..inference import Context

    Rule = Tuple[str, Callable[[Any], bool]]  # what an option takes, in words and as a test


def is_name(value: "Any") -> bool:
    return isinstance(value, str) and bool(value)


def is_count(value: "Any") -> bool:
    return isinstance(value, (int, str)) and str(value).isdecimal() and int(value) > 0


def are_names(value: "Any") -> bool:
    return is_name(value) or (isinstance(value, list) and all(map(is_name, value)))


NAME = "a name", is_name  # type: Rule
NAMES = "a name or a list of names", are_names  # type: Rule
FLAG = "true or false", lambda value: isinstance(value, bool)  # type: Rule


def options(context: "Context", probe: str, rules: "Mapping[str, Rule]") -> None:
    for name, value in sorted(context.options.items()):
        if name not in rules:
            known = ", ".join(sorted(rules)) or "none"
            context.broken(
                "the {} probe does not take the option {}. It takes: {}.".format(probe, name, known)
            )
        words, fits = rules[name]
        if not fits(value):
            context.broken("the option {} takes {}, not {!r}".format(name, words, value))


def inputs(
    context: "Context", given: "Collection[str]", known: "Collection[str]", needed: "Collection[str]"
) -> None:
    """For a model that the harness cannot read. An input that is left out would be whatever memory holds."""
    remedy = "The model's inputs are: {}.".format(", ".join(sorted(needed)) or "none")
    for name in sorted(set(given) - set(known)):
        context.broken("the model has no input '{}'. {}".format(name, remedy))
    for name in sorted(set(needed) - set(given)):
        context.broken("the input '{}' is missing. {}".format(name, remedy))


def fit(context: "Context", name: str, array: "Any", dtype: str, shape: "Sequence[int]") -> None:
    """-1 in `shape` stands for any size."""
    if dtype != ("str" if array.dtype.kind in "SU" else array.dtype.name):
        text = "the input '{0}' is {1}, but the model takes {2}. Save it with .astype('{2}')."
        context.broken(text.format(name, array.dtype.name, dtype))
    if len(shape) != array.ndim or any(want not in (-1, have) for want, have in zip(shape, array.shape)):
        text = "the input '{}' has shape {}, but the model takes {}. Save it in that shape."
        context.broken(text.format(name, list(array.shape), list(shape)))
