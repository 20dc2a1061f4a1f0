"""Which builds a GPU and its driver can run. The architectures are those read from the real libraries."""

import pytest

from reprogrid.devices.cuda_support import Code, CudaBuild, compiled_on_first_use, obstacles
from reprogrid.devices.device import Device

pytestmark = pytest.mark.unit

OLD = (52, 60, 61, 70, 75, 80)
ORT_1_20 = CudaBuild(cuda="12", cudnn=9, code={"onnxruntime": Code(OLD, OLD)})
ORT_1_32 = CudaBuild(
    cuda="13", cudnn=9, code={"onnxruntime": Code((75, 80, 86, 89, 90, 120)), "none": Code()}
)
TF_2_3 = CudaBuild(cuda="10.1", cudnn=7, code={"tensorflow": Code((35, 37, 52, 60, 61, 70), (70,))})


def gpu(capability, driver):
    return Device(kind="cuda", id="GPU-1", model="it", compute_capability=capability, driver=driver)


@pytest.mark.parametrize(
    ("build", "capability", "driver", "reason"),
    [
        (ORT_1_32, "9.0", "580.178.04", None),
        (ORT_1_32, "8.7", "580.65.06", None),  # code for 8.6 runs on a later minor version
        (ORT_1_32, "9.0", "575.57.08", "CUDA 13 needs driver 580 or later, and this machine has 575.57.08"),
        (ORT_1_32, "7.0", "580.65.06", "CUDA 13 needs compute capability 7.5 or later"),
        (
            ORT_1_32,
            "10.0",
            "580.65.06",
            "onnxruntime has code for compute capabilities 7.5, 8.0, 8.6, 8.9, 9.0",
        ),
        (ORT_1_20, "12.0", "580.65.06", None),  # by its PTX
        (ORT_1_20, "5.0", "535.54.03", "onnxruntime has code for"),
        (ORT_1_20, "8.6", "525.60.13", None),
        (ORT_1_20, "8.6", "470.256.02", "CUDA 12 needs driver 525"),
        (TF_2_3, "7.5", "418.39", None),
        (TF_2_3, "7.5", "410.104", "CUDA 10.1 needs driver 418.39"),
        (TF_2_3, "8.0", "580.65.06", "cuDNN 7 supports compute capabilities up to 7.5"),
        (CudaBuild(cuda="13", driver="580.82.07"), "9.0", "535.54.03", None),  # a compatibility package
        (CudaBuild(cuda="12.9"), "9.0", "525.60.13", None),
        (CudaBuild(cuda="14"), "9.0", "580.65.06", None),
        (CudaBuild(), "3.0", "340.108", None),
        (ORT_1_32, None, None, None),  # a device that the lab file declares
    ],
)
def test_the_first_obstacle(build, capability, driver, reason):
    found = [cause for cause, _ in obstacles(build, gpu(capability, driver))]
    assert found[0].startswith(reason) if reason else not found, found


def test_only_ptx_is_compiled_on_first_use():
    assert [compiled_on_first_use(ORT_1_20, gpu(each, None)) for each in ("8.9", "9.0", None)] == [
        [],
        ["onnxruntime"],
        [],
    ]
