"""Frozen data for the modules that bundles carry. Python 3.5 has no dataclasses."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


class Frozen:
    """A subclass lists its fields as class attributes, each with its default."""

    def __init__(self, **fields: "Any") -> None:
        for name in fields:
            if not hasattr(type(self), name):
                raise TypeError("{} has no field {}".format(type(self).__name__, name))
        vars(self).update(fields)

    def replace(self, **changes: "Any") -> "Self":
        return type(self)(**dict(vars(self), **changes))

    def __repr__(self) -> str:
        return "{}({})".format(type(self).__name__, vars(self))

    if not TYPE_CHECKING:  # a type checker would take this as leave to set anything

        def __setattr__(self, name: str, value: object) -> None:
            raise AttributeError("{} is frozen".format(type(self).__name__))
