"""Libraries that a source adds to an environment."""

import pytest

from reprogrid.environments import conda
from reprogrid.environments.environment import Environment
from reprogrid.scenario.sdk import Source, load_sdk
from reprogrid.support.errors import BadInput, Blocked

BUILT = Environment(id="sdk", label="sdk", python="python")


@pytest.mark.slow
def test_libraries_are_installed_apart_and_without_their_dependencies(tmp_path):
    source = Source(index="sdk", libraries="libusb ==1.0.27 h520f47e_100")
    found = conda.with_libraries(BUILT, tmp_path, source, conda.newest([source.libraries]))
    assert found.packages == {"libraries/libusb": "1.0.27 h520f47e_100"}
    assert found.env == {"LD_LIBRARY_PATH": str(tmp_path / "libraries/lib")}
    assert {file.name.partition(".so")[0] for file in tmp_path.glob("libraries/lib/*.so*")} == {"libusb-1.0"}


def test_a_library_that_does_not_exist_blocks():
    with pytest.raises(Blocked, match="no package fits libusb"):
        conda.newest(["libusb ==99"])


def test_a_source_without_libraries_leaves_the_search_path_alone(tmp_path):
    assert conda.with_libraries(BUILT, tmp_path, Source(index="sdk"), []).env == {}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sources: [{interpreter: python3, libraries: libusb}]", "index and conda"),
        ("sources: [{conda: caffe, libpython: true}]", "index sources"),
        ("sources: [{index: a, libraries: libusb, env: {LD_LIBRARY_PATH: /opt}}]", "would hide"),
        ("env: {LD_LIBRARY_PATH: /opt}\nsources: [{index: a, libpython: true}]", "would hide"),
    ],
)
def test_libraries_that_would_have_no_effect_are_refused(tmp_path, text, complaint):
    (tmp_path / "sdk.yaml").write_text(text)
    with pytest.raises(BadInput, match=complaint):
        load_sdk(tmp_path / "sdk.yaml")
