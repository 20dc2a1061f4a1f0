"""Cut layers out of a Caffe prototxt. Weights are matched by layer name, so they need no change."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TOKEN = re.compile(r"""#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\blayers?\s*:?\s*\{|[{}]""")
_SOURCES = re.compile(r"""\btype\s*:\s*["']?(Input|\w*Data|\w*DATA)\b""")


@dataclass(frozen=True)
class Prototxt:
    header: str  # all that is no layer: the name, and inputs in the old style
    layers: tuple[str, ...]

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.header, *self.layers])) + "\n"


def parse(text: str) -> Prototxt:
    layers, rest = [], []
    depth = start = end = 0
    in_layer = False
    for token in _TOKEN.finditer(text):
        if token[0][0] in "#\"'":
            continue
        if depth == 0:
            start, in_layer = token.start(), token[0].startswith("layer")
        depth += -1 if token[0] == "}" else 1
        if depth == 0 and in_layer:
            rest.append(text[end:start].strip())
            layers.append(text[start : (end := token.end())])
    return Prototxt("\n".join(filter(None, [*rest, text[end:].strip()])), tuple(layers))


def removable(net: Prototxt) -> list[int]:
    return [place for place, layer in enumerate(net.layers) if not _SOURCES.search(layer)]


def shorter(net: Prototxt) -> Iterator[Prototxt]:
    """Cut from the back."""
    places = removable(net)
    for kept in sorted({len(places) // 8, len(places) // 4, len(places) // 2, len(places) * 3 // 4} - {0}):
        yield Prototxt(net.header, net.layers[: places[kept]])


def without(net: Prototxt, places: Sequence[int]) -> Prototxt | None:
    """Whatever read a dropped layer's tops reads its first bottom instead."""
    if len(places) == len(removable(net)):
        return None
    renamed: dict[str, str] = {}
    layers = []
    for place, layer in enumerate(net.layers):
        bottoms, tops = _blobs("bottom", layer), _blobs("top", layer)
        if place in places:
            source = [renamed.get(name, name) for name in bottoms[:1]]
            renamed |= {top: each for top in tops for each in source if top not in bottoms}
            continue
        for top in set(tops) - set(bottoms):
            renamed.pop(top, None)
        layers.append(_with_blobs(layer, renamed))
    return Prototxt(net.header, tuple(layers))


def _with_blobs(layer: str, names: dict[str, str]) -> str:
    return re.sub(
        _field("(?:bottom|top)"), lambda found: f'{found[1]}"{names.get(found[2], found[2])}"', layer
    )


def _field(name: str) -> str:
    return rf"""(\b{name}\s*:\s*)["']([^"']*)["']"""


def _blobs(field: str, layer: str) -> list[str]:
    return [name for _, name in re.findall(_field(field), layer)]
