import pytest

from reprogrid.scenario.project import Project
from reprogrid.support.errors import BadInput

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("given", "name", "module", "is_package"),
    [
        ("SciPy", "scipy", "scipy", True),
        ("Scikit_Learn", "scikit-learn", "sklearn", True),
        ("sklearn", "scikit-learn", "sklearn", True),
        ("pillow-simd", "pillow-simd", "PIL", True),
        ("opencv-contrib-python", "opencv-contrib-python", "cv2", True),
        ("onnxruntime-openvino", "onnxruntime-openvino", "onnxruntime", True),
        ("onnxruntime-genai", "onnxruntime-genai", "onnxruntime_genai", True),
        ("tf-nightly", "tf-nightly", "tensorflow", True),
        ("conda:llama.cpp", "conda:llama.cpp", "llama_cpp", True),
        ("conda-forge::PyTorch-cpu", "conda:pytorch-cpu", "torch", True),
        ("opencv_python_headless", "opencv", "cv2", False),
        ("ai-edge-litert", "litert", "ai_edge_litert", False),
        ("openvino", "openvino", "openvino", False),
        ("pytorch", "torch", "torch", False),
    ],
)
def test_a_name_is_a_recipe_or_else_a_package(tmp_path, given, name, module, is_package):
    sdk = Project(tmp_path).sdk(given)
    assert (sdk.name, sdk.recipe.module, sdk.is_package) == (name, module, is_package)
    assert ":" not in sdk.file_name


def test_a_recipe_of_the_project_comes_before_the_package(tmp_path):
    for name in ("scipy", "opencv"):
        (tmp_path / "containers" / name).mkdir(parents=True)
        (tmp_path / "containers" / name / "sdk.yaml").write_text("sources: [{index: ours}]\n")
    for given in ("scipy", "opencv-python-headless"):
        assert Project(tmp_path).sdk(given).recipe.sources[0].index == "ours"


@pytest.mark.parametrize("given", ["", "conda:", "../scipy", "scipy==1.17", "-e", "conda:a b", "conda:a*"])
def test_what_is_no_name_is_refused(tmp_path, given):
    with pytest.raises(BadInput, match="name alone"):
        Project(tmp_path).sdk(given)
