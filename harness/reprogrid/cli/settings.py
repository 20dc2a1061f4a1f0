"""`[tool.reprogrid]` in the current folder's pyproject.toml: what `signoff` does unless an option says."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from reprogrid.support.encoding import read_text
from reprogrid.support.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    from reprogrid.scenario.project import Project

FILE = Path("pyproject.toml")
Text = Annotated[str, Meta(min_length=1)]
Ratio = Annotated[float, Meta(gt=1, le=1e9)]


class SignoffSettings(Struct, frozen=True, kw_only=True, rename="kebab"):
    """Each is named as its option is."""

    command: Text | tuple[str, ...] | None = None
    sdk: Text | None = None
    baseline: Text | None = None
    candidate: Text | None = None
    build: Text | None = None
    python: Text | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    tolerance: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    max_slowdown: Ratio | None = None
    max_memory_growth: Ratio | None = None
    waive: Text | tuple[Text, ...] = ()
    output: Text | tuple[Text, ...] = ()
    runner: Literal["local", "docker"] = "local"
    repeat: Annotated[int, Meta(ge=1, le=10_000)] = 1
    jobs: Annotated[int, Meta(ge=1, le=4096)] | None = None
    results: Text | None = None


def read_settings() -> SignoffSettings:
    table = _table()
    known = [each.encode_name for each in msgspec.structs.fields(SignoffSettings)]
    for key in table:
        if key not in known:
            raise BadInput(f"{FILE}: [tool.reprogrid] has no setting '{key}'", did_you_mean(key, known))
        try:
            msgspec.convert({key: table[key]}, SignoffSettings)
        except msgspec.ValidationError as error:
            remedy = (
                "Put it in quotes." if isinstance(table[key], int | float) and "`str" in str(error) else ""
            )
            said = str(error).partition(" - at ")[0].replace("`", "")
            raise BadInput(f"{FILE}: '{key}' in [tool.reprogrid] is wrong. {said}", remedy) from None
    return msgspec.convert(table, SignoffSettings)


def named_outputs() -> list[str]:
    """Even if other settings are wrong."""
    with suppress(BadInput, msgspec.ValidationError):
        return listed(msgspec.convert({"output": _table().get("output", ())}, SignoffSettings).output)
    return []


def ledgers(project: "Project", given: Path | None) -> list[Path]:
    """Where this project's sign-offs are. The first also has its cells."""
    from reprogrid.ledger.decision import kept_ledger

    if given:
        return [given]
    named = _table().get("results")
    return [project.results, *([Path(named)] if isinstance(named, str) else []), kept_ledger(project.root)]


def listed(value: str | tuple[str, ...]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _table() -> dict[str, Any]:
    text = read_text(FILE, 16 << 20, "Check that it is the project's file.") if FILE.is_file() else ""
    try:
        tools = tomllib.loads(text).get("tool")
    except tomllib.TOMLDecodeError as error:
        if not re.search(r"tool\W+reprogrid", text):  # then its faults are no concern of ours
            return {}
        raise BadInput(f"{FILE}: {error}", "Correct that line.") from None
    table = tools.get("reprogrid", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise BadInput(f"{FILE}: tool.reprogrid is no table", "Write [tool.reprogrid] on a line of its own.")
    return table
