import pytest

from helpers import STANDINS

_NVML = """
exec(open({standin!r}).read())
GPUS[:] = [gpu(f"GPU-{{bus}}", name, cc, 8192, bus) for bus, (name, cc) in enumerate({gpus!r})]
nvmlSystemGetDriverVersion = lambda: {driver!r}
"""


@pytest.fixture
def machine_with(tmp_path):
    """The variables with which reprogrid sees that driver, and GPUs of those names and capabilities."""

    def variables(driver, **gpus):
        (folder := tmp_path / f"nvml-{driver}-{'-'.join(gpus)}").mkdir(exist_ok=True)
        standin = str(STANDINS / "nvml/pynvml.py")
        (folder / "pynvml.py").write_text(
            _NVML.format(standin=standin, gpus=list(gpus.items()), driver=driver)
        )
        return {"PYTHONPATH": str(folder)}

    return variables
