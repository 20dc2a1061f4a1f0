import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.support import versions

seeded = settings(derandomize=True, deadline=None, database=None)
numbers = st.lists(st.integers(0, 3), min_size=1, max_size=3)
texts = numbers.map(lambda parts: ".".join(map(str, parts)))
ranges = st.lists(st.tuples(st.sampled_from(["<", "<=", ">", ">=", "!="]), texts), min_size=1, max_size=2)
specifiers = texts | ranges.map(lambda clauses: ",".join(sign + version for sign, version in clauses))


@pytest.mark.parametrize(
    ("specifier", "version", "expected"),
    [
        ("2.08", "2.08.01.02", True),
        ("<=2.08", "2.08.01.02", True),
        (">2.08", "2.08.01.02", False),
        ("v2.08", "2.08.01.02", True),
        ("2.10", "2.1.0", False),
        ("2.1", "2.10.01.01", False),
        (">=1.19,<1.21", "1.21.0rc1", False),
        (">=1.21", "1.21.0rc1", True),
        ("1.19.0", "1.19", True),
        ("1.19.*", "1.19.2", True),
        ("~=1.19.1", "1.20.0", False),
        (["<1.19", ">=1.21"], "1.20.1", False),
        ("1.20", "1.20.1+wheel.abc", True),
        ("*", "not a version", False),
    ],
)
def test_versions_compare_at_the_precision_typed(specifier, version, expected):
    assert versions.matches(specifier, version) is expected


@pytest.mark.parametrize("text", ["", "latest", ">=", "=>1.2", "1.2 1.3", "1.2,1.3", "1..2"])
def test_a_malformed_specifier_is_refused(text):
    with pytest.raises(ValueError):
        versions.clauses(text)


def test_order():
    ordered = ["1.2", "1.9.0", "1.10.0.dev1", "1.10.0rc1", "1.10.0rc2", "1.10.0", "1.10.0.1", "2.05.00.02"]
    assert sorted(ordered[1::2] + ordered[::2], key=versions.sort_key) == ordered


@seeded
@given(texts, texts)
def test_a_version_is_below_within_or_above(edge, version):
    assert sum(versions.matches(sign + edge, version) for sign in ("<", "", ">")) == 1


@seeded
@given(specifiers, specifiers, texts)
def test_overlap_is_found_whenever_some_version_matches_both(one, other, version):
    found = versions.overlap(one, other)
    if versions.matches(one, version) and versions.matches(other, version):
        assert found is not None
    if found is not None:
        assert versions.matches(one, found) and versions.matches(other, found)
