import pytest

from reprogrid.bisect.releases import RegressionRange
from reprogrid.explain.not_the_release import caveats

pytestmark = pytest.mark.unit


def bad_range(failing, passing=(), **more):
    edges = {"last_good": next(iter(passing), None), "first_bad": failing[0], "last_bad": failing[-1]}
    counts = {"tested": 9, "releases": 9, "failure_rate": 1, "confidence": 1}
    empty = {"first_fixed": None, "skipped": (), "unchecked": (), "also_bad": ()}
    return RegressionRange(
        scenario="s", row=1, sdk="acme", failing=failing, passing=passing, **edges | counts | empty | more
    )


def test_a_failure_of_every_release_points_to_blame():
    (said,) = caveats(bad_range(("1.0", "2.0", "3.0")), "my run.py")
    assert "reprogrid blame 'my run.py' --good good.txt --bad bad.txt" in said


def test_so_does_a_release_that_fails_only_with_the_customers_packages():
    (said,) = caveats(bad_range(("2.0+freeze.ab",), ("2.0",)), "run.py")
    assert "acme 2.0 passes with the packages of its own time" in said


@pytest.mark.parametrize(
    "found",
    [
        bad_range(("1.0", "2.0", "3.0"), ("0.9",)),
        bad_range(("1.0", "2.0", "3.0"), finished=False),
        bad_range(("1.0",)),
        bad_range(("2.0", "2.0+freeze.ab"), ("1.0",)),
        bad_range(("2.0+wheel.ab",), ("2.0",)),
    ],
)
def test_nothing_is_said_where_the_release_may_matter(found):
    assert caveats(found, "run.py") == ()
