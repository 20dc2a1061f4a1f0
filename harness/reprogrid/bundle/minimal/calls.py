"""What a probe does, as the few lines that a user of its SDK would write. Running them is the check."""

import ast
import runpy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from reprogrid.formats.workload import Workload
from reprogrid.scenario.cell import Cell
from reprogrid.support import versions
from reprogrid.support.errors import BadInput
from reprogrid.verdict.arrays import Arrays


@dataclass(frozen=True)
class SnippetCase:
    """The `case` of an SDK's snippet.py. What docs/reference/recipes.md lists of it is public."""

    cell: Cell
    workload: Workload
    files: Mapping[str, str]  # in the bundle, by their keys in a scenario
    inputs: Sequence[Arrays]
    outputs: Sequence[str]  # the names, as far as they are known; in the model's order if it declares them
    threads: int
    releases: Sequence[str]  # on which the script must run
    precision: str | None = None  # in which the SDK computed, if that is known
    inline: bool = False  # the variable `model` holds the model's bytes

    @property
    def model(self) -> str:
        return "model" if self.inline else ascii(self.files["model"])

    @property
    def device(self) -> str:
        return self.cell.row.need.kind

    @property
    def options(self) -> Mapping[str, Any]:
        return self.cell.row.options

    @property
    def iterations(self) -> int | None:
        return self.cell.row.iterations

    @property
    def declared(self) -> list[str]:
        return [each.name for each in self.workload.declared]

    def must_run_on(self, specifier: str) -> bool:
        return any(versions.matches(specifier, each) for each in self.releases)

    def by_name(self) -> dict[str, str]:
        return {name: f"outputs[{name!a}]" for name in self.outputs}

    def by_place(self, expression: str = "outputs[{}]") -> dict[str, str]:
        """Of several outputs that the model does not declare, the order is not known."""
        names = self.declared or (self.outputs if len(self.outputs) == 1 else ())
        return {name: expression.format(place) for place, name in enumerate(names)}


class Calls(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`infer` reads the variable `inputs`. Then `outputs` has the expression for each output, by its name."""

    imports: Sequence[str]
    load: Sequence[str]
    infer: Sequence[str]
    outputs: Mapping[str, str]
    setup: Sequence[str] = ()  # once, however often the model is loaded
    env: Mapping[str, str] | None = None
    plain: bool = True  # every output has the type and the rank that the model declares


def plain_calls(subject: SnippetCase) -> Calls | None:
    """None for a probe or a setting that only the probe itself knows."""
    if not (file := subject.cell.sdk.snippet):
        return None
    try:
        written = runpy.run_path(str(file))["calls"](subject)
        calls = None if written is None else msgspec.convert(written, Calls)
        if calls:
            ast.parse("\n".join([*calls.imports, *calls.setup, *calls.load, *calls.infer]))
            ast.parse("\n".join(calls.outputs.values()))
    except Exception as error:  # it may be a project's own code
        cause = f"{file} gave no calls for minimal.py: {type(error).__name__}: {error}"
        raise BadInput(cause, "Correct its `calls(case)`.") from None
    return calls


def through_probe(subject: SnippetCase) -> Calls:
    files = ", ".join(f"{key}={subject.files.get(key)!a}" for key in ("model", "weights"))
    return Calls(
        imports=[
            "import drive_sdk  # the calls to the SDK are in this file",
            "from repro import SETTINGS",
            "from supervisor.probes import inference",
        ],
        setup=[
            "drive_sdk.import_sdk()",
            "folder = tempfile.TemporaryDirectory()",
            f"job = dict(SETTINGS['job'], {files}, folder=folder.name)",
            "ignore = lambda *_, **__: None",
            "events = types.SimpleNamespace(phase=ignore, send=ignore, give_up=lambda _, why: sys.exit(why))",
            *(["drive_sdk.compile_model(inference.Context(job, events))"] if _compiles(subject.cell) else []),
        ],
        load=["infer = drive_sdk.load(inference.Context(job, events))"],
        infer=["outputs = dict(inference.flatten(np, infer(inputs).items()))"],
        outputs=subject.by_name(),
    )


def _compiles(cell: Cell) -> bool:
    return bool(cell.sdk.probe) and b"\ndef compile_model(" in Path(str(cell.sdk.probe)).read_bytes()
