"""Whether a release can start on this machine's NVIDIA GPUs, found out without using one."""

import re
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from reprogrid.devices import cuda_support
from reprogrid.devices.cuda_support import Code, CudaBuild
from reprogrid.devices.device import Device
from reprogrid.devices.inventory import fitting
from reprogrid.execution.fingerprint import recipe_digest
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import HOST_CPU
from reprogrid.runners.attempt import attempt
from reprogrid.runners.job import Job, Task
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import built_in_folder
from reprogrid.support import cache, variables
from reprogrid.support.errors import Blocked, Broken, Unstartable
from reprogrid.support.text import one_line

TIMEOUT = 600  # gigabytes may have to come from a cold disk
_FOLDER = built_in_folder() / "_smoke/cuda"


class Survey(Struct, frozen=True):
    """What containers/_smoke/cuda found in an environment."""

    cuda: tuple[int, ...] = ()  # the major versions that its libraries ask for
    cudnn: tuple[int, ...] = ()
    loaded: tuple[str, ...] = ()
    missing: dict[str, str] = {}  # library -> why it does not load
    code: dict[str, Code] = {}
    driver: str | None = None


def survey(cell: Cell, setup: Setup, host: Host) -> Survey:
    """One that finds nothing missing is remembered, for this environment, image, driver and library path."""

    def remembered() -> Survey:
        code = [file.read_bytes() for file in sorted(_FOLDER.glob("*.py"))]
        drivers = sorted({each.driver or "" for each in host.device_pool.devices("cuda")})
        given = (setup.environment.env, variables.allowed().get("LD_LIBRARY_PATH"), drivers)
        note = cache.area("notes") / f"cuda-{cache.digest(key, recipe_digest(cell, host), code, given)}.json"
        if not (found := cache.read_json(note, Survey)):
            found = _survey(cell, setup)
            if found.code and not found.missing:
                cache.write_json(note, found)
        return found

    key = ("survey", setup.environment.id, setup.image_id, cell.sdk.folder)
    return host.once(key, remembered)


def require_libraries(cell: Cell, setup: Setup, host: Host) -> None:
    """An environment that reprogrid made must be whole. The user's may lack what their models never use."""
    if not (lack := missing_libraries(cell, setup, host)):
        return
    label, source = setup.environment.label, cell.release.source
    if source.index or source.conda:
        raise Unstartable(
            f"{label} {lack}", "Add them to its source in sdk.yaml, or to the row's 'requires'."
        )
    text = f"{label} {lack}. A model that needs them will fail."
    host.once(text, lambda: host.observer.warn(text))


def missing_libraries(cell: Cell, setup: Setup, host: Host) -> str | None:
    missing = survey(cell, setup, host).missing if cell.row.need.kind == "cuda" else {}
    listed = ", ".join(f"{name} ({why})" for name, why in sorted(missing.items()))
    return f"cannot load these CUDA libraries: {listed}" if missing else None


def gpu_model(cell: Cell, setup: Setup, host: Host, chosen: str | None = None) -> str | None:
    """The model to lease, or None if any will do. Raises Blocked if no GPU that fits the row can run it."""
    model = chosen or cell.device_model
    if cell.row.need.kind != "cuda":
        return model
    devices = fitting(host.device_pool.devices("cuda"), cell.row.need, model)
    build = _build(cell, setup, host)
    obstacles = {each.model: next(cuda_support.obstacles(build, each), None) for each in devices}
    if not (able := [each for each in devices if not obstacles[each.model]]):
        found = list(dict.fromkeys(filter(None, obstacles.values())))
        causes = "; ".join(cause for cause, _ in found)
        raise Blocked(f"{setup.environment.label} cannot run here: {causes}", found[0][1])
    best = [each for each in able if not cuda_support.compiled_on_first_use(build, each)] or able
    return model if len(best) == len(devices) else best[0].model


def too_new(cell: Cell, setup: Setup, host: Host, device: Device) -> str | None:
    """Why a release that failed its smoke test on this GPU cannot be blamed for it."""
    if device.kind != "cuda":
        return None
    names = " and ".join(cuda_support.compiled_on_first_use(_build(cell, setup, host), device))
    gpu = f"{device.model} (compute capability {device.compute_capability})"
    return f"there is only PTX for {gpu} in {names}, which the driver must compile" if names else None


def _build(cell: Cell, setup: Setup, host: Host) -> CudaBuild:
    found, source = survey(cell, setup, host), cell.release.source
    if source.toolkit or source.conda == "cuda-nvcc":
        return CudaBuild(cuda=".".join(cell.release.version.split(".")[:2]), driver=found.driver)
    majors = found.cuda or _named_in_packages(cell.sdk.recipe.module, setup.environment.packages)
    return CudaBuild(
        cuda=_with_minor(min(majors), found) if majors else None,
        cudnn=max(found.cudnn, default=None),
        code={cell.sdk.name if name == "own" else f"its {name}": each for name, each in found.code.items()},
        driver=found.driver,
    )


def _with_minor(major: int, found: Survey) -> str:
    """Before CUDA 11, each minor version had its own runtime and needed its own driver."""
    runtimes = [name.removeprefix("libcudart.so.") for name in found.loaded]
    return next((each for each in runtimes if major < 11 and each.startswith(f"{major}.")), str(major))


def _named_in_packages(module: str | None, packages: Mapping[str, str]) -> list[int]:
    """For an SDK that links nothing and says it in a name, as jax-cuda12-plugin and cupy-cuda12x do."""
    named = [re.match(rf"{re.escape(module)}-cu(?:da)?(1\d)", name) for name in packages if module]
    return [int(each[1]) for each in named if each]


def _survey(cell: Cell, setup: Setup) -> Survey:
    recipe, environment = cell.sdk.recipe, setup.environment
    listing = str((cell.sdk.folder / recipe.cuda_libraries).resolve()) if recipe.cuda_libraries else None
    told = variables.for_params({"module": recipe.module, "listing": listing})
    job = Job(
        python=environment.python,
        task=Task(script="run.py"),
        device=HOST_CPU,
        timeout=TIMEOUT,
        env=environment.env | recipe.env | cell.release.source.env | told,
        reads=(*environment.folders, *filter(None, [listing])),
        copy=_FOLDER,
    )
    with attempt(job, setup.runner) as finished:
        seen = finished.observation
    answers = [line for line in seen.log.splitlines() if line.startswith('{"')]
    if seen.ran_through and answers:
        return msgspec.json.decode(answers[-1], type=Survey)
    said = one_line(seen.exception or seen.reason or seen.signal or seen.ending)
    if not seen.was_tested:
        raise (Blocked if seen.ending == "blocked" else Broken)(said)
    if seen.phase == "import" or not listing:
        return Survey()  # the smoke test has the last word, or the scenario is about just that
    raise Unstartable(
        f"the CUDA libraries of {environment.label} could not be checked: {said}",
        "Check 'cuda_libraries' in its sdk.yaml, or `reprogrid clean` that environment.",
    )
