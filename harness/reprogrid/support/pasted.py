"""A list that was copied from a terminal, a chat or a mail."""

import re

from reprogrid.support.text import plain

_FENCE = r"(?:```+|~~~+) ?[\w.-]*"
_PROMPT = (
    r"(?:\([^()]+\) *)*"  # the active environments
    r"(?:(?:\[?[\w.-]+@(?!\S*://)[\w.-]+|[~/]|\w*sh-\d)[^$#%>]*(?:[$%>]|(?<! )#)"
    r"|(?:PS |[A-Za-z]:\\)[^>]*>|In \[\d*\]:|[$%>\u276f\u279c])(?: .*)?"
    r"|(?:\([^()]+\) *)*[A-Za-z]:\\[^>]*>.*"  # cmd puts no space before the command
)
_AROUND = re.compile(f"{_FENCE}|{_PROMPT}")


def without_surroundings(text: str) -> str:
    """Fences and prompt lines become empty, so that the other lines keep their numbers."""
    text = re.sub("[\ufeff\u200b]", "", plain(text)).replace("\xa0", " ")
    if len(re.findall(r"(?m)^>", text)) > len(re.findall(r"(?m)^[^>\n]", text)):  # quoted in a reply
        text = re.sub(r"(?m)^(?:> ?)+", "", text)
    return "\n".join("" if _AROUND.fullmatch(line.strip()[:500]) else line for line in text.split("\n"))
