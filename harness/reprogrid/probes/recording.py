"""Records the models that a command runs, with a sample of their inputs. execution/inferences.py reads them.

    files/DIGEST/              a model's files, copied as it was loaded
    models/KEY/model.json      its SDK, name and settings
    models/KEY/N-WHY-DIGEST/   the inputs of one inference that succeeded
    notes/DIGEST/note.json     what could not be recorded, and why

Any number of processes write to one folder, so each of these appears whole, by a rename. A fault of the
recorder becomes a note, and never reaches the command.
"""

import functools
import importlib
import itertools
import os
import sys
from contextlib import suppress
from io import open  # the command's tests may replace the built-in one
from time import perf_counter, process_time

from .hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Generator, Iterable, Mapping, Optional, Set, Tuple

    Watching = Generator[None, Any, None]

# The module in recorders/ for each that a program may import.
RECORDERS = {
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
    "openvino.runtime": "openvino",
    "cv2": "opencv",
    "ai_edge_litert.interpreter": "litert",
    "ai_edge_litert.compiled_model": "litert",
    "tflite_runtime.interpreter": "litert",
    "tensorflow.lite.python.interpreter": "litert",
    "torch": "torch",
}
MOST_MODELS = 200
MOST_BYTES = 8 << 30  # of the whole recording, which also takes no more than half of the free space
# Each reason to keep an inference has its own share, so that a long loop cannot crowd out a late new shape.
MOST_SAMPLES = {"shape": 16, "test": 16, "call": 16}
SHARE_BYTES = 32 << 20  # a share is full once it has passed this
LARGEST_SAMPLE = 256 << 20
_BLOCK = 1 << 20
_LARGE = 16 << 20  # a smaller file may be written again within one tick of its clock, so it is always read

_place = {}  # type: Dict[str, str]  # the recording's folder, and the project's root
_digests = {}  # type: Dict[Tuple[int, ...], str]  # of large files
_models = {}  # type: Dict[str, RecordedModel]
_tags = {}  # type: Dict[int, Tuple[Any, Any]]
_serial = itertools.count()


class Unrecordable(Exception):
    """Its text ends up in the list of what was not compared."""


def install(folder: str, root: "Optional[str]" = None) -> None:
    """Must come after any hook on imports that finds modules by itself."""
    if _place:
        return
    with suppress(OSError):  # the current folder is gone
        _place.update(folder=os.path.abspath(folder), root=os.path.realpath(root or os.getcwd()))
    for module in RECORDERS if _place else ():
        after_import(module, functools.partial(_attach, module))


def _attach(module: str, api: "Any") -> None:
    try:
        importlib.import_module(".recorders." + RECORDERS[module], __package__).attach(api)
    except Exception as error:
        note(module, error)


def watch(owner: "Any", name: str, watcher: "Callable[..., Watching]") -> None:
    """Run a generator around each call: up to its `yield` before, and the rest only after a success."""
    is_classmethod = isinstance(getattr(owner, "__dict__", {}).get(name), classmethod)
    original = vars(owner)[name].__func__ if is_classmethod else getattr(owner, name, None)
    if original is None or getattr(original, "watcher", None) is watcher:
        return
    sdk = watcher.__module__.rpartition(".")[2]

    @functools.wraps(original)
    def watched(*arguments: "Any", **keywords: "Any") -> "Any":
        __tracebackhide__ = True  # for pytest
        steps, fault = None, None
        try:
            steps = watcher(*arguments, **keywords)
            next(steps, None)
        except Exception as error:
            fault = _reason(error)  # not the error, whose frames would keep the arguments alive
        result = original(*arguments, **keywords)
        try:
            if steps and not fault:
                steps.send(result)
        except StopIteration:
            pass
        except Exception as error:
            fault = _reason(error)
        if fault:
            note(sdk, fault)
        return result

    vars(watched)["watcher"] = watcher
    home = sys.modules.get(getattr(original, "__module__", None) or "")
    if home and vars(home).get(name) is original:  # where pickle looks for it
        setattr(home, name, watched)
    setattr(owner, name, classmethod(watched) if is_classmethod else watched)


def tag(thing: "Any", value: "Any") -> None:
    """Remember something of an object for as long as it lives, without changing it."""
    import weakref

    key, tags = id(thing), _tags
    tags[key] = weakref.ref(thing, lambda _: tags.pop(key, None)), value


def tagged(thing: "Any") -> "Any":
    return _tags.get(id(thing), (None, None))[1]


def note(name: str, why: "Any") -> None:
    with suppress(Exception):
        said = {"name": name, "reason": why if isinstance(why, str) else _reason(why)}
        notes = _path("notes")
        if len(_listed(notes)) < MOST_MODELS:
            _publish(os.path.join(notes, _digest(said)), lambda place: _write_json(place, "note.json", said))


class ModelFiles:
    """A copy of a model, made now: a test may delete it, or write another in its place, before it is run."""

    def __init__(self, sources: "Mapping[str, Any]", model: str, weights: "Optional[str]" = None) -> None:
        """`sources` has a path or bytes for each name that the copy is to have."""
        self.model, self.weights, self.name = model, weights, _name_of(sources[model])
        self.digest = None  # type: Optional[str]

        def copy(place: str) -> None:
            _spend(sum(map(_size, sources.values())))
            for name, source in sources.items():
                os.makedirs(os.path.dirname(os.path.join(place, name)), exist_ok=True)
                with open(os.path.join(place, name), "wb") as file:
                    file.writelines(_blocks(source))

        try:
            digest = _digest({name: _content(source) for name, source in sources.items()})
            target = _path("files", digest)
            if not os.path.isdir(target) and len(_listed(_path("files"))) >= MOST_MODELS:
                note("further models", "only the first {} models are recorded".format(MOST_MODELS))
                return
            _publish(target, copy)
            self.digest = digest
        except (Unrecordable, OSError) as error:
            note(self.name or model, error)

    def run_by(self, sdk: str, **settings: "Any") -> "Optional[RecordedModel]":
        """`settings` are a scenario's: options, threads, device and env."""
        if not self.digest:
            return None
        about = dict(settings, sdk=sdk, files=self.digest, model=self.model, weights=self.weights)
        key = _digest(about)
        if key not in _models:
            about.update(name=self.name, test=_test(), order=len(_listed(_path("models"))))
            _publish(_path("models", key), lambda place: _write_json(place, "model.json", about))
            _models[key] = RecordedModel(_path("models", key), self.name or self.model)
        return _models[key]


class RecordedModel:
    """Keeps an inference that has a new shape or is a test's first, and ever fewer of the others."""

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = folder, name
        self._calls, self._test = 0, ""
        self._shapes = set()  # type: Set[str]
        self._full = set()  # type: Set[str]

    def inference(self, shapes: "Iterable[Any]", inputs: "Callable[[], Mapping[str, Any]]") -> "Watching":
        """`inputs` are copied before the call, which may overwrite them."""
        shape, test, number = str(list(shapes)), _test(), self._calls + 1
        reasons = (
            ("shape", shape not in self._shapes),
            ("test", test != self._test),
            ("call", number < 4 or not number & (number - 1)),
        )
        why = next((name for name, holds in reasons if holds and name not in self._full), None)
        arrays, fault = None, None
        try:
            arrays = _copied(inputs()) if why else None
        except Exception as error:
            fault = _reason(error)
        started = perf_counter(), process_time()
        yield
        # Waiting for a core adds to the first, and further threads add to the second.
        seconds = min(perf_counter() - started[0], process_time() - started[1])
        self._calls, self._test = number, test
        if why == "shape":
            self._shapes.add(shape)
        try:
            if why and arrays is not None:
                self._keep(why, arrays, {"test": test, "seconds": seconds})
        except (Unrecordable, OSError) as error:
            fault = _reason(error)
        if why and fault:
            self._full.add(why)
            note(self.name, fault)

    def _keep(self, why: str, arrays: "Mapping[str, Any]", about: "Dict[str, Any]") -> None:
        import numpy

        kept = [name for name in _listed(self.folder) if name[0].isdigit()]
        share = [os.path.join(self.folder, name) for name in kept if name.split("-")[1] == why]
        taken = sum(os.path.getsize(os.path.join(each, name)) for each in share for name in os.listdir(each))
        if len(share) >= MOST_SAMPLES[why] or taken > SHARE_BYTES:
            self._full.add(why)
            return
        names = sorted(arrays)
        shapes = [arrays[name].shape for name in names]
        contents = [(arrays[name].dtype.str, _content(arrays[name].tobytes())) for name in names]
        digest = _digest([names, shapes, contents])

        def write(place: str) -> None:
            _spend(sum(array.nbytes for array in arrays.values()))
            for number, name in enumerate(names):
                with open(os.path.join(place, "{}.npy".format(number)), "wb") as file:
                    numpy.save(file, arrays[name], allow_pickle=False)
            _write_json(place, "inputs.json", dict(about, names=names, shapes=shapes))

        if not any(name.endswith(digest) for name in kept):
            _publish(os.path.join(self.folder, "{:03}-{}-{}".format(len(kept), why, digest)), write)


def onnx_files(source: "Any") -> ModelFiles:
    """With its external data, whose places protobuf writes as a key and a value of under 16,384 bytes."""
    import mmap
    import re

    sources = {"model.onnx": source}
    if not isinstance(source, bytes):
        with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for found in list(re.finditer(b"\x0a\x08location\x12([\x80-\xff]?[\x01-\x7f])", data)):
                size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found.group(1)))
                name = os.fsdecode(data[found.end() : found.end() + size]).replace("\0", "")
                path = os.path.join(os.path.dirname(source), name)
                if not os.path.isabs(name) and ".." not in name.split("/") and os.path.isfile(path):
                    sources[name] = path
    return ModelFiles(sources, "model.onnx")


def source_of(given: "Any") -> "Any":
    """A path as text, or the bytes of a buffer."""
    if hasattr(given, "getvalue"):
        return given.getvalue()
    if isinstance(given, str):
        return given
    return os.fsdecode(given) if hasattr(given, "__fspath__") else bytes(given)


def start_of(source: "Any") -> bytes:
    """The first bytes, by which formats are told apart."""
    if isinstance(source, bytes):
        return source[:64]
    with open(source, "rb") as file:
        return file.read(64)


def _copied(inputs: "Mapping[str, Any]") -> "Dict[str, Any]":
    import numpy

    arrays = {name: numpy.asarray(value) for name, value in inputs.items()}
    if sum(array.nbytes for array in arrays.values()) > LARGEST_SAMPLE:
        raise Unrecordable("inputs of over {} MiB are not recorded".format(LARGEST_SAMPLE >> 20))
    for name, array in arrays.items():
        is_text = array.dtype.kind == "O" and all(isinstance(each, str) for each in array.flat)
        if not is_text and array.dtype.kind not in "biufcSU":
            raise Unrecordable("the input '{}' is not an array of plain numbers or strings".format(name))
        arrays[name] = array.astype(str if is_text else array.dtype.newbyteorder("="), order="C")
    return arrays


def _name_of(source: "Any") -> str:
    """From the project's root. Elsewhere the folder is a temporary one, or this machine's own affair."""
    if isinstance(source, bytes):
        return ""
    root, path = _place["root"] + os.sep, os.path.abspath(source)
    inside = [each for each in (path, os.path.realpath(path)) if each.startswith(root)]
    name = inside[0][len(root) :] if inside else os.path.basename(path)
    return os.fsencode(name).decode(errors="replace")


def _test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]


def _reason(error: BaseException) -> str:
    if isinstance(error, Unrecordable):
        return str(error)
    said = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
    return "it could not be recorded ({}: {})".format(type(error).__name__, said[:200])


def _spend(size: int) -> None:
    space = os.statvfs(_place["folder"])
    with open(_path("spent"), "a+b") as file:
        file.seek(0)
        spent = sum(map(int, file.read().split()))
        if spent + size > min(MOST_BYTES, (space.f_bavail * space.f_frsize + spent) // 2):
            limit = "a recording takes at most {} GiB, and half of the free space".format(MOST_BYTES >> 30)
            raise Unrecordable(limit)
        file.write(str(size).encode() + b"\n")


def _publish(target: str, write: "Callable[[str], None]") -> None:
    if os.path.isdir(target):
        return
    place = draft()
    try:
        write(place)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(place, target)
    except OSError:
        if not os.path.isdir(target):  # or another process was first
            raise
    finally:
        discard(place)


def draft() -> str:
    """A new folder. `tempfile` is the command's own: its tests may watch it, or have it seeded."""
    place = _path("drafts", "{}-{}".format(os.getpid(), next(_serial)))
    os.makedirs(place, exist_ok=True)
    return place


def discard(place: str) -> None:
    import shutil

    shutil.rmtree(place, ignore_errors=True)


def _write_json(folder: str, name: str, data: "Any") -> None:
    import json

    with open(os.path.join(folder, name), "wb") as file:
        file.write(json.dumps(data).encode())


def _content(source: "Any") -> str:
    import hashlib

    state = ()  # type: Tuple[int, ...]
    if not isinstance(source, bytes) and _size(source) > _LARGE:
        status = os.stat(source)
        state = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    if state in _digests:
        return _digests[state]
    digest = hashlib.sha256()
    for block in _blocks(source):
        digest.update(block)
    if state:
        _digests[state] = digest.hexdigest()[:24]
    return digest.hexdigest()[:24]


def _digest(data: "Any") -> str:
    import json

    return _content(json.dumps(data, sort_keys=True).encode())


def _blocks(source: "Any") -> "Iterable[bytes]":
    if isinstance(source, bytes):
        yield source
    else:
        with open(source, "rb") as file:
            yield from iter(lambda: file.read(_BLOCK), b"")


def _size(source: "Any") -> int:
    return len(source) if isinstance(source, bytes) else os.path.getsize(source)


def _path(*parts: str) -> str:
    return os.path.join(_place["folder"], *parts)


def _listed(folder: str) -> "Tuple[str, ...]":
    return tuple(os.listdir(folder)) if os.path.isdir(folder) else ()
