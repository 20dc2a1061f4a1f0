"""A C or C++ program in a report, and the line that builds it against any release."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reprogrid.drafting.blocks import Layout
from reprogrid.drafting.commands import PastedLine


class Library(NamedTuple):
    header: str  # a pattern
    sdk: str
    headers: tuple[str, ...] = ()  # folders under the environment's include/
    links: str = ""


# Wheels hold no headers, so a program is built against conda-forge's package.
LIBRARIES = (
    Library(
        r"onnxruntime", "conda:onnxruntime-cpp", ("onnxruntime", "onnxruntime/core/session"), "-lonnxruntime"
    ),
    Library(r"opencv2/", "conda:libopencv", ("opencv4",), "$(pkg-config --libs opencv4)"),
    Library(r"openvino/", "conda:libopenvino-dev", (), "-lopenvino"),
    Library(r"torch/|ATen/", "conda:libtorch", ("torch/csrc/api/include",), "-ltorch -ltorch_cpu -lc10"),
    Library(r"llama\.h|ggml[\w-]*\.h|gguf\.h", "conda:llama.cpp", (), "-lllama -lggml -lggml-base"),
    Library(r"xgboost/", "conda:libxgboost", (), "-lxgboost"),
    Library(r"LightGBM/", "conda:liblightgbm", (), "-l_lightgbm"),
    Library(r"(?:oneapi/)?dnnl", "conda:onednn", (), "-ldnnl"),
    Library(r"Eigen/", "conda:eigen", ("eigen3",)),
)
_SOURCE = re.compile(r"[\w./-]+\.(?:c|cc|cpp|cxx)")
_LITERAL = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
_FORMAT = re.compile(r"%[-+ #\d.*]*(?:hh?|ll?|z)?[a-zA-Z]|\\[nt]")
_GIVES_UP = re.compile(r"return +(?!0\b|EXIT_SUCCESS)(?:-?\d|EXIT_)|\b(?:exit\((?!0)|abort\(|throw )")


def find_source(layout: Layout) -> str | None:
    """The first whole program."""
    for block in layout.blocks:
        text = "\n".join(block.lines)
        start = re.search(r"(?m)^(?://|/\*|# *(?:include|define))", text)
        found = re.search(r"(?ms)\bint\s+main\s*\(.*^}|\bint\s+main\s*\([^\n]*}", text)
        if start and found and "#include" in text:
            return text[start.start() : found.end()] + "\n"
    return None


def library_of(source: str) -> Library | None:
    included = re.findall(r'(?m)^\s*# *include *[<"]([^>"]+)', source)
    return next((each for each in LIBRARIES if any(re.match(each.header, name) for name in included)), None)


def build_line(source: str, typed: PastedLine | None) -> tuple[str, str, str]:
    """The source's file name, the line, and the program that it makes."""
    library, words = library_of(source), typed.words[1:] if typed else []
    is_cpp = re.search(r"::|#include <\w+>|\bnew \w|\btemplate\b", source) is not None
    named = next((each for each in words if _SOURCE.fullmatch(each)), "main.cpp" if is_cpp else "main.c")
    file = named.rpartition("/")[2]
    output = "a.out" if typed else "app"
    if "-o" in words[:-1]:
        output = words.pop(words.index("-o") + 1).rpartition("/")[2]
    is_cpp = not file.endswith(".c") or bool(typed and "++" in typed.program)
    flags = list(_for_any_prefix([each for each in words if each not in (named, "-o")]))
    flags += ["-std=c++17"] * (is_cpp and not typed)
    if library:
        flags += [f"-I$PREFIX/include/{each}" for each in library.headers]
        flags += [library.links] * (not any(re.match(r"-l|[$`]\(?pkg-config", each) for each in flags))
    line = ["g++" if is_cpp else "gcc", shlex.quote(file), *dict.fromkeys(flags), "-o", shlex.quote(output)]
    return file, " ".join(filter(None, line)), output


def _for_any_prefix(words: Sequence[str]) -> Iterator[str]:
    """The environment's include/ and lib/ are searched anyway, and the reporter's own must not be."""
    text = re.sub(r"(?<!\S)-(I|L|isystem) ", r"-\1", " ".join(words))
    for word in re.findall(r"\$\(pkg-config[^)]*\)|`pkg-config[^`]*`|\S+", text):
        if library := re.fullmatch(r"(?:.*/)?lib([\w+-]+)\.(?:so[\d.]*|a|dylib)", word):
            yield f"-l{library[1]}"
        elif inside := re.fullmatch(r"-(?:I|isystem).*?\binclude/([\w/.-]+)", word):
            yield f"-I$PREFIX/include/{inside[1]}"
        elif not re.match(r"-(?:I|L|isystem|Wl,-rpath)", word):
            yield word if "pkg-config" in word else shlex.quote(word)


def own_complaint(source: str, output: Sequence[str]) -> tuple[int, str] | None:
    """The line that the program prints as it gives up, and the words of it that the source has."""
    lines = source.split("\n")
    for number, line in enumerate(lines):
        if not _GIVES_UP.search("\n".join(lines[number : number + 3]).partition("}")[0]):
            continue
        pieces = [each.strip() for text in _LITERAL.findall(line) for each in _FORMAT.split(text)]
        words = max(pieces, key=len, default="")
        shown = (at for at, each in enumerate(output) if len(words) > 5 and words in each)
        if (at := next(shown, None)) is not None:
            return at, words
    return None
