"""The `reprogrid` command, with one more model format: a .toy file is an infer() with a step on each line."""

from pathlib import Path

import numpy as np

from reprogrid.cli import main
from reprogrid.formats.base import Checked, ModelFormat
from reprogrid.formats.editor import Editor, InChunks, candidate
from reprogrid.formats.registry import FORMATS


def places(steps):
    return range(len(steps))


def without(steps, dropped):
    return tuple(step for place, step in enumerate(steps) if place not in dropped) or None


class ToyEditor(Editor):
    unit = "step"
    passes = (InChunks(places, without),)

    def parse(self, workload):
        return tuple(Path(workload.files["model"]).read_text().splitlines()[1:-1])

    def size(self, model):
        return len(model)

    def listing(self, model):
        return "\n".join(["def infer(feeds):", *model, "    return feeds"])

    def write(self, model, original, folder):
        (folder / "model.toy").write_text(self.listing(model))
        return candidate(original, folder / "model.toy")


class Toy(ModelFormat):
    name = "toy"
    suffixes = (".toy",)
    makes_inputs = True

    def check(self, model, inputs, expected, shown):
        return Checked(inputs or [{"x": np.arange(3.0)}])

    def editor(self):
        return ToyEditor()


if __name__ == "__main__":
    FORMATS.append(Toy())
    main()
