"""Text as parts: each number goes by its label, and each line's words by the first label in it."""

import re
import sys
from collections.abc import Iterator
from functools import lru_cache

from reprogrid.support.text import without_colour
from reprogrid.verdict.answers import IS_NUMBER, MOST_NAMES, TOKEN, Answer, Collected, plain_numbers
from reprogrid.verdict.volatile import Nature, Surroundings, masked, nature_of, without_clock

ORDER = "order of lines"
_REST = "other lines"

_PROGRESS = re.compile(r"\d%\||\[\d\d:\d\d[<,:][^\]]{0,80}(?:/s|s/\w+)[\],]|[━█]{8}.{0,40}\d|\[=*>?\.*\] - ")
_TIMING = re.compile(r" per loop\b|^CPU times: |^The slowest run took ")  # IPython's
_WARNING = re.compile(
    r"Warning: |\bWARN(?:ING)?\b|^\W{0,3}(?i:warn(?:ing)?|deprecat\w+)\b|^\s*warnings\.warn\("
    r"|\[[WIV]:onnxruntime|^[IWE]\d{4} |: [IWE] \S+\.cc:\d+\]|^\s*File \".*\", line \d+"
)
_ZEROS = str.maketrans("123456789", "0" * 9)
_PYTHON_WARNING = re.compile(r":\d+: \w+: ")
_LOG_PREFIX = re.compile(
    r"(?:[\s|:-]*(?:\[?(?:<now>|INFO|DEBUG)\]?(?::[\w.]+(?=:))?))+(?:[\s|:-]*\[\d+\])?(?:[\s|:]|- )*"
)
_RATE = re.compile(r"\s?(?:[A-Za-z]{0,20}\s?(?:/|per )(?:s|sec|second|min)|[mnuµμ]?s(?:ec)?/\w+|(?i:fps))\b")
_DURATION = re.compile(
    r"\s?(?:[mnuµμ]?s|secs?|(?:milli|micro)?seconds?|minutes?|mins?(?![\s:]*[-.\d]))\b(?!\s*=)"
)
_CELL_BREAK = re.compile(r"\s*[|│┃\t]\s*|\s{2,}")
_MAY_BE_ROW = re.compile(r"[|│┃\t]|  ")
_IS_WORD = re.compile(r"[^\W\d](?!\D*(?:\d+\D+\d+\D+\d|\d{4}))[\w.@-]{0,39}")  # not an id

_SECTION = re.compile(r"[=_!-]{3,} (.*) [=_!-]{3,}")
_COLLECTED = re.compile(r"(?:collected \d+ items?|collecting \.\.\.|\d+ workers? \[|bringing up nodes).*")
_DOTS = re.compile(r"[.FEsxXR]+|.*\[ *\d+(?:%|/\d+)\].*")
_BEFORE_PRINTED = re.compile(r"^(?:\S+\.py(?:::\S+)? )?\.*")
_PYTEST_END = re.compile(r"=* ?(?:no tests ran|\d+ [a-z]+(?:, \d+ [a-z ]+)*) in [\d.]+ ?s.*")
_UNITTEST_END = re.compile(r"^Ran \d+ tests? in [\d.]+s\n+.*", re.MULTILINE)


def without_test_reports(text: str) -> str:
    """A runner's report only repeats the tests' results. Figures that tests print amid it are kept."""
    kept, place = [], "outside"
    for line in without_colour(_UNITTEST_END.split(text)[-1]).split("\n"):
        section = found[1] if (found := _SECTION.fullmatch(line)) else None
        if _PYTEST_END.fullmatch(line):
            place = "outside"
        elif section == "test session starts":
            place = "header"
        elif section and (place != "outside" or section in ("ERRORS", "FAILURES", "warnings summary")):
            place = "report"
        elif place != "report" and (_COLLECTED.fullmatch(line) or _DOTS.fullmatch(line)):
            place = "tests"
        elif place == "outside":
            kept.append(line.lstrip("."))
        elif (
            place == "tests"
            and re.search(r"\d\.\d", own := _BEFORE_PRINTED.sub("", line))
            and "::" not in own
        ):
            kept.append(own)
    return "\n".join(kept)


@lru_cache(maxsize=32)
def text_answers(text: str, around: Surroundings) -> dict[str, Answer]:
    found: dict[str, Collected] = {}

    def part(name: str, nature: Nature) -> Collected:
        name = name if name in found or len(found) < MOST_NAMES else _REST
        if name in found and found[name].nature != nature:
            name = f"{name} ({nature})"  # as in "loaded 12 frames" and "loaded 0.3 s"
        return found.get(name) or found.setdefault(name, Collected(nature))

    order, header, above = [], list[str](), "text"
    for line in _lines(text, around):
        cells = _CELL_BREAK.split(line.strip(" |│┃")) if _MAY_BE_ROW.search(line) else [line]
        is_row = (
            len(header) > 1 and len(cells) - len(header) in (0, 1) and any(map(IS_NUMBER.fullmatch, cells))
        )
        words, numbers, name = _row(cells, header) if is_row else _sentence(line, above)
        if not is_row and any(each[0].isalpha() for each in words):
            header = [] if numbers else cells
        above = name
        for label, nature, number in numbers:
            collected = part(label, nature)
            collected.number(number)
            collected.show(number if is_row or label != name or len(numbers) > 4 else line)
        own: Nature = next((nature for label, nature, _ in numbers if label == name), "answer")
        collected = part(name, own)
        collected.words += words  # where the lines break is left out, since arrays wrap by their digits
        collected.lines += 1
        if not collected.numbers:
            collected.show(line)
        order.append(name)
    answers = {name: each.answer() for name, each in found.items()}
    return answers | ({ORDER: Answer(order, form="order")} if len(set(order)) > 1 else {})


def _lines(text: str, around: Surroundings) -> Iterator[str]:
    """Those that may hold an answer."""
    is_quoting = False
    for whole in text.split("\n"):
        line = without_colour(whole.rstrip("\r").rpartition("\r")[2])
        is_warning, is_text = _kind_of_line(line.translate(_ZEROS))
        if is_warning:
            is_quoting = bool(_PYTHON_WARNING.search(line)) or line.lstrip().startswith("File ")
        elif is_quoting and line.startswith("  "):  # the line of code that it is about
            is_quoting = False
        elif is_text:
            is_quoting = False
            line = plain_numbers(without_clock(masked(line, around)))
            yield line[prefix.end() :] if (prefix := _LOG_PREFIX.match(line)) else line


@lru_cache(maxsize=256)  # a long log has few lines that differ in more than their digits
def _kind_of_line(line: str) -> tuple[bool, bool]:
    """Whether it is a warning, and whether it may hold an answer otherwise."""
    is_text = re.search(r"[^\W_]|[\[{]", line) and not (_PROGRESS.search(line) or _TIMING.search(line))
    return bool(_WARNING.search(line)), bool(is_text)


_Line = tuple[list[str], list[tuple[str, Nature, str]], str]  # words, labelled numbers, and its name


def _row(cells: list[str], header: list[str]) -> _Line:
    words, numbers = [], list[tuple[str, Nature, str]]()
    for column, cell in zip([""] * (len(cells) - len(header)) + header, cells, strict=True):
        own_words, own_numbers, _ = _sentence(cell, column or header[0])
        words += own_words
        nature = nature_of(cells[0] if len(cells) == 2 and nature_of(column) == "answer" else column)
        numbers += [(column or "row", nature if own == "answer" else own, n) for _, own, n in own_numbers]
    return words, numbers, header[0]


def _sentence(line: str, above: str) -> _Line:
    """A number's label is the words before it, or else the word after it, or else the last label."""
    words, numbers = [], list[tuple[str, Nature, str]]()
    recent, name, label, nature, unit_end = list[str](), "", "", nature_of(""), 0
    for token in TOKEN.finditer(line):
        text = token[0]
        if token.start() < unit_end:
            continue
        if not token["number"]:
            words.append(sys.intern(text))
            if _IS_WORD.fullmatch(text):
                recent = [*recent[-2:], text]
            elif text in ":=":
                name = name or " ".join(recent)
            elif text in "|,;":
                recent, nature = [], nature if text == "," else "answer"
            continue
        words.append("#")
        if recent:
            label, nature = " ".join(recent), nature_of(" ".join(recent), is_whole=text.isdigit())
        elif after := re.match(r" ([^\W\d]\w*)", line[token.end() : token.end() + 40]):
            label, nature = after[1], nature_of(after[1], is_whole=True)
        label, recent = label or above, []
        rate = _RATE.match(line, token.end())
        if unit := rate or _DURATION.match(line, token.end()):
            # The unit goes too, since 980 ms may become 1.1 s.
            unit_end = unit.end()
            is_measured = rate or nature == "measured" or label.split()[-1] in ("in", "after")
            numbers.append((unit[0].strip() if rate else label, "measured" if is_measured else "time", text))
        else:
            numbers.append((label, nature, text))
        name = name or label
    return words, numbers, name or next(filter(_IS_WORD.fullmatch, words), above)
