"""The axes of a matrix besides release and params. A cell and its record have a coordinate on each."""

from typing import NamedTuple


class Axis(NamedTuple):
    name: str  # the field of a cell and of a record
    label: str = "{}"  # in a report
    slug: str = "{}"  # in a test's id


# A sign-off compares builds on whichever model of device they shared, so this one is told apart.
DEVICE_MODEL = Axis("device_model")
SOFTWARE = (
    Axis("image"),
    Axis("python", "Python {}", "py{}"),
    Axis("compiled_with", "compiled with {}", "compiled_with_{}"),
)
AXES = (DEVICE_MODEL, *SOFTWARE)

Coordinates = dict[Axis, str | None]
