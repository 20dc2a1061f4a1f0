"""A prototxt names its weights nowhere, so a scenario gives them as 'weights'."""

from pathlib import Path
from typing import TYPE_CHECKING

from reprogrid.formats.base import ModelFormat

if TYPE_CHECKING:
    from reprogrid.formats.caffe.editor import CaffeEditor


class Caffe(ModelFormat):
    name = "Caffe"
    suffixes = (".prototxt",)

    def companions(self, model: Path) -> set[str]:
        return set()

    def as_code(self, model: Path, *, stand_in: bool, quoted: str) -> str:
        text = model.read_bytes()
        # Each line as Python would write it between single quotes.
        lines = [repr(b'"' + line)[3:-1] for line in text.splitlines()]
        return "\n".join(["model = b'''", *lines, "'''"])

    def editor(self) -> "CaffeEditor":
        from reprogrid.formats.caffe.editor import CaffeEditor

        return CaffeEditor()
