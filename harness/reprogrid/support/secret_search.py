"""Find the passwords and tokens that a user's own text holds: by their form, and by what they are called.

Kingfisher knows the forms of some 500 providers' keys. It has no rule for a secret that only its name
gives away. Nothing here goes by entropy alone, which would take a digest or a model in base64 for a secret.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from reprogrid.support import secrets

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

Span = tuple[int, int]

SHORTEST = 6
# A tokenizer's pad_token is no secret, nor is a compiler's pass.
_NAME = (
    r"password|passwd|passphrase|secret|(?:api|access|auth|secret|private|licen[sc]e|subscription)[_-]?key"
    r"|(?<!(?:pad|eos|bos|unk|sep|cls|end|ask|art|top)_)token"
)
SECRET_NAME = re.compile(rf"(?:{_NAME})$", re.IGNORECASE)

# A notebook, or a string, has a backslash before each quote.
_QUOTE = r"""\\{0,3}['"]"""
# What follows the closing quote of "password: " is code.
_QUOTED = (
    rf"[bru]?(?P<quote>(?:{_QUOTE}){{3}}|{_QUOTE})(?![\s,)\]}}+.%:])"
    r"(?P<value>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4096}+)(?P=quote)"
)
_BARE = r"""(?P<value>[^\s'"\\,;&]{6,4096})"""
_ASSIGNED = re.compile(rf"(?P<name>{_NAME})(?:{_QUOTE}\]?|: ?str)?[ \t]*(?::|==?)\s*\(?\s*{_QUOTED}", re.I)
# setdefault("HF_TOKEN", "..."), but also a list of columns
_PAIRED = re.compile(rf"(?:{_NAME}){_QUOTE}\s*,\s*(?:default=)?{_QUOTED}", re.I)
_GIVEN_TO_LOG_IN = re.compile(
    rf"(?:log_?in|sign_?in|auth(?:enticate)?=?|(?:set|save)_(?:token|api_key))\("
    rf"\s*(?:[^()\n,]{{1,200}},\s*)??(?:key=)?{_QUOTED}(?=\s*(?:\)|,\s*(?:\)|\w+=)))",
    re.I,
)
_IN_COMMAND = re.compile(rf"(?:--[\w-]{{0,20}}(?i:{_NAME})[ =]|(?:{_NAME.upper()})=){_BARE}")
_HEADER = re.compile(rf"(?:bearer|x-[\w-]{{0,20}}(?:key|token):|private-token:) {_BARE}", re.I)
_SETTING = re.compile(
    rf"^[ \t-]*(?:export )?[\w.-]{{0,80}}?(?P<name>{_NAME}) *[:=] *(?P<value>[^\s'\"]\S{{5,4095}})",
    re.I | re.M,
)
# These two providers have changed their keys' forms, and scripts of machine learning are full of them.
_PREFIXED = re.compile(r"(?P<value>hf_[A-Za-z0-9]{30,}|sk-(?<![\w-]sk-)[\w-]{32,})")
# Each of those patterns has one of these near its start, and they are far quicker to find.
_HINTS = (
    "pass",
    "secret",
    "key",
    "token",
    "login",
    "log_in",
    "signin",
    "sign_in",
    "auth",
    "bearer",
    "hf_",
    "sk-",
)
_BEFORE, _AFTER = 200, 5000
_WORD = re.compile(r"[\w.-]{20,300}", re.ASCII)
_KEY_CHARACTERS = re.compile(r"(?<!<cache>)(?<![\w+/=.~-])[\w+/=.~-]{12,}")  # our own paths have digests
_STRETCH = re.compile(r"[^\W_]{6,}")
_WORDS = re.compile(
    r"(?:[A-Z]{0,5}[a-z]{2,14}(?:[A-Z][a-z]{2,14})*(?:ONNX)?|[A-Z]{2,11})\d{0,4}|\d{1,9}|0x[0-9a-f]{1,16}"
)
_AROUND_A_PASSWORD = re.compile(r"(?i)://[^\s/]*@|private key|passw|pwd|secret|curl|authorization")
# Its two alphabets, and how long a run must be to be no path or name.
_BASE64 = ((re.compile(r"[A-Za-z0-9+/]+"), 60), (re.compile(r"[\w-]+", re.ASCII), 400))
# Such a value only stands for something: <pad>, ${TOKEN}, or the name of a variable or of a file.
_STANDS_IN = re.compile(r"[<\[{$%*!].*|[A-Z]+(_[A-Z0-9]+)+|(\.{0,2}|~)/[\w./-]*\.\w+|.*\*\*\*.*", re.S)


def by_name(text: str, *, is_code: bool) -> Iterator[Span]:
    """Quick. In code, `password = given` holds no secret."""
    places = list(_near_hints(text))
    for pattern in (_ASSIGNED, *[_SETTING] * (not is_code)):
        for found in (each for place in places for each in pattern.finditer(text, *place)):
            # To a language model, a token is a word.
            is_sure = found["name"] != "token" or re.search(
                r"(?:hf|hub|api|auth|access|refresh|session|bearer)[_-]?$",
                text[max(0, found.start("name") - 9) : found.start("name")],
            )
            value = found["value"]
            if len(value) >= SHORTEST and not _STANDS_IN.fullmatch(value) and (is_sure or _is_no_word(value)):
                yield found.span("value")
    for pattern in (_PAIRED, _GIVEN_TO_LOG_IN, _IN_COMMAND, _HEADER, _PREFIXED):
        for found in (each for place in places for each in pattern.finditer(text, *place)):
            value, span = found["value"], found.span("value")
            if _is_no_word(value) and not _STANDS_IN.fullmatch(value) and not _is_in_base64(text, *span):
                yield span


def by_form(text: str) -> Iterator[Span]:
    if not may_hold_a_key(text):  # loading the rules takes most of a second
        return
    # Many rules want a quote or a space after a key, where a log has a comma or a bracket.
    words = "".join(f'\n"{word.strip(".")}"' for word in dict.fromkeys(_WORD.findall(text)))
    findings = _scanner().scan((text + words).encode(errors="replace"))
    for secret in {each.secret for each in findings if each.visible and len(each.secret) >= SHORTEST}:
        for found in re.finditer(re.escape(secret), text) if "***" not in secret else ():
            if not _is_in_base64(text, *found.span()):
                yield found.span()


def may_hold_a_key(text: str) -> bool:
    """False only for plain words, names and numbers."""
    stretches = (each for run in _KEY_CHARACTERS.findall(text) for each in _STRETCH.findall(run))
    return bool(_AROUND_A_PASSWORD.search(text)) or not all(map(_WORDS.fullmatch, stretches))


def remember(text: str, spans: Iterable[Span]) -> None:
    """From now on, mask them in any text."""
    secrets.remember_found(filter(_is_distinctive, (text[start:end] for start, end in spans)))


def _is_distinctive(secret: str) -> bool:
    """Whether it is that secret wherever it stands. A word may be a password, and a name in the code too."""
    return (
        len(secret) >= 8 and not re.search(r"[^!-~]", secret) and (len(secret) >= 16 or _is_no_word(secret))
    )


def _near_hints(text: str) -> Iterator[Span]:
    lowered = text.encode("ascii", errors="replace").lower()  # which keeps each character's place
    start = end = 0
    for at in sorted(each.start() for hint in _HINTS for each in re.finditer(hint.encode(), lowered)):
        if at - _BEFORE > end:
            yield start, end
            start = at - _BEFORE
        end = at + _AFTER
    yield start, end


def _is_no_word(value: str) -> bool:
    if len(value) < 8 or not re.fullmatch(r"[!-~]+", value) or re.search(r"[(){}]", value):
        return False
    return bool(re.search(r"\d.*[a-zA-Z]|[a-zA-Z]\d\d|[a-z][A-Z].*[a-z][A-Z]|[a-zA-Z]{24}|^\w{12,}\d", value))


def _is_in_base64(text: str, start: int, end: int) -> bool:
    """In a line of it, a stretch between two slashes may have any form."""
    for pattern, least in _BASE64:
        if pattern.fullmatch(text, start, end):
            sides = text[max(0, start - least) : start][::-1], text[end : end + least]
            around = sum(len(run[0]) for side in sides if (run := pattern.match(side)))
            if around and around + end - start >= least:
                return True
    return False


@cache
def _scanner() -> "Scanner":
    """A Scanner never uses the network. It is the library's Validator that would try a key out."""
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
