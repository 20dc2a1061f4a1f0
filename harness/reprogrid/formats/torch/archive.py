"""What can be learnt from a saved PyTorch model without PyTorch. Nothing in it is unpickled."""

import json
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reprogrid.formats.base import Checked
from reprogrid.formats.random_inputs import Input, further, synthesise
from reprogrid.support.errors import BadInput
from reprogrid.verdict.arrays import Arrays

_PROGRAM = r"(.*/)?(serialized_exported_program|models/[^/]+)\.json"
# By ScalarType in the schema of torch.export. The probe rounds a float32 input for a bfloat16 one.
_TYPES = dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"], 1))
_TYPES |= {10: "complex64", 11: "complex128", 12: "bool", 13: "float32"}
_HALVES = (6, 13)
_RANDOM = (
    r"\b(?:torch|aten)\.(?:rand|randn|randint|randperm|bernoulli|multinomial|normal|uniform|poisson"
    r"|exponential)(?:_like|_)?[.(]"
)
_QUANTISED = r"\bquantized(?:_decomposed)?\.|\bquantize_per_"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


def check_script(model: Path, inputs: Sequence[Arrays]) -> Checked:
    try:
        code = "".join(_members(model, r"[^/]+/(code/.*\.py|data\.pkl|constants\.pkl)"))
    except _UNREADABLE:
        return Checked(inputs)  # the probe says what it is not
    is_half = re.search("HalfStorage|BFloat16Storage", code) or any(
        array.dtype.name == "float16" for step in inputs for array in step.values()
    )
    return Checked(
        inputs,
        precision="half" if is_half else "single",
        quantised=bool(re.search(_QUANTISED, code)),
        random=bool(re.search(rf"{_RANDOM}|dropout_?\(\w+, [\d.e-]+, True\)", code)),
    )


def check_program(
    model: Path, inputs: Sequence[Arrays], expected: Sequence[Arrays], shown: Mapping[str, str]
) -> Checked:
    try:
        text = next(iter(_members(model, _PROGRAM)), "")
    except _UNREADABLE:
        raise BadInput(
            f"{shown['model']}: not an exported program, or not a whole one",
            "Save it again with torch.export.save; a Git LFS pointer needs `git lfs pull`.",
        ) from None
    if expected and not inputs:
        raise BadInput(f"{shown['expected']}: no random inputs will give these outputs", "Give 'inputs' too.")
    try:
        module = json.loads(text)["graph_module"]
        is_half = any(each["dtype"] in _HALVES for each in module["graph"]["tensor_values"].values())
        drops_out = any(map(_drops_out, module["graph"]["nodes"]))
        needed = [] if inputs else _inputs(module)
    except (ValueError, LookupError, TypeError):  # the schema is PyTorch's own affair, and has changed before
        if inputs:
            return Checked(inputs)
        raise BadInput(f"{shown['model']}: cannot tell what inputs it takes", "Give 'inputs'.") from None
    targets = " ".join(node["target"] for node in module["graph"]["nodes"])
    return Checked(
        inputs or synthesise(needed, shown["model"]),
        precision="half" if is_half else "single",
        synthetic=bool(needed),
        quantised=bool(re.search(_QUANTISED, targets)),
        random=drops_out or bool(re.search(_RANDOM, targets)),
        further=lambda: further(needed, shown["model"], has_branches="higher_order.cond" in targets),
    )


def _members(model: Path, pattern: str) -> list[str]:
    with zipfile.ZipFile(model) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(pattern, name)]
        return [archive.read(name).decode(errors="replace") for name in names]


def _arguments(node: Mapping[str, Any]) -> dict[str, Any]:
    return {each["name"]: each["arg"] for each in node["inputs"]}


def _drops_out(node: Mapping[str, Any]) -> bool:
    return "dropout" in node["target"] and bool(_arguments(node).get("train", {}).get("as_bool"))


def _inputs(module: Mapping[str, Any]) -> list[Input]:
    """With the sizes of the example that it was exported with."""
    values, found = module["graph"]["tensor_values"], []
    lookups = [_arguments(each) for each in module["graph"]["nodes"] if ".embedding." in each["target"]]
    for spec in module["signature"]["input_specs"]:
        if "user_input" in spec:
            argument = spec["user_input"]["arg"]
            tables = [each["weight"]["as_tensor"]["name"] for each in lookups if each["indices"] == argument]
            entries = min((_shape(values[table])[0] for table in tables), default=None)
            name = argument["as_tensor"]["name"]
            free = tuple(axis for axis, size in enumerate(values[name]["sizes"]) if "as_expr" in size)
            dtype = _TYPES.get(values[name]["dtype"])
            found.append(Input(name, dtype, _shape(values[name]), entries, free=free))
    return found


def _shape(value: Mapping[str, Any]) -> tuple[int, ...]:
    sizes = [size["as_expr"]["hint"] if "as_expr" in size else size for size in value["sizes"]]
    return tuple(int(size["as_int"]) for size in sizes)
