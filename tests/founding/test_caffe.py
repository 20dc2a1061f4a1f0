import pytest

pytestmark = pytest.mark.slow


@pytest.mark.needs("gdb")
def test_the_fcn_analogue_segfaults_in_the_loss_layer_every_time(workspace, founding):
    founding("caffe-fcn16s-cuda77")
    cell = workspace.run("--row", "cpu").cell
    assert (cell["verdict"], cell["matched"], cell["attempts"]) == ("reproduced", 3, 3)
    for seen in cell["observations"]:
        assert seen["signal"] == "SIGSEGV"
        assert "SoftmaxWithLossLayer<float>::Forward_cpu" in seen["native_stack"].splitlines()[0]


def test_with_ignore_label_it_trains(workspace, founding):
    founding("caffe-fcn16s-cuda77")
    cell = workspace.run("--row", "cpu-ignored").cell
    assert cell["verdict"] == "pass"
    assert "Optimization Done" in workspace.log_of(cell)


def test_cpu_only_caffes_abort_does_not_reproduce_gp100(workspace, founding):
    """Asked for the GPU after set-up, it prints the layers and the very banner of the report."""
    folder = founding("caffe-gp100", script="on_gpu.py")
    (folder / "on_gpu.py").write_text(
        "import subprocess, caffe\n"
        "subprocess.check_call(['convert_imageset', '-gray', './', 'images.txt', 'lmdb'])\n"
        "solver = caffe.SGDSolver('solver.prototxt')\n"
        "caffe.set_mode_gpu()\n"
        "solver.step(1)\n"
    )
    cell = workspace.run("--row", "cpu").cell
    log = workspace.log_of(cell)
    assert all(text in log for text in ("Creating Layer", "CPU-only Caffe", "Check failure stack trace"))
    assert (cell["verdict"], cell["observations"][0]["signal"]) == ("different", "SIGABRT")


def test_the_lenet_control_fails_if_nothing_is_learnt(workspace, founding):
    founding("caffe-gp100")
    builder = workspace.root / "scenarios/_models/lenet.py"
    builder.write_text(builder.read_text().replace('"base_lr": 0.01', '"base_lr": 0'))
    cell = workspace.run("--row", "cpu").cell
    assert cell["verdict"] == "different"
    assert "at an accuracy of 0." in cell["summary"]


def test_real_caffe_agrees_with_the_builders_on_every_resnet(workspace, founding):
    """These are the files that NCSDK's compiler hands to pycaffe."""
    row = {"sdk": "caffe", "params": {"depth": [18, 34, 50]}, "expected": "reference.npz"}
    founding("ncs-resnet50", matrix=[row])
    cells = workspace.run().cells
    assert [(cell["verdict"], cell["reference"]) for cell in cells] == [("pass", "reference.npz")] * 3
