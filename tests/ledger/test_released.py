"""A record of the first release gets the symptoms that today's would have, read off its signature."""

import pytest

from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.ledger.released import completed
from reprogrid.scenario.model import Failure
from reprogrid.workloads.model import Model

pytestmark = pytest.mark.unit


def migrated(signature, verdict="different", judge=0, **fields):
    attempts = (AttemptRecord(verdict=verdict, signature=signature, **fields),)
    record = Record(
        scenario="s", row=1, sdk="toy", release="1", verdict=verdict, judge=judge, observations=attempts
    )
    return completed(record).observations[0]


@pytest.mark.parametrize(
    ("signature", "symptoms"),
    [
        ("SIGSEGV in load, at Pad::Compute", [("crash", "SIGSEGV in load")]),
        ("hang in run", [("hang", "hang in run")]),
        ("memory limit in load", [("memory", "memory limit in load")]),
        ("wrong-result in run: got N", [("wrong-result", "wrong-result in run: got N")]),
        ("exit status 3 in run: no", [("exception", "exit status 3 in run: no")]),
        ("exception in run: bad, at N; also odd", [("exception", "exception in run: bad, at N; also odd")]),
        (
            "wrong values in inference; also SIGABRT in exit",
            [("wrong-result", "wrong values in inference"), ("crash", "SIGABRT in exit")],
        ),
    ],
)
def test_each_part_of_a_signature_is_a_symptom(signature, symptoms):
    assert [(each.kind, each.signature) for each in migrated(signature).symptoms] == symptoms


def test_only_the_first_releases_failures_get_symptoms():
    assert not migrated(None, "pass").symptoms
    assert not migrated("exception in import: no", "error").symptoms
    assert not migrated("hang in run", judge=1).symptoms


def test_a_failure_can_be_learnt_from_it_without_another_run():
    grown = migrated("memory growth in run", growth_mib=80)
    assert Model().failure_of(grown) == Failure(kind="memory", growth_mib=40)
    raised = migrated(
        "exception in load: the table is corrupt",
        phase="load",
        exit_code=1,
        excerpt="E: the table is corrupt",
    )
    assert Model().failure_of(raised) == Failure(kind="exception", phase="load", log="the table is corrupt")
