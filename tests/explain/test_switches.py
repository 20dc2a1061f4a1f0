"""Switches as an sdk.yaml declares them, and the search over them. Nothing is run."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import TOY_SDK
from reprogrid.execution.fingerprint import sdk_digest
from reprogrid.explain.settings.choices import Choice, as_workaround
from reprogrid.explain.settings.confirm import PassCount, is_enough
from reprogrid.explain.settings.search import Search
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import built_in_folder, load_sdk
from reprogrid.scenario.switches import Switch, flattened, lines_for
from reprogrid.search.attempts import Tally
from reprogrid.support.errors import BadInput

pytestmark = pytest.mark.unit
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)

NAMES = tuple(f"n{number}" for number in range(200))
PASSES = Switch(setting="off", names=NAMES, into="sdk.load", code="off=$list")
LEVEL = Switch(setting="level", levels=tuple("43210"), env=True, narrower=(PASSES,))


def searched(effect, switch=LEVEL, **options):
    """The first setting of each candidate, as its values; and how many settings were run."""
    seen = {}

    def remembered(setting):
        return seen.setdefault(setting, effect(setting[0].switch, set(setting[0].values)))

    search = Search(remembered, lambda each: many(each.names), **options)
    return [each[0][0].values for each in search.candidates(switch, (0,))], len(seen)


@seeded
@given(st.sets(st.sampled_from(NAMES), min_size=1, max_size=3), st.sampled_from("43210"))
def test_the_mildest_level_and_each_name_that_cures_are_found_by_halves(links, level):
    def effect(switch, values):
        return "gone" if (min(values) <= level if switch is LEVEL else values & links) else "same"

    found, runs = searched(effect)
    assert found == [(level,), *((name,) for name in NAMES if name in links)]
    assert runs <= 5 + 16 * len(links)


@seeded
@given(st.sets(st.sampled_from(NAMES), min_size=2, max_size=3))
def test_names_that_are_all_needed_are_found_together(faults):
    found, _ = searched(lambda _, values: "gone" if faults <= values else "same", PASSES)
    assert list(map(set, found)) == [faults]


@seeded
@given(st.lists(st.sampled_from(NAMES), min_size=2, max_size=2, unique=True))
def test_a_name_that_cannot_be_turned_off_hides_no_other(pair):
    needed, faulty = pair

    def effect(_, values):
        return "changed" if needed in values else "gone" if faulty in values else "same"

    assert searched(effect, PASSES)[0] == [(faulty,)]


def test_a_broad_switch_that_changes_nothing_rules_out_those_under_it():
    assert searched(lambda *_: "same") == ([], 1)
    assert searched(lambda *_: "unreached") == ([], 1)


@pytest.mark.parametrize("broad", ["refused", "ignored", "changed"])
def test_one_that_is_no_evidence_rules_out_nothing(broad):
    def effect(switch, values):
        return broad if switch is LEVEL else "gone" if "n7" in values else "same"

    assert searched(effect)[0] == [("n7",)]


def test_names_that_all_say_nothing_are_soon_given_up():
    found, runs = searched(lambda *_: "refused", PASSES)
    assert (found, runs) == ([], 7)


def test_turning_everything_off_can_be_as_slow_as_the_fault():
    def effect(switch, values):
        return "gone" if switch is PASSES and "n7" in values and "n150" not in values else "same"

    assert searched(effect)[0] == []
    assert searched(effect, is_measured=True)[0] == [("n7",)]


@pytest.mark.parametrize(
    ("passes", "unchanged", "may_be_rarer", "enough"),
    [
        (7, Tally(failed=7), False, True),
        (7, Tally(failed=1), False, False),
        (1, Tally(failed=200), False, False),
        (12, Tally(failed=12), True, False),
        (20, Tally(failed=20), True, True),
        (20, Tally(failed=4, passed=16), True, False),
        (200, Tally(passed=200), True, False),  # as when a busy machine hides a race
    ],
)
def test_how_many_passes_rule_out_luck(passes, unchanged, may_be_rarer, enough):
    assert is_enough(PassCount((), passes=passes), unchanged, may_be_rarer=may_be_rarer) == enough


def test_code_with_one_value_is_repeated_for_each_name():
    switch = Switch(setting="s", names=("a", "b"), after="import", code="import x.y\nx.y.$value = 0")
    assert lines_for(switch, ["a", "b"]).code == "import x.y\nx.y.a = 0\nx.y.b = 0"


@pytest.mark.parametrize("path", sorted(built_in_folder().glob("*/sdk.yaml")), ids=lambda it: it.parent.name)
def test_a_user_is_shown_the_very_code_that_runs(path):
    recipe = load_sdk(path).recipe
    for switch in flattened(recipe.switches):
        choice = Choice((0,), many(switch.values or switch.levels or switch.names or "a")[:1], switch)
        workaround = as_workaround((choice,), recipe.module)
        code = [line for line in workaround.how.splitlines() if not line.startswith("#")]
        assert code == choice.lines.code.splitlines()
        assert "$" not in workaround.how + workaround.cause


def test_switches_make_no_record_stale(workspace):
    path = workspace.root / "containers/toy/sdk.yaml"
    before = sdk_digest(load_sdk(path))
    workspace.write("containers/toy/names.py", "print('a')")
    path.write_text(TOY_SDK + "switches: [{setting: X, names_from: names.py, env: true}]")
    assert load_sdk(path).recipe.switches
    assert sdk_digest(load_sdk(path)) == before


@pytest.mark.parametrize(
    ("switch", "message"),
    [
        ("env: true", "one kind of value"),
        ("values: 1, levels: 2, env: true", "one kind of value"),
        ("values: 1", "needs code, and one place"),
        ("values: 1, code: x, before: import, after: import", "needs code, and one place"),
        ("values: 1, env: true, code: x", "writes its own code"),
        ("values: 1, code: x, before: Session", "not the name of a function"),
        ("values: 1, code: x=1, into: import", "not the name of a function"),
        ("values: a b, code: x = $value, after: import", "code: not valid Python"),
        ("names_from: none.py, env: true", "'none.py' is not in"),
        ("values: 1, env: true, ignored: '('", "not a regular expression"),
        ("values: 1, env: true, ignored: 'a{99999999999}'", "not a regular expression"),
        ("values: 1, env: true, narrower: [{setting: y}]", r"switches\[1\].narrower\[1\]"),
    ],
)
def test_a_mistake_in_a_switch_is_named(workspace, switch, message):
    path = workspace.write("containers/toy/sdk.yaml", TOY_SDK + f"switches: [{{setting: X, {switch}}}]")
    with pytest.raises(BadInput, match=message):
        load_sdk(path)
