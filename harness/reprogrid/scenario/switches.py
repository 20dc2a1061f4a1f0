"""The `switches` of an sdk.yaml: settings that may avoid a failure, each as lines that a user can paste."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from string import Template

from msgspec import Struct

from reprogrid.scenario.model import Format, Text, Texts, many
from reprogrid.support.yaml_file import Document, KeyPath

START, IMPORT = "start", "import"  # the places that are no function
_VALUE_KEYS = ("values", "levels", "names", "names_from")
_PLACE_KEYS = ("before", "after", "into")


class Switch(Format, frozen=True, kw_only=True, omit_defaults=True):
    """Give one of values, levels, names, names_from; and either `env: true`, or `code` and its place."""

    setting: str
    cause: str = ""  # what the failure needs, if this avoids it
    note: str = ""
    devices: Texts | None = None
    values: Texts | None = None  # each is tried, and the first that avoids it is reported
    levels: Texts | None = None  # each turns off more than the one before
    names: Texts | None = None  # any number can be turned off at once
    names_from: str | None = None  # a script that prints the release's names, narrowest first
    env: bool = False  # the setting is an environment variable
    code: Text | None = None
    before: Texts | None = None  # `import`, or functions and classes by their full names
    after: Texts | None = None
    into: Texts | None = None  # the code is keyword arguments of these
    defaults: dict[str, Text] = {}  # for arguments that the code uses, and a call may leave out
    result: str = "result"  # what the code and the check call the function's result
    check: Text | None = None  # an expression that is true if the setting took effect
    ignored: Text | None = None  # a pattern for the warning of a release that ignores the setting
    narrower: tuple["Switch", ...] = ()

    def serves(self, device_kind: str) -> bool:
        return self.devices is None or device_kind in [kind.lower() for kind in many(self.devices)]


class SwitchCode(Struct, frozen=True, kw_only=True):
    """A switch with its value filled in. probes/switches.py runs it, and the user is shown the same code."""

    code: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    into: tuple[str, ...] = ()
    defaults: dict[str, str] = {}
    result: str = "result"
    check: str | None = None


def lines_for(switch: Switch, values: Sequence[str]) -> SwitchCode:
    """Several values are names. Code that has only `$value` is repeated for each."""

    def fill(text: str, value: str = ",".join(values)) -> str:
        return Template(text).safe_substitute(value=value, list=json.dumps(values), commas=",".join(values))

    if switch.env:
        variable, value = (json.dumps(text) for text in (switch.setting, ",".join(values)))
        return SwitchCode(
            code=f"import os\nos.environ[{variable}] = {value}",
            before=(START, IMPORT),  # a script may set it too, or leave the SDK to another process
            check=f"os.environ.get({variable}) == {value}",
        )
    code, check = str(switch.code).strip(), switch.check
    return SwitchCode(
        code=_joined([fill(code, value) for value in values]),
        before=many(switch.before),
        after=many(switch.after),
        into=many(switch.into),
        defaults=switch.defaults,
        result=switch.result,
        check=check and " and ".join(dict.fromkeys(f"({fill(check, value)})" for value in values)),
    )


def _joined(copies: Sequence[str]) -> str:
    """An import that they all begin with is kept once."""
    lines = "\n".join(dict.fromkeys(copies)).splitlines()
    return "\n".join(
        line for n, line in enumerate(lines) if not (line.startswith("import ") and line in lines[:n])
    )


def flattened(switches: Sequence[Switch]) -> Iterator[Switch]:
    for switch in switches:
        yield switch
        yield from flattened(switch.narrower)


def check_switches(switches: Sequence[Switch], document: Document, key: KeyPath = ("switches",)) -> None:
    for number, switch in enumerate(switches):
        _check(switch, document, (*key, number))
        check_switches(switch.narrower, document, (*key, number, "narrower"))


def _check(switch: Switch, document: Document, key: KeyPath) -> None:
    if sum(getattr(switch, name) is not None for name in _VALUE_KEYS) != 1:
        document.fail(
            key, "a switch has one kind of value", f"Give exactly one of: {', '.join(_VALUE_KEYS)}."
        )
    document.require_file((*key, "names_from"), switch.names_from)
    places = [name for name in _PLACE_KEYS if getattr(switch, name)]
    if switch.env and (places or switch.code or switch.check):
        document.fail(
            key, "'env' writes its own code", "Remove 'env', or else 'code', 'check' and the place."
        )
    if not switch.env and not (switch.code and len(places) == 1):
        remedy = f"Give 'env: true', or 'code' with one of: {', '.join(_PLACE_KEYS)}."
        document.fail(key, "a switch needs code, and one place for it", remedy)
    for name in places:
        for place in many(getattr(switch, name)):
            if not re.fullmatch(r"\w+(\.\w+)+", place) and (place != IMPORT or name == "into"):
                remedy = "Give its full name, such as onnxruntime.InferenceSession."
                document.fail((*key, name), f"'{place}' is not the name of a function or a class", remedy)
        if not document.data.get("module") and (name, many(getattr(switch, name))) != ("before", (IMPORT,)):
            document.fail((*key, name), "this place needs the SDK's 'module'", "Add it at the top.")
    document.require_pattern((*key, "ignored"), switch.ignored or "")
    for value in many(switch.values or switch.levels or switch.names or "name"):
        _check_syntax(lines_for(switch, [value]), document, key)


def _check_syntax(lines: SwitchCode, document: Document, key: KeyPath) -> None:
    sources = [("code", f"dict({lines.code})" if lines.into else lines.code), ("check", lines.check or "")]
    for name, source in [*sources, *(("defaults", each) for each in lines.defaults.values())]:
        try:
            ast.parse(source)
        except SyntaxError as error:
            remedy = 'Correct it. A value is filled in as it stands, so text needs quotes: "$value".'
            document.fail((*key, name), f"not valid Python: {error.msg}", remedy)
