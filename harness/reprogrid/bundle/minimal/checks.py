"""The assertions that make minimal.py fail where the SDK gives wrong outputs without a word."""

from collections.abc import Iterator, Mapping, Sequence

from reprogrid.bundle.minimal.calls import Calls, SnippetCase
from reprogrid.execution.jobs import rules
from reprogrid.formats.literals import NoLiteral
from reprogrid.verdict.arrays import Arrays
from reprogrid.verdict.compare import tolerances, type_of
from reprogrid.verdict.observation import Difference

# For what plain assertions cannot say, such as which elements a sequence has.
BY_THE_HARNESS = [
    "wrong = compare(outputs, expected, Rules(declared=job['outputs'], **SETTINGS['rules']), inputs)",
    "assert not wrong, '; '.join(each.text for each in wrong)",
]


def assertions(
    subject: SnippetCase,
    calls: Calls,
    expected: Sequence[Arrays],
    wrong: Sequence[Difference],
    *,
    shapes: bool,
    spots: Mapping[str, list[int]] | None,
) -> Iterator[str]:
    """For each output in `expected`. They read the variable of that name, which may hold mere `shapes`."""
    for name in dict.fromkeys(name for step in expected for name in step):
        if name not in calls.outputs or not all(name in step for step in expected):
            raise NoLiteral
        actual, want = calls.outputs[name], f"expected[{name!a}]"
        if shapes:
            yield from (f"shape = {actual}.shape", f"assert shape == {want}, '%s, not %s' % (shape, {want})")
            continue
        kinds = {each.kind for each in wrong if each.output == name}
        if spots:
            actual += f".ravel()[{spots[name]}]"
        elif not calls.plain and "shape" not in kinds and any(step[name].ndim < 2 for step in expected):
            actual += f".reshape({want}.shape)"  # such an SDK has no array of under two dimensions
        for kind, attribute in (("shape", "shape"), ("type", "dtype")):
            if kind in kinds:
                yield f"np.testing.assert_equal({actual}.{attribute}, {want}.{attribute})"
        if not kinds or kinds - {"shape", "type"}:
            yield from _values(subject, name, expected, actual, want)


def _values(
    subject: SnippetCase, name: str, expected: Sequence[Arrays], actual: str, want: str
) -> Iterator[str]:
    given = rules(subject.cell.row, subject.workload).computed_in(subject.precision)
    rule, first = given.for_output(name), expected[0][name]
    if "cosine" in rule or "top_k" in rule:
        yield from _by_rows(dict(rule), first.shape, actual, want)
        if "tolerance" not in rule:
            return
    if first.dtype.kind not in "fc":
        yield f"np.testing.assert_array_equal({actual}, {want})"
        return
    declared = next((each for each in subject.workload.declared if each.name == name), None)
    dtype = (declared and (declared.rounded_to or declared.dtype)) or type_of(first)
    given = given.replace(tolerance=rule.get("tolerance"))
    pairs = [
        tolerances(step[name].astype(complex).ravel(), dtype, given, inputs)
        for step, inputs in zip(expected, subject.inputs, strict=False)
    ]
    relative, absolute = map(max, zip(*pairs, strict=True))
    yield f"np.testing.assert_allclose({actual}, {want}, rtol={relative:.2g}, atol={absolute:.2g})"


def _by_rows(rule: dict[str, float], shape: tuple[int, ...], actual: str, want: str) -> Iterator[str]:
    width = [1, *(size for size in shape if size > 1)][-1]
    yield f"a, b = (np.float64(each).reshape(-1, {width}) for each in ({actual}, {want}))"
    if "cosine" in rule:
        yield "cosine = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)"
        yield f"assert ((cosine >= {rule['cosine']!r}) | (a == b).all(1)).all(), 'cosine: %s' % cosine.min()"
    if "top_k" in rule:
        yield f"top = lambda rows: rows >= np.sort(rows)[:, -{rule['top_k']}:][:, :1]"
        yield f"assert (top(b) | ~top(a)).all(), 'the top {rule['top_k']} differ'"
