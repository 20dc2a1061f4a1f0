import pytest

from reprogrid.formats.script import sameness

pytestmark = pytest.mark.unit

FIRST = "outfall: spread [6.94163196e-310 6.94163196e-310 4.67669735e-310], expected [nan nan nan]"


@pytest.mark.parametrize(
    ("message", "is_same"),
    [
        ("outfall: spread [0. 0. 0.], expected [nan nan nan]", True),
        ("outfall: spread [           nan 7.20576111e+16            nan], expected [nan nan nan]", True),
        ("outfall: spread [ 1.5e+300 -2.5e-010     -inf], expected [nan nan nan]", True),
        ("outfall: spread [-1.   0.25  3.  ], expected [nan nan nan]", True),
        ("outfall: trend [0. 0. 0.], expected [nan nan nan]", False),
        ("outfall: spread [info], expected [nan nan nan]", False),
    ],
)
def test_garbage_of_any_value_is_one_message(message, is_same):
    assert (sameness._words(message) == sameness._words(FIRST)) == is_same
