"""Whether a GPU and its driver can run a build, by NVIDIA's rules of compatibility."""

from collections.abc import Iterator

from msgspec import Struct

from reprogrid.devices.device import Device
from reprogrid.support import versions

# From 11 on, one driver serves every minor version of a major one.
_OLDEST_DRIVER = {"8": "367.48", "9": "384.81", "10": "410.48", "10.1": "418.39", "10.2": "440.33"}
_OLDEST_DRIVER |= {"11": "450.80.02", "12": "525", "13": "580"}
_OLDEST_GPU = {9: 30, 10: 30, 11: 35, 12: 50, 13: 75}
_AMPERE = 80


class Code(Struct, frozen=True):
    """The architectures that some libraries were compiled for, as numbers such as 86."""

    machine_code: tuple[int, ...] = ()
    ptx: tuple[int, ...] = ()

    def is_native(self, gpu: int) -> bool:
        return any(each // 10 == gpu // 10 and each <= gpu for each in self.machine_code)

    def runs_on(self, gpu: int) -> bool:
        """Libraries that hold no code at all set no limit."""
        return self.is_native(gpu) or any(each <= gpu for each in self.ptx) or self == Code()


class CudaBuild(Struct, frozen=True, kw_only=True):
    cuda: str | None = None  # its major version, or more if that is known
    cudnn: int | None = None
    code: dict[str, Code] = {}  # by what holds it, as a sentence names it
    driver: str | None = None  # of the driver's library that it finds, if that has a number


def obstacles(build: CudaBuild, device: Device) -> Iterator[tuple[str, str]]:
    """Each reason why it cannot run there, with the remedy. What is not known stands in nobody's way."""
    numbers = versions.split(build.cuda)[0] if build.cuda else ()
    driver = max(filter(None, (device.driver, build.driver)), key=versions.sort_key, default="")
    keys = [".".join(map(str, numbers[:length])) for length in (2, 1)]
    oldest = next(filter(None, map(_OLDEST_DRIVER.get, keys)), None)
    if oldest and versions.matches(f"<{oldest}", driver):
        yield (
            f"CUDA {build.cuda} needs driver {oldest} or later, and this machine has {driver}",
            "Update the driver, or choose an older release.",
        )
    if not (gpu := _architecture(device)):
        return
    this = f"{device.model} has compute capability {device.compute_capability}"
    if numbers and gpu < (floor := _OLDEST_GPU.get(numbers[0], 0)):
        yield (
            f"CUDA {build.cuda} needs compute capability {floor / 10} or later, and {this}",
            "Use a newer GPU, or choose an older release.",
        )
    for name, code in build.code.items():
        if not code.runs_on(gpu):
            has = ", ".join(str(each / 10) for each in sorted({*code.machine_code, *code.ptx}))
            yield f"{name} has code for compute capabilities {has}, and {this}", "Use another GPU or release."
    if build.cudnn and build.cudnn < 8 and gpu >= _AMPERE:  # its PTX may compile, and compute nonsense
        yield (
            f"cuDNN {build.cudnn} supports compute capabilities up to 7.5, and {this}",
            "Use an older GPU, or choose a newer release.",
        )


def compiled_on_first_use(build: CudaBuild, device: Device) -> list[str]:
    """Those that have only PTX for this GPU. The driver may take very long over that, or fail."""
    gpu = _architecture(device)
    return [name for name, code in build.code.items() if gpu and code.ptx and not code.is_native(gpu)]


def _architecture(device: Device) -> int | None:
    return int(device.compute_capability.replace(".", "")) if device.compute_capability else None
