"""Which releases are taken to show one failure."""

import pytest

from reprogrid.ledger.failures import failure_id, group_by_failure, names
from reprogrid.ledger.record import AttemptRecord
from reprogrid.verdict.matching import RecordedSymptom
from reprogrid.verdict.site import Site

pytestmark = pytest.mark.unit


def failed(kind, signature, *functions):
    symptom = RecordedSymptom(kind=kind, signature=signature, site=Site(functions=functions))
    signal = "SIGSEGV" if kind == "crash" else None
    return AttemptRecord(verdict="reproduced", signature=signature, signal=signal, symptoms=(symptom,))


FORMS = {
    "A": failed("crash", "SIGSEGV in load", "fold", "optimise"),
    "a": failed("crash", "SIGSEGV in load", "read", "fold", "optimise"),  # `read` was not inlined
    "B": failed("crash", "SIGSEGV in load", "parse", "open"),
    "?": failed("crash", "SIGSEGV in load"),
    "v": failed("wrong-result", "wrong values in inference"),
    "s": failed("wrong-result", "wrong shape in inference"),
}


@pytest.mark.parametrize(
    ("releases", "groups"),
    [
        ("A a A", [0, 0, 0]),
        ("A B A", [0, 1, 0]),
        ("A AB B", [0, 0, 0]),
        ("A? B?", [0, 1]),
        ("A ? ? B", [0, 0, 0, 3]),
        ("A A ? B", [0, 0, 0, 3]),
        ("v s v", [0, 1, 0]),
        ("A v", [0, 0]),
        ("? v", [0, 0]),
    ],
)
def test_groups(releases, groups):
    assert (
        group_by_failure([[failure_id(FORMS[each]) for each in shown] for shown in releases.split()])
        == groups
    )


def test_a_site_is_named_only_where_the_signature_does_not_tell():
    attempts = [failure_id(FORMS[each]) for each in "?Av"]
    assert names(attempts) == ["SIGSEGV in load", "wrong values in inference"]
    assert names(attempts, ["SIGSEGV in load"]) == ["SIGSEGV in load at fold", "wrong values in inference"]
