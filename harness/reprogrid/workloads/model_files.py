"""Find the models in a folder, and the weights and inputs that go with each."""

import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from reprogrid.formats.example_folders import example_files, has_outputs
from reprogrid.formats.registry import FORMATS, companions, format_for
from reprogrid.scenario.model import Subject
from reprogrid.scenario.sdk import Sdk
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import first_bytes, is_tool_folder
from reprogrid.workloads.script import Script

_KINDS = {
    ".onnx": "an ONNX model",
    ".ort": "an ORT model",
    ".xml": "an OpenVINO IR model",
    ".prototxt": "a Caffe model",
    ".pb": "a TensorFlow graph",
    ".tflite": "a LiteRT model",
    ".pt2": "an exported PyTorch program",
    ".engine": "a TensorRT engine",
    ".gguf": "a GGUF model",
}
_USUAL = (".onnx", ".prototxt")  # offered to a probe whose recipe gives no `suffixes`
_CHECKPOINTS = (".safetensors", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".bin")
_NO_GRAPH = re.compile(r"(input|output)_\d+\.pb|(saved_model|keras_metadata|fingerprint)\.pb")


def in_folder(folder: Path, sdk: Sdk, results: Path) -> Iterator[Path | BadInput]:
    """Every model, also one that the SDK cannot take, unless that is another export of one that it can."""
    files: list[Path] = []
    for each in _walk(folder, folder.resolve(), results.resolve(), set()):
        if isinstance(each, BadInput):
            yield each
        else:
            files.append(each)
    own = _taken(sdk)
    suffixes = dict.fromkeys([*_KINDS, *own]) | sdk.suffixes
    named = [file for file in files if file.suffix.lower() in suffixes]
    models = [file for file in named if _is_model(file) and _may_hold(file, suffixes[file.suffix.lower()])]
    taken = {file for file in models if file.suffix.lower() in own}
    endings = {file.suffix for file in taken}
    repositories = {file.parent for file in files if file.name == "config.json"}
    exported = repositories and repositories & {each for file in taken for each in file.parents}

    def is_wanted(file: Path) -> bool:
        return file in taken or (
            taken.isdisjoint(map(file.with_suffix, endings)) and exported.isdisjoint(file.parents)
        )

    yield from filter(is_wanted, models)
    paired = {_caffe_weights(file) for file in models if file.suffix.lower() == ".prototxt"}
    lone = [file for file in files if file.suffix.lower() == ".caffemodel" and file not in paired]
    yield from filter(is_wanted, lone)
    if not (models or lone):
        remedy = f"Name a folder with {' or '.join(_taken(sdk))} files" if _taken(sdk) else "Name a script"
        if any(file.suffix.lower() in _CHECKPOINTS for file in files):
            remedy = f"It holds only weights: export the model for {sdk.name} first"
        elif any(map(Script().claims, files)):
            remedy += ". A script runs only if it is named itself"
        yield BadInput(f"{folder} holds no model", f"{remedy}.")


def subject_of(file: Path, sdk: Sdk) -> tuple[Path, Subject]:
    """With the folder that its names start from."""
    _require_taken(file, sdk)
    folder, model, suffix = file.parent.resolve(), file.name, file.suffix.lower()
    if missing := _missing_companions(file):
        target = file.resolve()  # a link to the model alone leaves its weights beside the target
        if target.suffix != file.suffix or _missing_companions(target):
            raise BadInput(f"{file}: its weights, '{missing[0]}', are missing", "Put them beside the model.")
        model = os.path.relpath(target, folder)
    weights = _caffe_weights(file) if suffix == ".prototxt" else None
    if suffix == ".prototxt" and not weights:
        raise BadInput(f"{file} has no weights", f"Put {file.stem}.caffemodel beside it.")
    if suffix == ".xml" and not (weights := _beside(folder / model, ".bin")):
        raise BadInput(f"{file} has no weights", f"Put {file.stem}.bin beside it.")
    inputs, expected = _arrays(file)
    if not inputs and not format_for(file).makes_inputs:
        raise BadInput(
            f"{file}: inputs cannot be synthesised for this kind of model",
            f"Save them beside it with numpy.savez('{file.stem}.npz', name=array).",
        )
    return folder, Subject(
        model=model, weights=weights.name if weights else None, inputs=inputs, expected=expected
    )


def require_content(file: Path) -> None:
    if not file.is_file():
        if file.is_symlink() and not file.exists():
            raise BadInput(f"{file} is a link to nothing", "Download it again, or copy with `cp -rL`.")
        raise BadInput(f"{file} is not a plain file", "Name a model, a folder of models or a script.")
    if _start(file).startswith(b"version https://git-lfs"):
        raise BadInput(f"{file} is a Git LFS pointer, not the file itself", "Run `git lfs pull`.")


def _walk(folder: Path, real: Path, results: Path, seen: set[Path]) -> Iterator[Path | BadInput]:
    """Links are followed, each folder once, and after what is really there."""
    seen.add(real)
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        yield BadInput(f"{folder}: {error.strerror}", "Check its permissions, or name the models.")
        return
    entries = {(each := folder / name): os.path.isdir(each) for name in names}
    yield from (each for each, is_folder in entries.items() if not is_folder)
    for is_link, each in sorted((each.is_symlink(), each) for each in filter(entries.get, entries)):
        target = each.resolve() if is_link else real / each.name
        is_ledger = target == results or (each.name == "results" and any(each.glob("*/cells.jsonl")))
        leads_back = is_link and real.is_relative_to(target)
        if not (target in seen or leads_back or is_ledger or is_tool_folder(each)):
            yield from _walk(each, target, results, seen)


def _taken(sdk: Sdk) -> tuple[str, ...]:
    if not sdk.recipe.probe:
        return ()
    smoke = sdk.recipe.smoke.model if isinstance(sdk.recipe.smoke, Subject) else None
    own = [Path(smoke).suffix.lower()] if isinstance(smoke, str) else []
    return tuple(sdk.suffixes or dict.fromkeys(filter(None, [*own, *_USUAL])))


def _require_taken(file: Path, sdk: Sdk) -> None:
    suffix = file.suffix.lower()
    if not sdk.recipe.probe:
        raise BadInput(f"{file}: {sdk.name} has no probe to run a model", "Name a script that runs it.")
    if suffix == ".caffemodel":
        raise BadInput(f"{file} holds only weights", f"Put {file.stem}.prototxt beside it, and name that.")
    if sdk.suffixes and suffix not in sdk.suffixes:
        kind = _KINDS.get(suffix)
        what = f"{kind}, which {sdk.name} cannot load" if kind else f"no model that {sdk.name} loads"
        raise BadInput(
            f"{file} is {what}",
            f"It takes {' or '.join(_taken(sdk))} files. Convert this one, name a .py script that runs it, "
            "or name the other models one by one.",
        )


def _is_model(file: Path) -> bool:
    """Other files have these suffixes too. One that cannot be read is taken, so that it is reported."""
    match file.suffix.lower():
        case ".xml":
            return bool(_beside(file, ".bin")) or (os.access(file, os.R_OK) and b"<net " in _start(file))
        case ".pb":
            return not _NO_GRAPH.fullmatch(file.name)
        case ".prototxt":  # a solver's, or one for training, may lie beside the pair
            has_weights = any(each.suffix.lower() == ".caffemodel" for each in file.parent.iterdir())
            return bool(_caffe_weights(file)) or not has_weights
    return True


def _may_hold(file: Path, member: str | None) -> bool:
    """So may one that cannot be read, a Git LFS pointer or a cut-off archive. They are reported."""
    if not (member and file.is_file() and os.access(file, os.R_OK)):
        return True
    try:
        with zipfile.ZipFile(file) as archive:
            return any(member in (name, name.partition("/")[2]) for name in archive.namelist())
    except zipfile.BadZipFile:
        return _start(file).startswith((b"PK", b"version https://git-lfs"))


def _caffe_weights(prototxt: Path) -> Path | None:
    """Those of the same name, or the folder's only ones if this is its only network for inference."""
    if same_name := _beside(prototxt, ".caffemodel"):
        return same_name
    beside = list(prototxt.parent.iterdir())
    weights = [each for each in beside if each.suffix.lower() == ".caffemodel"]
    networks = [each for each in beside if each.suffix.lower() == ".prototxt"]
    is_deployed = len(networks) == 1 or "deploy" in prototxt.stem.lower()
    return weights[0] if len(weights) == 1 and is_deployed else None


def _missing_companions(model: Path) -> list[str]:
    named = companions(model) if format_for(model) in FORMATS else set()  # any other format's are a guess
    return sorted(name for name in named if not (model.parent / name).is_file())


def _arrays(model: Path) -> tuple[str | None, str | None]:
    """Its `inputs` and `expected`."""
    folder = model.parent
    for file in (_beside(model, ".npz"), _beside(model, ".npy"), _beside(folder / "inputs.npz", ".npz")):
        if file:
            require_content(file)
            return file.name, None
    if not (format_for(model).reads_example_folders and example_files(folder, "inputs")):
        return None, None
    # Beside several variants, the outputs are those of the plain one, and no other would match them.
    variants = [each for each in folder.iterdir() if each.suffix.lower() == model.suffix.lower()]
    is_theirs = len(variants) == 1 or model.stem == "model"
    return ".", "." if is_theirs and has_outputs(folder) else None


def _beside(file: Path, suffix: str) -> Path | None:
    """The file of the same stem with this suffix, in either case."""
    choices = (file.with_suffix(suffix), file.with_suffix(suffix.upper()))
    return next((each for each in choices if os.path.lexists(each)), None)


def _start(file: Path) -> bytes:
    return first_bytes(file, 1024) if file.is_file() else b""
