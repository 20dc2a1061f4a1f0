"""Whatever a pass makes of a valid net is valid, smaller, and takes the same inputs."""

import random
import re

import pytest

from random_models import caffe_net, offers, pass_name
from reprogrid.formats.caffe import prototxt
from reprogrid.formats.caffe.editor import CaffeEditor

pytestmark = pytest.mark.unit


def wiring(text):
    """Each layer's name, type, bottoms and tops, read without the code under test."""
    for layer in re.sub(r"#.*", "", text).split('name: "L')[1:]:
        bottoms, tops = (
            re.findall(r"\w+", " ".join(re.findall(rf"{key} ?: ?(\[.*?\]|\S+)", layer)))
            for key in ("bottom", "top")
        )
        yield layer.partition('"')[0], re.search(r'type: "(\w+)"', layer)[1], bottoms, tops


def require_valid(text):
    """Caffe's rule: a bottom exists already, and a top is new unless it is computed in place."""
    blobs = set(re.findall(r'input: "(\w+)"', text))
    for _, _, bottoms, tops in wiring(text):
        assert set(bottoms) <= blobs, text
        for place, top in enumerate(tops):
            assert top not in blobs or bottoms[place : place + 1] == [top], text
            blobs.add(top)


def inputs(text):
    return [tops for _, kind, _, tops in wiring(text) if kind == "Input"]


@pytest.mark.parametrize("model_pass", CaffeEditor.passes, ids=pass_name)
def test_a_pass_gives_valid_and_smaller_nets(model_pass):
    tried = 0
    for seed in range(150):
        require_valid(text := caffe_net(seed))
        net, rng = prototxt.parse(text), random.Random(seed)
        assert list(wiring(net.text)) == list(wiring(text))
        while found := offers(model_pass, net, rng, 3):
            for candidate in found:
                require_valid(candidate.text)
                assert 0 < len(list(wiring(candidate.text))) == len(candidate.layers) < len(net.layers)
                assert inputs(candidate.text) == inputs(text)
                assert prototxt.parse(candidate.text) == candidate
            net, tried = found[0], tried + len(found)
    assert tried > 150


def test_every_layer_but_an_input_can_go():
    for text in map(caffe_net, range(50)):
        others = [place for place, layer in enumerate(wiring(text)) if layer[1] != "Input"]
        assert prototxt.removable(prototxt.parse(text)) == others, text
