"""Cut layers out of a Caffe prototxt. Weights are matched by layer name, so they need no change."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_SKIPPED = rf"#[^\n]*|{_STRING}"  # matched only so that nothing is found inside
_TOKEN = re.compile(rf"{_SKIPPED}|\blayers?\s*:?\s*\{{|[{{}}]")
_SOURCE = re.compile(
    rf"""{_SKIPPED}|\btype\s*:\s*(?P<quote>["']?)(?P<type>Input|\w*Data|\w*DATA)\b(?P=quote)"""
)
_BLOBS = re.compile(rf"{_SKIPPED}|\b(?P<field>bottom|top)\s*:\s*(?:{_STRING}|\[(?:{_STRING}|[\s,])*\])")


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
    return [place for place, layer in enumerate(net.layers) if not _is_source(layer)]


def layer_types(net: Prototxt) -> list[str]:
    """Of the layers that compute. A filler has a type too, but it lies in a block of its own."""
    types = []
    for place in removable(net):
        body = re.sub(r"#[^\n]*", "", net.layers[place]).partition("{")[2]
        while (outer := re.sub(r"\{[^{}]*\}", "", body)) != body:
            body = outer
        types += re.findall(r"""\btype\s*:\s*["']?(\w+)""", body)[:1]
    return types


def shorter(net: Prototxt) -> Iterator[Prototxt]:
    """Cut from the back. The inputs stay, since they are still fed."""
    places = removable(net)
    for kept in sorted({len(places) // 8, len(places) // 4, len(places) // 2, len(places) * 3 // 4} - {0}):
        dropped = set(places[kept:])
        yield Prototxt(
            net.header, tuple(layer for place, layer in enumerate(net.layers) if place not in dropped)
        )


def without(net: Prototxt, places: Sequence[int]) -> Prototxt | None:
    """Whatever read a dropped layer's tops reads its first bottom instead."""
    if len(places) == len(removable(net)):
        return None
    renamed: dict[str, str] = {}
    gone: set[str] = set()  # the tops of a dropped layer without a bottom
    layers = []
    for place, layer in enumerate(net.layers):
        bottoms, tops = _blobs("bottom", layer), _blobs("top", layer)
        new = set(tops) - set(bottoms)
        if place in places:
            if bottoms and bottoms[0] not in gone:
                renamed |= dict.fromkeys(new, renamed.get(bottoms[0], bottoms[0]))
            else:
                gone |= new
            continue
        if gone.intersection(bottoms):
            return None
        gone -= new
        for top in new:
            renamed.pop(top, None)
        layers.append(_with_blobs(layer, renamed))
    return Prototxt(net.header, tuple(layers))


def _is_source(layer: str) -> bool:
    return any(found["type"] for found in _SOURCE.finditer(layer))


def _with_blobs(layer: str, names: dict[str, str]) -> str:
    def renamed(string: re.Match[str]) -> str:
        name = string[0][1:-1]
        return f'"{names[name]}"' if name in names else string[0]

    return _BLOBS.sub(lambda found: re.sub(_STRING, renamed, found[0]) if found["field"] else found[0], layer)


def _blobs(field: str, layer: str) -> list[str]:
    fields = [found[0] for found in _BLOBS.finditer(layer) if found["field"] == field]
    return [string[1:-1] for each in fields for string in re.findall(_STRING, each)]
