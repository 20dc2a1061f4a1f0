"""Files and variables as parts: a table's columns, a JSON file's keys, an archive's arrays, a picture."""

import csv
import gzip
import hashlib
import io
import json
import math
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import lru_cache
from html.parser import HTMLParser
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput
from reprogrid.support.text import one_line
from reprogrid.verdict.answers import IS_NUMBER, MOST_NAMES, Answer, Collected, Form
from reprogrid.verdict.arrays import Array
from reprogrid.verdict.compare import CHUNK, chunks, is_numeric, type_of
from reprogrid.verdict.data_files import PastLimit, PickledTable, read_pickle, read_safetensors, read_table
from reprogrid.verdict.printed import text_answers
from reprogrid.verdict.volatile import Surroundings, masked, nature_of

Answers = dict[str, Answer]  # by their names within the file, or "" for all of it

MOST_TEXT = 64 << 20  # bytes
_MOST_UNPACKED = 1 << 30  # bytes of an .npz file's arrays. An .npy file is mapped, and has no limit
_MOST_PIXELS = 16 << 20
_IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_DATA: dict[str, Callable[[Path], object]] = {".safetensors": read_safetensors}
_DATA |= dict.fromkeys((".parquet", ".pq", ".feather", ".arrow"), read_table)
_DATA |= dict.fromkeys((".pkl", ".pickle", ".joblib", ".pt", ".pth", ".ckpt"), read_pickle)
# Drawings and saved models. Their bytes change with the release of the library that wrote them.
_RENDERED = {".svg", ".pdf", ".eps", ".ps", ".ipynb", ".js", ".css", ".mp4", ".avi", ".prof"}
_RENDERED |= {".onnx", ".ort", ".tflite", ".pb", ".keras", ".pt2", ".ubj", ".cbm", ".so", ".o", ".a", ".whl"}
_PAGES = (".html", ".htm")
_UNREADABLE = (
    BadInput,
    ValueError,
    OSError,
    EOFError,
    SyntaxError,
    np.exceptions.DTypePromotionError,
    RecursionError,
    zipfile.BadZipFile,
    zlib.error,
)


def is_test_report(name: str, file: Path) -> bool:
    if not name.endswith(".xml"):
        return False
    with file.open("rb") as opened:
        return bool(re.search(rb"<(testsuites?|coverage)\b", opened.read(500)))


def file_answers(name: str, file: Path, around: Surroundings) -> Answers:
    suffix, status = Path(name.lower().removesuffix(".gz")).suffix, file.stat()
    is_object = _DATA.get(suffix) is read_pickle
    form: Form = "rendered" if suffix in _RENDERED or suffix in _PAGES or is_object else "opaque"
    found: Answers = {}
    try:
        if suffix in (".npy", ".npz"):
            return _arrays(file)
        if suffix in _IMAGES:
            return {"": _image(file)}
        if suffix in _DATA:
            if status.st_size > _MOST_UNPACKED:
                raise PastLimit
            if not isinstance(data := _DATA[suffix](file), PickledTable):
                return _data([data], around)
            found["floats"] = _array("", data.floats, by_kind=True)
        elif suffix not in _RENDERED:
            return _text_file(name, file, suffix, around, (status.st_size, status.st_mtime_ns))
    except PastLimit:
        form = form if is_object else "large"
    except _UNREADABLE:
        pass
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    return found | {"": Answer([digest], shown=f"{status.st_size:,} bytes", form=form)}


def value_answers(name: str, value: object, around: Surroundings) -> Answers:
    """By their whole names, such as `scores.top1`."""
    if not isinstance(value, Path):
        return _data([value], around, name)
    if value.suffix == ".npy":
        try:
            return {name: _array(name, np.load(value, mmap_mode="r"), by_kind=True)}
        except (ValueError, OSError):
            pass
    found = file_answers(value.name, value, around)
    return {f"{name}.{key}" if key else name: answer for key, answer in found.items()}


@lru_cache(maxsize=16)  # each further run has the earlier ones compared again
def _text_file(name: str, file: Path, suffix: str, around: Surroundings, _status: object) -> Answers:
    return _text(_decoded(name, file), suffix, around)


def _decoded(name: str, file: Path) -> str:
    with gzip.open(file) if name.endswith(".gz") else file.open("rb") as opened:
        start = opened.read(4096)
        if b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise ValueError("not text")
        data = start + opened.read(MOST_TEXT)
    if len(data) > MOST_TEXT:
        raise PastLimit
    text = decode(data, name)
    if re.search("[\x01-\x06\x0e-\x1a]", text[:4096]):
        raise ValueError("not text")
    return text


class _Page(HTMLParser):
    """The text that a page shows, a line for each row or paragraph."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces, self._is_style = list[str](), False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("script", "svg"):
            raise ValueError("a library draws it")
        self._is_style = tag == "style"
        self.pieces.append(" | " if tag in ("td", "th") else "" if tag in ("a", "b", "i", "span") else "\n")

    def handle_data(self, data: str) -> None:
        self.pieces.append("" if self._is_style else " ".join(data.split()) + " ")

    def handle_endtag(self, tag: str) -> None:
        self._is_style = False


def _text(text: str, suffix: str, around: Surroundings) -> Answers:
    if suffix in _PAGES:
        (page := _Page()).feed(text)
        page.close()
        text = "".join(page.pieces)
    readers: dict[str, Callable[[], Answers]] = {
        ".json": lambda: _data([json.loads(text)], around),
        ".jsonl": lambda: _data(map(json.loads, filter(str.strip, text.split("\n"))), around),
        ".csv": lambda: _table(text, around),
        ".tsv": lambda: _table(text, around),
    }
    try:
        found = readers[suffix]() if suffix in readers else {}
    except (ValueError, csv.Error):
        found = {}
    return found or text_answers(text, around) or {"": Answer(shown="empty")}


def _data(documents: Iterable[object], around: Surroundings, root: str = "") -> Answers:
    """The items of a list share its name, so a list of records has a part for each field."""
    found: dict[str, Collected] = {}
    arrays: dict[str, list[Array]] = defaultdict(list)

    def part(path: str, key: str, value: object) -> Collected:
        if path in found:
            return found[path]
        natures = {nature_of(each, is_whole=True) for each in path.split(".")}
        own = nature_of(key, is_whole=not isinstance(value, float))
        own = "measured" if "measured" in natures else "time" if "time" in natures else own
        if len(found) >= MOST_NAMES and own != "measured":
            rest = found.setdefault(f"{root}.other keys".lstrip("."), Collected("answer"))
            rest.words.append(path)
            return rest
        found[path] = Collected(own)
        return found[path]

    def walk(value: object, path: str, key: str) -> None:
        if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
            walk(value.tolist(), path, key)
        elif isinstance(value, np.ndarray):
            arrays[path if path in arrays or len(arrays) < MOST_NAMES else "other arrays"].append(value)
        elif isinstance(value, dict) and value:
            for name in sorted(value, key=str):
                steady = masked(str(name), around)
                walk(value[name], f"{path}.{steady}" if path else steady, steady)
        elif isinstance(value, set | frozenset):
            walk(sorted(value, key=repr), path, key)
        elif isinstance(value, list | tuple):
            part(path, key, value).words.append(f"a list of {len(value)}")
            for each in value:
                walk(each, path, key)
        elif isinstance(value, str | date):
            _cell(part(path, key, value), str(value), key, around, quoted=True)
        else:
            _cell(part(path, key, value), repr(value), "", around)

    for document in documents:
        walk(document, root, root)
    answers = {name: each.answer() for name, each in found.items()}
    for name, each in arrays.items():
        whole = each[0] if len(each) == 1 else np.concatenate([its.ravel() for its in each])
        answers[f"{name}[]" if name in found else name] = _array(name, whole)
    return answers


def _table(text: str, around: Surroundings) -> Answers:
    first = text.partition("\n")[0]
    rows: Iterator[list[str]] = filter(
        None, csv.reader(io.StringIO(text), delimiter=max(",\t;", key=first.count))
    )
    header = next(rows, [])
    if any(map(IS_NUMBER.fullmatch, header)):  # it may be the first row of data
        rows, header = chain([header], rows), []
    found: dict[str, Collected] = {}
    names = [name or f"column {n + 1}" for n, name in enumerate(header)]
    for row in rows:
        # A table of names and values may have a row for the time that it took.
        own = nature_of(row[0][:60], is_whole=True) if len(row) == 2 else "answer"
        for number, (column, cell) in enumerate(zip_longest(names, row)):
            name = row[0] if own in ("measured", "time") else column or f"column {number + 1}"
            name = name if name in found or len(found) < MOST_NAMES else "other columns"
            if name not in found:
                found[name] = Collected(nature_of(name, is_whole=True))
            _cell(found[name], (cell or "").strip(), name, around)
    empty = {name: Answer(shown="no rows") for name in names if name not in found}
    order = {"order of columns": Answer(names, form="order")} if len(names) > 1 else {}
    return {name: each.answer() for name, each in found.items()} | empty | order


def _cell(collected: Collected, text: str, name: str, around: Surroundings, *, quoted: bool = False) -> None:
    collected.show(text)
    if not quoted and IS_NUMBER.fullmatch(text) and not 1e9 < float(text) < math.inf:
        collected.words.append("#")
        collected.number(text)
    else:  # a large number may be the time of day
        collected.text(masked(text, around, name))
        collected.words.append('"' if quoted else ",")


def _arrays(file: Path) -> Answers:
    loaded = np.load(file, mmap_mode="r")
    if isinstance(loaded, np.ndarray):
        return {"": _array("", loaded)}
    with loaded:
        if sum(each.file_size for each in loaded.zip.infolist()) > _MOST_UNPACKED:
            raise PastLimit
        found = {}
        for name, member in zip(loaded.files, loaded.zip.infolist(), strict=True):
            try:
                found[name] = _array(name, np.asarray(loaded[name]))
            except ValueError:  # it holds Python objects, and loading those would run code
                found[name] = Answer([str(member.CRC)], shown="Python objects", form="opaque")
        return found


def _array(name: str, array: Array, *, by_kind: bool = False) -> Answer:
    """A variable's width is its library's business. A file's is also that of whoever reads it."""
    start = ", ".join(map(str, array.flat[:4])) + ", ..." * (array.size > 4)
    shown = one_line(f"{type_of(array)}{list(array.shape)}: {start}" if array.ndim else start, 80)
    kind = {"f": "floats", "i": "integers", "u": "integers"}.get(array.dtype.kind) if by_kind else None
    words = [kind or type_of(array), f"shape {array.shape}"]
    if is_numeric(array):
        return Answer(words, array.reshape(-1), shown=shown, nature=nature_of(name, is_whole=True))
    if array.dtype.kind in "mM":  # the same moments, whatever the unit
        return Answer(
            [words[1]], array.astype(f"{array.dtype.kind}8[us]").astype(np.int64).ravel(), shown=shown
        )
    collected = Collected("answer")
    collected.words += words
    for (piece,) in chunks(array):
        if array.size > CHUNK:  # as words, they would take a hundred times their size
            collected.words.append(hashlib.sha256(repr(piece.tolist()).encode()).hexdigest())
            continue
        for item in piece.tolist():
            collected.text(f"{item!r},")
    collected.show(shown)
    return collected.answer()


def _image(file: Path) -> Answer:
    from PIL import Image, ImageSequence

    try:
        with Image.open(file) as image:
            if image.width * image.height * getattr(image, "n_frames", 1) > _MOST_PIXELS:
                raise PastLimit
            if image.mode[0] in "IF":  # measurements, such as depths
                return _array("", np.asarray(image), by_kind=True)
            frames = [np.asarray(each.convert("RGBA")) for each in ImageSequence.Iterator(image)]
            shown = f"{image.width} x {image.height} pixels"
    except Image.DecompressionBombError:
        raise PastLimit from None
    pixels = np.concatenate(frames)
    # As it looks on grey. A channel of constant opacity would pass for the range of its colours.
    alpha = pixels[..., 3:].astype(np.uint16)
    seen = (pixels[..., :3] * alpha + 128 * (255 - alpha)) // 255
    return Answer(numbers=seen.astype(np.uint8), shown=shown, form="image")
