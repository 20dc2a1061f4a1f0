"""The report as one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path

import jinja2
from markupsafe import Markup

from reprogrid.reports import as_json, as_text, page_data
from reprogrid.reports.report import LedgerReport, headline, warnings
from reprogrid.support.text import inert, plain

_PAGE = Path(__file__).with_name("page")
_STYLES = ("page.css", "grid.css", "panel.css", "history.css")
_SCRIPTS = (
    "dom.js",
    "data.js",
    "grid.js",
    "lists.js",
    "causes.js",
    "charts.js",
    "panel.js",
    "history.js",
    "main.js",
)
# Some CI servers show artifacts with scripts off. Up to this size, their readers get the text report.
_MOST_CELLS_AS_TEXT = 5000


def render(report: LedgerReport, beside: Path) -> Iterator[bytes]:
    """`beside` is the folder that the file will be in."""
    style, script = (
        "\n".join((_PAGE / name).read_text(encoding="utf-8") for name in names)
        for names in (_STYLES, _SCRIPTS)
    )
    # With no "<" in it, no text can end the element that holds it.
    index = as_json.encode(page_data.index(report)).replace(b"<", b"\\u003c")
    small = len(report.entries) <= _MOST_CELLS_AS_TEXT
    parts = template(_PAGE / "report.html").generate(
        headline=headline(report),
        totals=report.totals,
        period=inert(report.period),
        warnings=[inert(text) for text in warnings(report)],
        as_text=b"".join(as_text.render(report)).decode() if small else "",
        # The browser runs this script alone and fetches nothing, whatever a log may hold.
        policy=f"default-src 'none'; script-src {allowed(script)}; style-src {allowed(style)}; img-src data:",
        style=Markup(style),
        script=Markup(script),
        index=Markup(index.decode()),
        chunks=map(Markup, page_data.chunks(report, beside)),
    )
    return map(str.encode, parts)


def template(file: Path) -> jinja2.Template:
    """It shows all but Markup as plain text."""
    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else plain(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.from_string(file.read_text(encoding="utf-8"))


def allowed(source: str) -> str:
    """How a page's security policy names a script or a style of its own."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
