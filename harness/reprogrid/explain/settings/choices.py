"""A switch with a value, and how to tell a user to set it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from string import Template

from reprogrid.ledger.causes import Workaround
from reprogrid.scenario.switches import IMPORT, Switch, SwitchCode, lines_for
from reprogrid.support.text import count

_MOST_SHOWN, _MOST_NAMED = 6, 3  # names of one switch; switches


@dataclass(frozen=True)
class Choice:
    place: tuple[int, ...]  # of its switch in sdk.yaml: a number for each depth
    values: tuple[str, ...]  # several are names
    switch: Switch = field(compare=False)

    @property
    def lines(self) -> SwitchCode:
        return lines_for(self.switch, self.values)


Setting = tuple[Choice, ...]  # all that one attempt changes


def title(setting: Setting) -> tuple[str, str]:
    """Its name and its value."""
    if len(setting) > _MOST_NAMED:
        return f"{len(setting)} settings at once", ""
    values = (
        ", ".join(each.values) if len(each.values) <= _MOST_SHOWN else count(len(each.values), "name")
        for each in setting
    )
    return " and ".join(each.switch.setting for each in setting), " and ".join(values)


def as_workaround(setting: Setting, module: str | None) -> Workaround:
    name, value = title(setting)
    causes = [
        Template(each.switch.cause or each.switch.setting).safe_substitute(value=value)
        for each in setting
        for value in each.values
    ]
    return Workaround(
        setting=name,
        value=value,
        how="\n".join(how(each.lines, module) for each in setting),
        # Each has to be turned off, so any one of them is enough to bring the failure about.
        cause=" or ".join(dict.fromkeys(causes)),
        note=" ".join(dict.fromkeys(each.switch.note for each in setting if each.switch.note)),
    )


def how(lines: SwitchCode, module: str | None) -> str:
    places = (*lines.before, *lines.after, *lines.into)
    functions = [place for place in places if "." in place]
    if lines.into:
        return f"# Add this to the arguments of each call of {_either(functions)}:\n{lines.code}"
    word = "before" if lines.before else "after"
    where = [f"just {word} `import {module}`" if module else "at the top"] * (IMPORT in places)
    where += [f"{word} each call of {_either(functions)}"] * bool(functions)
    comment = ", and ".join(where)
    if lines.after and functions and lines.result in lines.code:
        comment += f", where {lines.result} is its result"
    given = [
        f"# {name} is that call's argument. If it has none, pass {new}."
        for name, new in lines.defaults.items()
    ]
    return "\n".join([f"# {comment[0].upper()}{comment[1:]}.", *given, lines.code])


def _either(functions: Sequence[str]) -> str:
    is_family = functions[2:] and all(each.startswith(functions[0]) for each in functions)
    return f"{functions[0]}*" if is_family else " or ".join(functions)
