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

    def editor(self) -> "CaffeEditor":
        from reprogrid.formats.caffe.editor import CaffeEditor

        return CaffeEditor()
