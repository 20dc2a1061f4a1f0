"""Read one scenario file, and refuse anything in it that could lead to a wrong verdict."""

import re
import signal
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import msgspec
from msgspec.structs import replace

from reprogrid.scenario.model import (
    DEVICE_KINDS,
    Download,
    Failure,
    OutputRule,
    Row,
    Scenario,
    ScenarioFile,
    many,
    mebibytes,
)
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import versions, yaml_file
from reprogrid.support.errors import BadInput, did_you_mean
from reprogrid.support.yaml_file import Document, KeyPath

FILE_KEYS = ("model", "weights", "inputs", "expected")
PROBE_PHASES = ("import", "load", "compile", "inference", "exit")


def load_scenario(path: Path, find_sdk: Callable[[str], Sdk]) -> Scenario:
    document = yaml_file.read(path, ScenarioFile)
    folder = path.parent.resolve()
    top = {key: value for key, value in document.data.items() if key not in ("matrix", "format")}
    rows: list[Row] = []
    for number, own in enumerate(document.data["matrix"]):
        place = _Place(document, number)
        row = _checked(msgspec.convert(_inherit(top, own), Row), folder, find_sdk, place)
        if row.name and row.name in [earlier.name for earlier in rows]:
            place.fail(("name",), "an earlier row has this name", "Rename one.")
        rows.append(row)
    return Scenario(folder.name, folder, top.get("title", ""), tuple(rows), document)


def _inherit(top: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A row's own `model` displaces a top-level `script`, and the other way round."""
    displaced = {"script"} if own.get("model") else {"model"} if own.get("script") else set()
    return {key: value for key, value in top.items() if key not in displaced} | own


@dataclass(frozen=True)
class _Place:
    """Blames the row for a key that it sets, and the top of the file for one that it inherits."""

    document: Document
    row: int

    def fail(self, key: KeyPath, cause: str, remedy: str = "") -> NoReturn:
        inherited = (
            key and key[0] not in self.document.data["matrix"][self.row] and key[:1] in self.document.lines
        )
        self.document.fail(key if inherited else ("matrix", self.row, *key), cause, remedy)

    def parse(self, key: KeyPath, parser: Callable[[str], object], values: Iterable[str]) -> None:
        for value in values:
            try:
                parser(value)
            except ValueError as error:
                self.fail(key, str(error))


def _checked(row: Row, folder: Path, find_sdk: Callable[[str], Sdk], place: _Place) -> Row:
    try:
        sdk = find_sdk(row.sdk)
    except BadInput as error:
        place.fail(("sdk",), error.cause, error.remedy)
    if row.build and not (row.model or row.script or row.command):
        row = replace(row, model="model.onnx")
    _check_subject(row, folder, sdk, place)
    _check_releases(row, place)
    _check_settings(row, place)
    if row.is_regression_test and row.fails:
        place.fail(("fails",), "'failure' is missing", "Say how it fails, such as `failure: {kind: crash}`.")
    keys: list[KeyPath] = [("failure", n) for n in range(len(row.failures))]
    keys = keys if not isinstance(row.failure, Failure) else [("failure",)]
    failures = tuple(_failure(each, row, key, place) for each, key in zip(row.failures, keys, strict=True))
    return replace(
        row, sdk=sdk.name, failure=failures or None, device=replace(row.need, kind=_kind(row, place))
    )


def _check_subject(row: Row, folder: Path, sdk: Sdk, place: _Place) -> None:
    if sum(map(bool, (row.model, row.script, row.command))) != 1:
        place.fail((), "needs either 'model', 'script' or 'command'", "Give one of them.")
    if row.model and row.compile:
        place.fail(
            ("compile",), "builds what a script or a command runs, and a model needs none", "Remove it."
        )
    if row.model and not sdk.probe:
        place.fail(("model",), f"{sdk.name} has no probe to run a model", "Use 'script', or add a probe.")
    for key in (*FILE_KEYS, "script", "build"):
        file = getattr(row, key)
        if isinstance(file, Download):
            if bool(file.url) == bool(file.vendor):
                place.fail((key,), "needs either 'url' or 'vendor'", "Give one of them.")
            if (file.url or file.sha256) and not re.fullmatch("[0-9a-fA-F]{64}", file.sha256 or ""):
                place.fail((key, "sha256"), "needs the file's SHA-256, as 64 hex digits", "Run sha256sum.")
        elif file and row.model and key in ("inputs", "expected") and (folder / file).is_dir():
            continue  # ONNX's test_data_set_N/
        elif file and not (row.build and key in FILE_KEYS) and not (folder / file).is_file():
            near = did_you_mean(file, [each.name for each in folder.iterdir()][:50])
            place.fail((key,), f"no file '{file}' in the scenario's folder", near)


def _check_releases(row: Row, place: _Place) -> None:
    for key in ("releases", "fails", "passes", "compiled_with"):
        place.parse((key,), versions.clauses, many(getattr(row, key)))
    if row.fails and row.passes and (both := versions.overlap(row.fails, row.passes)):
        place.fail(("passes",), f"'fails' and 'passes' both include {both}", "Narrow one of them.")
    if row.fails and row.role == "control":
        place.fail(("fails",), "a control is expected to pass", "Remove 'fails', or change the role.")
    for python in many(row.python):
        if not re.fullmatch(r"3\.\d{1,2}", python):
            place.fail(("python",), f"'{python}' is not a Python version such as 3.11")


def _check_settings(row: Row, place: _Place) -> None:
    if row.watch and row.model:
        place.fail(("watch",), "is for a script or a command", "Give 'iterations' for a model.")
    if row.watch and any(each.than or each.lacks or each.test for each in row.failures):
        place.fail(("watch",), "a run that is stopped has no answer and no time to compare", "Remove it.")
    place.parse(("accept",), check_pattern, many(row.accept))
    for key in ("memory", "stack"):
        place.parse(("limits", key), mebibytes, many(getattr(row.limits, key)))
    place.parse(("device", "memory"), mebibytes, many(row.need.memory))
    for key in ("compute_capability", "driver"):
        place.parse(("device", key), versions.clauses, many(getattr(row.need, key)))
    for key in ("env", "params"):
        for name, value in getattr(row, key).items():
            if not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
                place.fail((key, name), "is not a usable name", "Use letters, digits and underscores.")
            if value == []:
                place.fail((key, name), "the list is empty", "Give at least one value.")
    for name, rule in row.outputs.items():
        if rule.ignore == (replace(rule, ignore=False) != OutputRule()):
            place.fail(
                ("outputs", name), "needs either 'ignore', or some of 'tolerance', 'cosine' and 'top_k'"
            )
    for name in row.env:
        if name.startswith("REPROGRID_") or name in ("CUDA_VISIBLE_DEVICES", "ORT_DISABLE_TELEMETRY"):
            place.fail(("env", name), "reprogrid sets this variable itself", "Remove it.")
    if row.name and (row.name.isdigit() or row.name in ("report", "analogue", "control")):
        place.fail(("name",), "--row would take this for a number or a role", "Choose another name.")


def _kind(row: Row, place: _Place) -> str:
    """A lab may declare kinds of its own, so only a near miss of a built-in one is refused."""
    kind = row.need.kind.lower()
    if kind not in DEVICE_KINDS and (hint := did_you_mean(kind, DEVICE_KINDS)).startswith("Did"):
        if kind == "gpu":
            place.fail(("device",), "'gpu' is ambiguous", "Choose from: cuda, intel-gpu, amd-gpu.")
        if not kind.endswith("pu"):  # npu, tpu and vpu are no typing errors
            place.fail(("device",), f"unknown device '{kind}'", hint)
    return kind


def _failure(failure: Failure, row: Row, key: KeyPath, place: _Place) -> Failure:
    place.parse((*key, "log"), check_pattern, many(failure.log))
    applies_to = {"signal": ("crash",), "frame": ("crash", "hang"), "growth_mib": ("memory",)}
    applies_to |= {"than": ("slow", "memory", "wrong-result"), "ratio": ("slow", "memory")}
    applies_to |= {"exit_status": ("exception",), "leak_mib": ("memory",)}
    applies_to |= dict.fromkeys(("part", "lacks"), ("wrong-result",))
    applies_to |= {"test": ("wrong-result", "exception", "crash", "hang")}
    for name, kinds in applies_to.items():
        if getattr(failure, name) is not None and failure.kind not in kinds:
            place.fail((*key, name), f"applies to {' and '.join(kinds)}, not {failure.kind}", "Remove it.")
    measured = failure.kind == "slow" or (
        failure.kind == "memory"
        and (failure.growth_mib or failure.leak_mib or failure.than or row.limits.memory)
    )
    measured = measured or _is_of_a_program(failure, row, key, place)
    is_seen = measured or failure.exit_status or failure.kind in ("crash", "hang", "invalid-access")
    if not row.model and not failure.log and not is_seen:
        place.fail(key, f"a script's {failure.kind} needs 'log'", "Give the text by which it shows.")
    if row.model and failure.kind == "memory" and not measured:
        place.fail(key, "no amount of memory would count", "Give 'growth_mib' or 'limits.memory'.")
    if row.model and failure.kind == "wrong-result" and row.iterations == 0:
        place.fail(("iterations",), "0 inferences cannot show a wrong result", "Raise it.")
    if failure.kind == "invalid-access":
        _check_invalid_access(failure, row, key, place)
    if (failure.growth_mib or failure.leak_mib) and failure.phase:
        place.fail((*key, "phase"), "growth is counted over the whole attempt", "Remove it.")
    phase = " ".join(failure.phase.lower().split()) if failure.phase else None
    if phase and row.model and phase not in PROBE_PHASES and not re.fullmatch(r"inference [1-9]\d*", phase):
        place.fail((*key, "phase"), f"a model has no phase '{phase}'", did_you_mean(phase, PROBE_PHASES))
    is_peak = failure.kind == "memory" and (failure.than or failure.ratio)
    if is_peak and (
        not (failure.than and failure.ratio) or failure.growth_mib or failure.leak_mib or phase or failure.log
    ):
        place.fail(key, "a peak of memory takes 'than' and 'ratio', and no other key", "Give just those.")
    if failure.kind == "slow":
        _check_slow(replace(failure, phase=phase), row, key, place)
    if phase == "import" and failure.kind == "exception" and not failure.log:
        place.fail(key, "any broken environment fails to import", "Give 'log' to say how.")
    return replace(failure, phase=phase, signal=_signal(failure.signal, (*key, "signal"), place))


def _is_of_a_program(failure: Failure, row: Row, key: KeyPath, place: _Place) -> bool:
    """Whether it has a key by which a program's wrong answer or failed test is known."""
    place.parse((*key, "lacks"), check_pattern, many(failure.lacks))
    given = {"than": failure.is_changed_answer, "lacks": failure.lacks, "test": failure.test}
    names = [name for name, value in given.items() if value]
    if failure.part and not failure.than:
        place.fail((*key, "part"), "a part is compared with another release's", "Name that with 'than'.")
    if names and row.model:
        place.fail((*key, names[0]), "is for a script or a command", "Give 'expected' for a model's outputs.")
    if failure.test and not row.command:
        place.fail((*key, "test"), "a test is run by a command", "Name its file as 'command'.")
    others = [name for name in ("log", "phase", "exit_status") if getattr(failure, name) and not failure.test]
    if names and (clash := [*names[1:], *others]):
        place.fail((*key, clash[0]), f"does not go with '{names[0]}'", "Remove one of them.")
    return bool(names)


def _check_invalid_access(failure: Failure, row: Row, key: KeyPath, place: _Place) -> None:
    if failure.phase:
        place.fail(
            (*key, "phase"), "an invalid access has a kernel, and no phase", "Name the kernel in 'log'."
        )
    is_seen = row.need.kind.lower() == "cuda" and row.iterations != 0
    if not is_seen and row.role != "control" and all(each.kind == failure.kind for each in row.failures):
        cause = "an invalid access shows only in a row that runs on an NVIDIA GPU"
        place.fail(key, cause, "Give 'device: cuda', or another 'failure' for this row.")


def _check_slow(failure: Failure, row: Row, key: KeyPath, place: _Place) -> None:
    if not (failure.than and failure.ratio):
        place.fail(key, "a slowdown needs 'than' and 'ratio'", "Say how many times as long as which release.")
    if failure.log:
        place.fail((*key, "log"), "a slowdown is measured, and not read from the log", "Remove it.")
    timed = ["run"] if not row.model else ["load", "compile", "first-load"]
    timed += ["inference", "first-inference", "warm-inference"] * bool(row.model and row.iterations != 0)
    if failure.phase and failure.phase not in timed:
        place.fail((*key, "phase"), f"'{failure.phase}' is not timed", f"Choose from: {', '.join(timed)}.")


def _signal(text: str | None, key: KeyPath, place: _Place) -> str | None:
    if text is None:
        return None
    names = {
        form: each.name for each in signal.Signals for form in (each.name, each.name[3:], str(each.value))
    }
    if text.upper() not in names:
        place.fail(key, f"unknown signal '{text}'", "Use a name such as SIGSEGV, SIGABRT or SIGFPE.")
    return names[text.upper()]


def check_pattern(text: str) -> None:
    try:
        matches_nothing = re.search(text, "", re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression ({error}); put a backslash before ( [ * + ?") from None
    if matches_nothing:
        raise ValueError(f"'{text}' matches an empty log, so it would match every run")
