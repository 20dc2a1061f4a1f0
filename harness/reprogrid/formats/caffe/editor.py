"""A prototxt is edited as text, so that no Caffe need be installed."""

from pathlib import Path

from reprogrid.formats.caffe import prototxt
from reprogrid.formats.caffe.prototxt import Prototxt
from reprogrid.formats.editor import Editor, Greedy, InChunks, candidate
from reprogrid.formats.workload import Workload
from reprogrid.support.encoding import decode


class CaffeEditor(Editor[Prototxt]):
    unit = "layer"
    passes = (Greedy(prototxt.shorter), InChunks(prototxt.removable, prototxt.without))

    def parse(self, workload: Workload) -> Prototxt:
        return prototxt.parse(decode(Path(workload.files["model"]).read_bytes(), workload.files["model"]))

    def size(self, model: Prototxt) -> int:
        return len(model.layers)

    def listing(self, model: Prototxt) -> str:
        return model.text.strip()

    def operations(self, model: Prototxt) -> list[str]:
        return prototxt.layer_types(model)

    def write(self, model: Prototxt, original: Workload, folder: Path) -> Workload:
        path = folder / "model.prototxt"
        path.write_text(model.text, encoding="utf-8")
        return candidate(original, path)
