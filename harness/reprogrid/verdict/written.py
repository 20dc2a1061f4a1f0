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
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput
from reprogrid.support.text import one_line
from reprogrid.verdict.answers import MOST_NAMES, NUMBER, Answer, Collected
from reprogrid.verdict.arrays import Array
from reprogrid.verdict.compare import is_numeric, type_of
from reprogrid.verdict.printed import text_answers
from reprogrid.verdict.volatile import Surroundings, masked, nature_of

Answers = dict[str, Answer]  # by their names within the file, or "" for all of it

MOST_TEXT = 64 << 20  # bytes
_MOST_UNPACKED = 1 << 30  # bytes of an .npz file's arrays. An .npy file is mapped, and has no limit
_MOST_PIXELS = 16 << 20
_IS_NUMBER = re.compile(NUMBER)
_IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
# Text in which a library has far more say than the program.
_RENDERED = {".svg", ".html", ".htm", ".pdf", ".eps", ".ps", ".ipynb", ".js", ".css", ".pkl", ".pickle"}
_UNREADABLE = (
    BadInput,
    ValueError,
    OSError,
    EOFError,
    SyntaxError,
    RecursionError,
    zipfile.BadZipFile,
    zlib.error,
)


class _PastLimit(Exception):
    pass


def is_test_report(name: str, file: Path) -> bool:
    if not name.endswith(".xml"):
        return False
    with file.open("rb") as opened:
        return bool(re.search(rb"<(testsuites?|coverage)\b", opened.read(500)))


def file_answers(name: str, file: Path, around: Surroundings) -> Answers:
    suffix, status = Path(name.lower().removesuffix(".gz")).suffix, file.stat()
    is_large = False
    try:
        if suffix in (".npy", ".npz"):
            return _arrays(file)
        if suffix in _IMAGES:
            return {"": _image(file)}
        if suffix not in _RENDERED:
            return _text_file(name, file, suffix, around, (status.st_size, status.st_mtime_ns))
    except _PastLimit:
        is_large = True
    except _UNREADABLE:
        pass
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    return {"": Answer([digest], shown=f"{status.st_size:,} bytes", form="large" if is_large else "opaque")}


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
        raise _PastLimit
    text = decode(data, name)
    if re.search("[\x01-\x06\x0e-\x1a]", text[:4096]):
        raise ValueError("not text")
    return text


def _text(text: str, suffix: str, around: Surroundings) -> Answers:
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
        if isinstance(value, dict) and value:
            for name in sorted(value, key=str):
                steady = masked(str(name), around)
                walk(value[name], f"{path}.{steady}" if path else steady, steady)
        elif isinstance(value, list | tuple):
            part(path, key, value).words.append(f"a list of {len(value)}")
            for each in value:
                walk(each, path, key)
        elif isinstance(value, str):
            _cell(part(path, key, value), value, key, around, quoted=True)
        else:
            _cell(part(path, key, value), repr(value), "", around)

    for document in documents:
        walk(document, root, root)
    return {name: each.answer() for name, each in found.items()}


def _table(text: str, around: Surroundings) -> Answers:
    first = text.partition("\n")[0]
    rows: Iterator[list[str]] = filter(
        None, csv.reader(io.StringIO(text), delimiter=max(",\t;", key=first.count))
    )
    header = next(rows, [])
    if any(map(_IS_NUMBER.fullmatch, header)):  # it may be the first row of data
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
    if not quoted and _IS_NUMBER.fullmatch(text) and not 1e9 < float(text) < math.inf:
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
            raise _PastLimit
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
    for item in array.ravel().tolist():
        collected.text(f"{item!r},")
    collected.show(shown)
    return collected.answer()


def _image(file: Path) -> Answer:
    from PIL import Image, ImageSequence

    try:
        with Image.open(file) as image:
            if image.width * image.height * getattr(image, "n_frames", 1) > _MOST_PIXELS:
                raise _PastLimit
            if image.mode[0] in "IF":  # measurements, such as depths
                return _array("", np.asarray(image), by_kind=True)
            frames = [np.asarray(each.convert("RGBA")) for each in ImageSequence.Iterator(image)]
            shown = f"{image.width} x {image.height} pixels"
    except Image.DecompressionBombError:
        raise _PastLimit from None
    pixels = np.concatenate(frames)
    # As it looks on grey. A channel of constant opacity would pass for the range of its colours.
    alpha = pixels[..., 3:].astype(np.uint16)
    seen = (pixels[..., :3] * alpha + 128 * (255 - alpha)) // 255
    return Answer(numbers=seen.astype(np.uint8), shown=shown, form="image")
