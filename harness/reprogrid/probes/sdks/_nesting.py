"""ONNX's sequences and maps come as one array for each element: x[0], x[cat], or x[] if there is none."""

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Mapping

    from ..inference import Arrays


def layers(declared: str) -> "List[str]":
    """The containers of a type such as seq(map(int64,tensor(float))), the outermost first."""
    return re.findall(r"seq|map\(\w+", declared)


def nested(feeds: "Arrays", containers: "Mapping[str, List[str]]") -> "Dict[str, Any]":
    """With a list or a dict for each input that `containers` has the layers of."""
    values = dict(feeds)
    for name, kinds in containers.items():
        own = {key[len(name) :]: values.pop(key) for key in feeds if key.startswith(name + "[")}
        if own:
            values[name] = _container(own, kinds)
    return values


def _container(elements: "Arrays", kinds: "List[str]") -> "Any":
    if not kinds:
        return elements[""]
    if kinds[0] != "seq":
        as_key = str if kinds[0] == "map(string" else int  # type: Any
        return {as_key(key[1:-1]): array.item() for key, array in elements.items() if array.size}
    items = {}  # type: Dict[int, Arrays]
    for key, array in elements.items():
        number, _, rest = key[1:].partition("]")
        if number:
            items.setdefault(int(number), {})[rest] = array
    return [_container(items[number], kinds[1:]) for number in sorted(items)]
