import numpy as np
import pytest

from reprogrid.verdict.compare import compare

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("got", "want", "kind"),
    [
        ([1.0005, NAN, INF], [1.0, NAN, INF], None),
        ([1.01], [1.0], "values"),
        ([NAN], [1.0], "NaN"),
        ([1.0], [NAN], "values"),
        ([-INF], [INF], "values"),
        ([[1.0]], [1.0], "shape"),
        ([2**60 + 1], [2**60], "values"),
        ([100000.4], [100000], "values"),
        ([3.0], [3], None),
        ([True], [False], "values"),
        (["a"], ["b"], "values"),
        (["a"], ["a"], None),
    ],
)
def test_comparison(got, want, kind):
    difference = compare({"y": np.array(got)}, {"y": np.array(want)}, None)
    assert (difference and difference.kind) == kind


def test_a_missing_output_is_wrong():
    assert compare({}, {"y": np.ones(1)}, None).kind == "outputs"
