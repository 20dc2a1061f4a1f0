"""Notes which statements of an instrumented script ran, and what its expressions were worth.

formats/script/tracing.py writes the calls and reads the result. Both files are arrays in REPROGRID_OUTPUTS,
and are whole at every moment, since the script may crash or be killed. No SDK is imported for this.
"""

import ctypes
import hashlib
import json
import mmap
import os
import struct
import sys
import threading
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Set, Tuple

# For each node. Row 0 is the trace's own: its CLOCK is the clock, and its TURN the value being read.
RUNS, CLOCK, TURN, SECONDS, RECORDED = range(5)
COLUMNS = 5
_HEADER = 128
_MOST_ITEMS = 300
_LARGEST = 16 << 20
_LONGEST_SHOWN = 20000
# Past either, only the first value of each expression is recorded.
_AMPLE_SECONDS, _AMPLE_BYTES = 2.0, 64 << 20
_MOST_BYTES = 256 << 20
_OPAQUE = {"is": "opaque"}
_own_time = getattr(time, "thread_time", time.monotonic)


def _is_compiling() -> bool:
    return False  # until torch is there to ask: under torch.compile, a note would break the graph


class _Trace:
    def __init__(self, nodes: int, shows: bool) -> None:
        self.shows = shows
        folder, size = os.environ["REPROGRID_OUTPUTS"], nodes * COLUMNS
        with open(os.path.join(folder, "reprogrid-counts.npy"), "w+b") as file:
            file.write(_header("<f8", size) + bytes(8 * size))
            file.flush()
            self.counts = memoryview(mmap.mmap(file.fileno(), 0))[_HEADER:].cast("d")  # type: Any
        self.values = os.open(os.path.join(folder, "reprogrid-values.npy"), os.O_WRONLY | os.O_CREAT, 0o600)
        self.written, self.spent, self.pid, self.lock = 0, 0.0, os.getpid(), threading.Lock()
        self.last = {}  # type: Dict[int, str]
        self.blobs = set()  # type: Set[str]
        self.timed, self.since, self.asks_torch = 0, time.monotonic(), False
        self.append(b"")

    def append(self, data: bytes) -> None:
        os.pwrite(self.values, data, _HEADER + self.written)
        self.written += len(data)
        os.pwrite(self.values, _header("|u1", self.written), 0)

    def count(self, node: int) -> None:
        counts = self.counts
        counts[CLOCK] += 1
        counts[node * COLUMNS + RUNS] += 1
        counts[node * COLUMNS + CLOCK] = counts[CLOCK]

    def record(self, node: int, value: "Any") -> None:
        started = _own_time()
        blobs = {}  # type: Dict[str, bytes]
        self.counts[TURN] = node  # an SDK that works in the background fails only now
        try:
            text = json.dumps(_described(value, blobs, [_MOST_ITEMS]))
            if self.shows and json.dumps(_OPAQUE) in text:
                text = json.dumps(_shown(value))
        except Exception:
            text = json.dumps(_OPAQUE)
        self.counts[TURN] = 0
        with self.lock:
            if self.last.get(node) != text:
                self.last[node] = text
                new = sorted(set(blobs) - self.blobs)
                self.blobs.update(new)
                when = [int(self.counts[node * COLUMNS + each]) for each in (RUNS, CLOCK)]
                sizes = json.dumps([[key, len(blobs[key])] for key in new])
                line = "[{}, {}, {}, {}]\n".format(node, when, text, sizes)
                self.append(b"".join([line.encode()] + [blobs[key] for key in new]))
            self.counts[node * COLUMNS + RECORDED] += 1
        self.spent += _own_time() - started


_trace = None  # type: Any


def start(nodes: int, shows: bool = False) -> None:
    """With `shows`, what is no plain data is noted as it would be printed."""
    global _trace
    _trace = _trace or _Trace(nodes, shows)  # a child that multiprocessing spawns has its own


def at(node: int) -> None:
    """A statement begins."""
    if not _is_compiling():
        _trace.count(node)
        _trace.counts[node * COLUMNS + TURN] = 0


def top(node: int) -> None:
    """A statement outside any function begins, and is charged with the time until the next."""
    global _is_compiling
    now = time.monotonic()
    _trace.counts[_trace.timed * COLUMNS + SECONDS] += now - _trace.since
    _trace.timed, _trace.since = node, now
    at(node)
    if not _trace.asks_torch and "torch._utils" in sys.modules:
        _trace.asks_torch = True
        for name in ("torch._utils", "torch.compiler"):
            _is_compiling = getattr(sys.modules.get(name), "is_compiling", _is_compiling)


def turn(node: int) -> None:
    """A loop's body begins."""
    if not _is_compiling():
        _trace.counts[node * COLUMNS + TURN] += 1


def see(node: int, value: "Any") -> "Any":
    if _is_compiling():
        return value
    _trace.count(node)
    is_ample = _trace.spent > _AMPLE_SECONDS or _trace.written > _AMPLE_BYTES
    is_wanted = not is_ample or (node not in _trace.last and _trace.written < _MOST_BYTES)
    if is_wanted and os.getpid() == _trace.pid:
        _trace.record(node, value)
    return value


def _header(dtype: str, length: int) -> bytes:
    text = "{{'descr': '{}', 'fortran_order': False, 'shape': ({},), }}".format(dtype, length)
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", _HEADER - 10) + text.ljust(_HEADER - 11).encode() + b"\n"


def _described(value: "Any", blobs: "Dict[str, bytes]", room: "List[int]") -> "Any":
    kind = type(value)
    room[0] -= 1
    if room[0] < 0:
        return _OPAQUE
    if value is None or kind in (bool, int, float) or (kind is str and len(value) < 200):
        return value
    if kind is complex:
        return {"is": "complex", "items": [value.real, value.imag]}
    name = kind.__module__.partition(".")[0] + "." + kind.__name__
    if kind in (list, tuple) or name == "torch.Size":
        items = [_described(each, blobs, room) for each in value[:_MOST_ITEMS]]
        return {"is": "list" if kind is list else "tuple", "items": items}
    if kind is dict and len(value) < _MOST_ITEMS:
        return {"is": "dict", "items": [_described(each, blobs, room) for each in value.items()]}
    if name == "torch.device":
        return str(value)
    if name == "torch.dtype":
        return {"is": "dtype", "name": str(value).partition(".")[2]}
    found = _from_torch(value) if name in ("torch.Tensor", "torch.Parameter") else _from_array(value, name)
    if not found:
        return _OPAQUE
    facts, data = found
    key = hashlib.sha256(data).hexdigest()[:24]
    blobs[key] = data
    return dict(facts, **{"is": "tensor", "data": key})


def _shown(value: "Any") -> "Any":
    if isinstance(value, str):
        return value if len(value) < _LONGEST_SHOWN else _OPAQUE
    is_table = type(value).__module__.startswith("pandas") and hasattr(value, "to_csv")
    if is_table and value.size > _LONGEST_SHOWN:
        return _OPAQUE
    text = "" if callable(value) and not isinstance(value, type) else repr(value)
    view, text = ("{}.to_csv()", value.to_csv()) if is_table and ".." in text else ("repr({})", text)
    is_usable = 0 < len(text) < _LONGEST_SHOWN and " at 0x" not in text
    return {"is": "shown", "view": view, "text": text} if is_usable else _OPAQUE


def _from_torch(tensor: "Any") -> "Optional[Tuple[Dict[str, Any], bytes]]":
    if (
        tensor.numel() * tensor.element_size() > _LARGEST
        or tensor.is_quantized
        or tensor.device.type == "meta"
    ):
        return None
    dtype, copy = str(tensor.dtype).partition(".")[2], tensor.detach().cpu()
    copy = copy.resolve_conj().resolve_neg() if hasattr(copy, "resolve_neg") else copy
    copy = (copy.float() if _is_narrow(dtype) else copy).contiguous()
    if not copy.data_ptr():
        return None
    facts = {
        "library": "torch",
        "dtype": dtype,
        "stored": str(copy.dtype).partition(".")[2],
        "shape": list(tensor.shape),
        "device": tensor.device.type,
        "grad": tensor.requires_grad,
    }
    return facts, ctypes.string_at(copy.data_ptr(), copy.numel() * copy.element_size())


def _from_array(value: "Any", name: str) -> "Optional[Tuple[Dict[str, Any], bytes]]":
    numpy = sys.modules.get("numpy")
    libraries = {"numpy.ndarray": "numpy", "jaxlib.ArrayImpl": "jax", "tensorflow.EagerTensor": "tensorflow"}
    library = "scalar" if numpy and isinstance(value, numpy.generic) else libraries.get(name)
    if not (numpy and library):
        return None
    array = numpy.asarray(value)
    dtype = array.dtype.name
    if _is_narrow(dtype):
        array = array.astype("float32")
    if array.dtype.kind not in "biufc" or not array.dtype.isnative or not 0 < array.nbytes <= _LARGEST:
        return None
    facts = {"library": library, "dtype": dtype, "stored": array.dtype.name, "shape": list(array.shape)}
    return facts, array.tobytes()


def _is_narrow(dtype: str) -> bool:
    """Plain numpy lacks these types, and float32 holds each of their values."""
    return "float8" in dtype or dtype == "bfloat16"
