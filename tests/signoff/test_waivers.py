"""What a waiver covers, and what becomes of it. Nothing is run here."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from reprogrid.ledger.comparison import Comparison, Measure
from reprogrid.ledger.decision import DecidedBuild, DecisionRecord, Ratio
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.ledger.waivers import Fault, Waiver, today
from reprogrid.signoff.decide import decide
from reprogrid.signoff.faults import cost_limit, explaining, seen_in_part, seen_in_ruling
from reprogrid.signoff.parts import outcome_of
from reprogrid.signoff.result import Finding, Side, Thresholds
from reprogrid.signoff.rules import Ruling
from reprogrid.signoff.waivers import Occasion, apply_waivers
from reprogrid.verdict.answers import Answer, digests_of, shift
from reprogrid.verdict.behaviour import PartResult
from reprogrid.verdict.matching import Part, RecordedSymptom
from reprogrid.verdict.site import Site
from reprogrid.verdict.verdicts import OutputComparison

pytestmark = pytest.mark.unit
LIMITS = Thresholds.given(1.5, None)
LATER, EARLIER = "2099-01-01", "2020-01-01"
RAISES = RecordedSymptom(kind="exception", signature="exception in load: no kernel")
ABORTS = RecordedSymptom(kind="crash", signature="SIGABRT in load", site=Site(functions=("Pool::Run",)))


def wrong(size, name="y"):
    parts = (Part(kind="values", name=name, size=size, share=0.5),)
    return RecordedSymptom(kind="wrong-result", signature="wrong values in inference", parts=parts)


def record(*attempts, outputs=""):
    """An attempt is its symptom, or None for a pass."""
    seen = tuple(
        AttemptRecord(
            verdict="reproduced", signature=each.signature, summary=each.signature, symptoms=(each,)
        )
        if each
        else AttemptRecord(verdict="pass", outputs=outputs)
        for each in attempts
    )
    verdict = "reproduced" if any(attempts) else "pass"
    names = {"scenario": "case", "row": 1, "sdk": "toy", "release": "", "judge": 99}
    return Record(**names, verdict=verdict, attempts=len(seen), observations=seen)


def check(outcome, *attempts, row="report", answers=("", ""), **compared):
    sides = [record(*attempts or [None], outputs=answers[1])], [record(None, outputs=answers[0])]
    comparison = Comparison(candidate=sides[0][0], baseline=sides[1][0], **compared) if compared else None
    failed = Side(failed=sum(map(bool, attempts)))
    finding = Finding(outcome=outcome, scenario="case", row=1, label="case", candidate=failed)
    finding = finding if outcome == "regression" else replace(finding, baseline=failed)
    return seen_in_ruling(finding, Ruling(outcome, *sides, comparison=comparison), row, LIMITS)


def timed(ratio, threads=1):
    measure = Measure(
        phase="inference", threads=threads, baseline=(1.0,) * 20, candidate=(float(ratio),) * 20
    )
    return check("slower" if ratio > 1.5 else "passing", measures=(measure,))


def drifted(error, answers, name="y"):
    result = "drifted" if error else "identical"
    output = OutputComparison(name=name, result=result, relative_error=error)
    return check("drifted" if error else "passing", answers=answers, outputs=(output,))


def part(result):
    outcome = outcome_of(result)
    return seen_in_part(
        Finding(outcome=outcome, scenario="pytest", row=1, label="", part=result.part), result
    )


def a_test(outcome, failure=""):
    return part(PartResult("case", "test", outcome, failure=failure, counts=(bool(failure), 1)))


def printed(before, after):
    old, new = (Answer(["#"], np.array([float(each)])) for each in (before, after))
    outcome = "same" if before == after else "worse"
    return part(PartResult("case", "printed", outcome, size=shift(old, new), digests=digests_of(old, new)))


def signed(waivers, *seen, builds=("1", "2"), **more):
    now = Occasion(subject="toy", baseline=builds[0], candidate=builds[1], thresholds=LIMITS, **more)
    return apply_waivers(waivers, seen, now)


def waiver(seen, until=LATER, builds=("1", "2")):
    faults = tuple(explaining(signed([], seen, builds=builds).seen[0]))
    return Waiver(name="case", reason="why", until=until, sdk="toy", signoff="toy", covers=faults)


def result(waivers, *seen, **more):
    applied = signed(waivers, *seen, **more)
    decision = decide(applied.findings, (), applied.doubts)[0]
    return decision, *(each.state for each in applied.waivers)


@pytest.mark.parametrize(
    ("then", "now", "is_covered"),
    [
        (RAISES, RAISES, True),
        (RAISES, ABORTS, False),
        (RAISES, replace(RAISES, signature="exception in load: bad shape"), False),
        (ABORTS, replace(ABORTS, site=Site(functions=("Conv::Run",))), False),
        (wrong(0.1), wrong(0.15), True),
        (wrong(0.1), wrong(5), False),
        (wrong(0.1), wrong(0.1, "another output"), False),
    ],
)
@pytest.mark.parametrize("outcome", ["regression", "still-failing", "not-measured", "not-compared"])
def test_a_waiver_covers_only_its_failure(then, now, is_covered, outcome):
    found = result([waiver(check("regression", then))], check(outcome, now))
    assert found == (("go", "active") if is_covered else ("no-go", "another-failure"))


@pytest.mark.parametrize(("accuracy", "decision"), [(0.87, "go"), (0.1, "no-go")])
def test_a_scripts_assertion_may_not_fail_by_far_more(accuracy, decision):
    def asserting(value):
        failed = record(RAISES)
        said = replace(failed.observations[0], summary=f"exception in run: AssertionError: accuracy {value}")
        ruling = Ruling("regression", [replace(failed, observations=(said,))], [record(None)])
        return seen_in_ruling(check("regression", RAISES).finding, ruling, "report", LIMITS)

    assert result([waiver(asserting(0.89))], asserting(accuracy))[0] == decision


def test_a_second_way_to_fail_is_not_covered_by_the_first():
    assert result([waiver(check("regression", RAISES))], check("regression", RAISES, ABORTS))[0] == "no-go"


@pytest.mark.parametrize("outcome", ["regression", "still-failing", "flaky", "not-measured", "not-compared"])
def test_an_expired_waiver_is_a_no_go_whatever_the_baseline_does(outcome):
    old = waiver(check("regression", RAISES), EARLIER)
    assert result([old], check(outcome, RAISES)) == ("no-go", "expired")
    assert result([old, replace(old, until=LATER)], check(outcome, RAISES))[0] == "go"


def test_a_waiver_holds_on_its_last_day():
    assert not waiver(check("regression", RAISES), today().isoformat()).has_expired


def test_a_waiver_is_for_its_row():
    own = [waiver(check("regression", RAISES), EARLIER)]
    assert result(own, check("fixed"), check("still-failing", RAISES, row="cuda")) == ("go", "removable")
    assert result(own, check("still-failing", RAISES, row="renamed")) == ("no-go", "expired")
    live = [replace(own[0], until=LATER)]
    assert result(live, check("regression", RAISES), check("regression", RAISES, row="cuda"))[0] == "no-go"


def test_what_was_not_checked_is_not_removable():
    own = waiver(check("regression", RAISES))
    assert result([own], check("not-measured"))[1] == "unchecked"
    assert result([own], check("passing", row="another")) == ("go", "unchecked")
    assert result([replace(own, until=EARLIER)], check("passing", row="another"))[0] == "incomplete"
    assert result([replace(own, until=EARLIER, signoff="toy models")], check("passing", row="x"))[0] == "go"


def test_a_rare_failure_may_not_become_common_and_is_not_gone_after_one_pass():
    own = [waiver(check("regression", RAISES, *[None] * 9))]
    assert result(own, check("regression", RAISES, RAISES, *[None] * 8))[0] == "go"
    assert result(own, check("regression", *[RAISES] * 10))[0] == "no-go"
    assert result(own, check("passing"))[1] == "unchecked"
    assert result(own, check("passing", *[None] * 30))[1] == "removable"


def test_a_missing_device_may_be_waived_but_neither_a_failure_on_it_nor_everything():
    own, fine = [waiver(check("not-measured"))], check("passing", row="cpu")
    assert result(own, check("not-measured"), fine)[0] == "go"
    assert result(own, check("regression", ABORTS), fine)[0] == "no-go"
    assert result(own, check("not-measured"))[0] == "incomplete"
    assert result([replace(own[0], until=EARLIER)], check("not-measured"), fine)[0] == "incomplete"


def test_a_build_that_does_not_start_is_never_covered():
    assert result([waiver(check("regression", RAISES))], check("unusable", RAISES))[0] == "no-go"


@pytest.mark.parametrize(
    ("builds", "ratio", "live", "expired"),
    [
        (("1", "3"), 3.3, ("go", "active"), ("no-go", "expired")),
        (("1", "3"), 9, ("no-go", "another-failure"), ("no-go", "another-failure")),
        (("1", "3"), 1, ("go", "removable"), ("go", "removable")),
        (("2", "3"), 1, ("go", "active"), ("no-go", "expired")),
        (("2", "3"), 3, ("no-go", "another-failure"), ("no-go", "another-failure")),
        (("2", "3"), 0.33, ("go", "removable"), ("go", "removable")),
        (("7", "8"), 1, ("go", "active"), ("no-go", "expired")),
        (("7", "8"), 0.33, ("go", "unchecked"), ("incomplete", "unchecked")),
    ],
)
def test_a_slowdown_is_held_against_the_last_good_build(builds, ratio, live, expired):
    assert result([waiver(timed(3))], timed(ratio), builds=builds) == live
    assert result([waiver(timed(3), EARLIER)], timed(ratio), builds=builds) == expired


def test_a_waived_cost_has_the_limit_of_its_phase():
    parts = ("inference", "inference on all cores", "m.onnx (inference time)", "first-inference", "load")
    limits = [cost_limit(Fault(kind="slower", seen="", part=each), Thresholds()) for each in parts]
    assert limits == [1.1, 1.1, 1.1, 1.5, 1.5]


def test_a_slowdown_on_one_thread_covers_as_much_on_all_cores_and_not_the_reverse():
    assert result([waiver(timed(3))], timed(3, threads=8))[0] == "go"
    assert result([waiver(timed(3, threads=8))], timed(3))[0] == "no-go"


def test_a_screenings_lone_round_is_no_step_of_a_chain():
    measure = Measure(phase="inference", threads=1, baseline=(1e-6,), candidate=(1.1e-6,), screened=True)
    assert check("passing", measures=(measure,)).ratios == {}
    assert timed(1).ratios["inference"].value == 1


def test_a_waiver_does_not_vouch_for_what_was_not_measured_besides():
    seen = drifted(0.01, "ab")
    assert result([waiver(seen)], dataclasses.replace(seen, doubt="too noisy"))[0] == "incomplete"


def test_a_waived_slowdown_that_creeps_on_is_another_failure_and_can_be_waived_anew():
    builds = {"baseline": DecidedBuild(name="2"), "candidate": DecidedBuild(name="3")}
    earlier = [
        DecisionRecord(time="", decision="go", **builds, ratios={"case (report)": {"inference": Ratio(1.3)}})
    ]
    own, now = waiver(timed(3)), {"builds": ("3", "4"), "earlier": earlier}
    assert result([own], timed(1.3), **now) == ("no-go", "another-failure")
    again = replace(own, covers=tuple(explaining(signed([own], timed(1.3), **now).seen[0])))
    assert result([own, again], timed(1.3), **now)[0] == "go"


@pytest.mark.parametrize(
    ("builds", "now", "found"),
    [
        (("1", "3"), drifted(0.012, "ac"), ("go", "active")),
        (("1", "3"), drifted(0.5, "ac"), ("no-go", "another-failure")),
        (("1", "3"), drifted(0.01, "ac", "another output"), ("no-go", "unchecked")),
        (("1", "3"), drifted(0, "aa"), ("go", "removable")),
        (("2", "3"), drifted(0, "bb"), ("go", "active")),
        (("2", "3"), drifted(0.01, "bc"), ("no-go", "another-failure")),
        (("2", "3"), drifted(0.01, "ba"), ("go", "removable")),
    ],
)
def test_a_changed_output_is_accepted_once(builds, now, found):
    assert result([waiver(drifted(0.01, "ab"))], now, builds=builds) == found


def test_a_drift_that_only_further_inputs_show_is_neither_undone_nor_covered_by_its_digests():
    own = [waiver(drifted(0.01, "aa"))]
    assert result(own, drifted(0.01, "aa")) == ("go", "active")
    assert result(own, drifted(0.5, "aa"))[0] == "no-go"
    assert result([waiver(drifted(0.01, "ab"))], drifted(0.5, "ab"))[0] == "no-go"


@pytest.mark.parametrize(
    ("baseline", "before", "after", "decision"),
    [
        ("1", 4, 5, "go"),
        ("1", 4, 5.001, "go"),
        ("1", 4, 6, "no-go"),
        ("1", 4, 3, "no-go"),
        ("2", 5, 6, "no-go"),
    ],
)
def test_a_printed_number_is_accepted_at_its_new_value(baseline, before, after, decision):
    assert result([waiver(printed(4, 5))], printed(before, after), builds=(baseline, "3"))[0] == decision


@pytest.mark.parametrize(
    ("then", "now", "decision"),
    [
        ("OSError: port 40123 of /tmp/a1/x is closed", "OSError: port 51 of /tmp/b7/y is closed", "go"),
        ("ValueError: bad", "TypeError: bad", "no-go"),
        ("assert 0.89 > 0.9", "assert 0.887 > 0.9", "go"),
        ("assert 0.89 > 0.9", "assert 0.1 > 0.9", "no-go"),
    ],
)
@pytest.mark.parametrize("outcome", ["worse", "still failing"])
def test_a_test_is_known_by_its_message_and_by_what_it_asserts(then, now, decision, outcome):
    assert result([waiver(a_test("worse", then))], a_test(outcome, now))[0] == decision


SEEN = st.sampled_from(
    [
        *(check(it, each) for it in ("regression", "still-failing") for each in (RAISES, ABORTS, wrong(1))),
        *map(timed, (0.2, 1, 2, 8)),
        drifted(0.01, "ab"),
        drifted(0.5, "ac"),
        check("not-measured"),
    ]
)


@settings(derandomize=True, deadline=None)
@given(st.lists(SEEN, min_size=1, max_size=3), SEEN, st.sampled_from("12"))
def test_expired_waivers_never_help(earlier, now, baseline):
    old = [waiver(each, EARLIER) for each in earlier if each.faults]
    if result([], now)[0] != "go":
        assert result(old, now, builds=(baseline, "3"))[0] != "go"
