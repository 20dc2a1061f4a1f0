"""From a message to regular expressions that will match it on another machine and in another release."""

import re
from collections.abc import Sequence

_PIECES = 3
_LENGTH = 160
_SENTENCE_WORDS = 6

_SOURCE = r"\.(?:cc|cpp|cxx|cuh?|c|hpp|h|py)"
# What differs from machine to machine or from build to build. A pattern is cut in two around it.
_VOLATILE = re.compile(
    "|".join(
        [
            # A C++ function as compilers spell it, which each does differently.
            rf"\S*{_SOURCE}:\d+ (?:[\w:<>,*&]+ ){{0,4}}?[\w<>]+::[\w:<>~]+"
            r"(?:\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])?)?",
            r"\b\w+://\S+",
            r"""(?<!\w)'[^'\n]*[/\\][^'\n]*'|"[^"\n]*[/\\][^"\n]*\"""",
            r"""\b[A-Za-z]:\\+(?:[^\\:'"]{1,60}\\+)*[^\s'"]*""",
            r"(?<![\w)\]])[~.]{0,2}/(?:[\w.@+-]+(?: [\w.@+()-]+){0,2}/)*[\w.@+-][^\s'\",]*",
            r"""(?<![^\s'"(\[=])[^\s'"(\[=/\\]+(?:[/\\]+[^\s'"/\\]+)+""",
            rf"""(?<![^\s'"(\[=])[^\s'"(\[=]+(?:{_SOURCE}|\.(?:so|dll|onnx|xml|bin|pb|pth?|prototxt"
            r"|caffemodel))"""
            r"\b(?:[:@]+[\w:]+| ?\(\d+\))?",
            r"\b0x[0-9a-fA-F]+\b|\b(?=[a-fA-F]*\d)[0-9a-fA-F]{12,}\b",
            r"(?i:\b(?:line|pid|tid|thread|process)[ :=(]+\d\w*\)?)|\b[A-Za-z_]\w*(?:\(\))?:\d+\b",
            r"\b\d{4}-\d\d-\d\d[ T][\d:.,]+|\b\d{1,3}(?:\.\d{1,3}){3}\b|\bdnn\d_v\d+",
            r",? please report a bug to PyTorch\.?|\b(?:\w*Trace[dr]|FakeTensor)[<(].*",
            # What an encoding or a forum has damaged or prettified.
            "(?:[\xc2-\xf4][\xa1-\xbf\u0152-\u02dc\u2013-\u2122\ufffd]+|[\xc2\ufffd\ufeff\u200b-\u2026])+",
        ]
    )
)
# Where a message ends and advice, a memory account or the reporter's own words begin.
_AFTERWORD = re.compile(
    r"\s(?:CUDA kernel errors might|For debugging consider|Search for `|Compile with `|Tried to allocate"
    r"|Set TORCH\w+=|While executing %|See https?:|```|##+ |; GPU=|Exception raised from"
    r"|(?:Can|Could|Does|Has|Did) (?:any|some|you)|Any (?:help|idea|one|sugg)"
    r"|Thanks?\b|Please\b|I (?:am|have|tried|get|use|don)|I'm|How (?:do|can|to)|What (?:is|am|could|should))"
)
_NUMBER = r"(?:(?<![\w.])|(?<=\dx))\d+(?:\.\d+)*(?:e[-+]?\d+)?(?=x\d|[mun]?s\b|[KMG]i?B\b|\b)"
_TOKEN = re.compile(rf"({_NUMBER})|(\s+)|([^\x00-\x7f]+)|.", re.S)
_CODE = re.compile(r"(?:(?:code|status|errno|error|failure)\W{0,3}|(?<![\w)])-)$", re.I)


def patterns(parts: Sequence[str]) -> list[str]:
    """Each matches after the one before, in the text that the parts came from."""
    pieces = [piece for part in parts for piece in _pieces(part)]
    telling = [piece for piece in pieces if _words(piece) >= 2] or [max(pieces, key=len, default="")]
    return [_expression(piece) for piece in telling[:_PIECES] if piece]


def literal(text: str) -> str:
    """With its numbers."""
    return re.sub(r"\s{2,}", r"\\s+", _escaped(text))


def is_vague(expressions: Sequence[str]) -> bool:
    """Whether they could match an unrelated failure."""
    text = re.sub(r"\\[sdb]", " ", " ".join(expressions))
    return (
        _words(
            re.sub(r"(?i)\b(?:\w*error|failed|failure|\w*exception|unknown|internal|unspecified)\b", "", text)
        )
        < 2
    )


def _pieces(message: str) -> list[str]:
    pieces: list[str] = []
    for piece in _VOLATILE.split(_AFTERWORD.split(message)[0]):
        ends = [stop.start() for stop in re.finditer(r"[.!?] +[A-Z]", piece)]
        end = next((at for at in ends if _words(" ".join([*pieces, piece[:at]])) >= _SENTENCE_WORDS), None)
        piece = piece[:end]
        if len(piece) > _LENGTH:
            piece, end = piece[:_LENGTH].rpartition(" ")[0] or piece[:_LENGTH], _LENGTH
        piece = re.sub(r"(?:\s+(?:at|in|from|file|Name))+$", "", piece.strip(" \t:;,.`*=[(")).lstrip(")]: ")
        if re.search(r"[^\W\d]", piece):
            pieces.append(piece)
        if end:
            break
    return pieces


def _expression(piece: str) -> str:
    """Numbers are sizes and indexes, which vary, unless they are error codes.

    CUDA's codes vary too, since 10.1 renumbered them, so there the words after the code decide.
    """
    parts = []
    for token in _TOKEN.finditer(piece):
        before, after = piece[: token.start()], piece[token.end() :]
        if token[1]:
            named = re.search("(?i)cuda|cudnn|cublas", piece) and re.search(r"[A-Za-z_]{4}", after)
            keep = _CODE.search(before) and not named
            if keep:
                parts.append(_escaped(token[1]) + ("" if after else r"\b"))  # -1 is not -13
            else:
                parts.append(r"\d+" if token[1].isdigit() else r"\d[\d.e+-]*")
        elif token[2]:
            # Forums squeeze spaces and join lines, mostly after punctuation.
            parts.append(" " if token[2] == " " and not re.search(r"[:;.)\]]$", before) else r"\s+")
        else:
            parts.append(_escaped(token[0]))
    return "".join(parts)


def _escaped(text: str) -> str:
    """`re.escape` also escapes harmless characters, which makes a pattern hard to read."""
    return re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", text)


def _words(text: str) -> int:
    return len(re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}|[^\x00-\x7f]{2}", text))
