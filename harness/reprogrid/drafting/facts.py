"""The SDK, release and device that a report shows. Where it shows none, or several, the answer is None."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from reprogrid.drafting.environment import describes_the_machine
from reprogrid.drafting.failure import HARMLESS
from reprogrid.drafting.packages import names_of
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import InReports, Sdk
from reprogrid.support import versions

Lines = Sequence[str]
Known = Mapping[str, InReports]

# It has no recipe until a draft needs one.
_TENSORRT = InReports(
    names=r"tensorrt|trt", prints=r"\[TRT\]|\[TensorRT[\] ]|nvinfer1::|libnvinfer|\] Error Code \d+: "
)
_DEVICES = {
    "ncs2": r"\bNCS ?2\b|Compute Stick 2|Myriad ?X",
    "ncs": r"\bNCS\b(?! ?2)|Compute Stick(?! 2)|Myriad ?2",
    "cuda": r"cudaSuccess|cudaError|(?i:cuda (?:runtime )?(?:error|failure|out of memory))|CUDA_ERROR|\[TRT\]"
    r"|CU(?:DNN|BLAS)_STATUS|CUDAExecutionProvider|providers[/\\]cuda|\bcuda:\d|\.cu:\d|Forward_gpu"
    r"|nvinfer1::"
    r"|\[TensorRT[\] ]|Created (?:TensorFlow )?device.*GPU:\d|replica:0/task:0/device:GPU|Using GPUs",
    "intel-gpu": r"clDNN|intel_gpu|\[GPU\] |Device used for inference\W+GPU",
    "amd-gpu": r"hipError|HIP error|ROCMExecutionProvider|MIOpen",
    "coral": r"(?i:edge ?tpu)",
    "cpu": r"MKLDNNPlugin|intel_cpu|providers[/\\]cpu|CPUExecutionProvider|Forward_cpu|\[CPU\] |Use CPU\."
    r"|replica:0/task:0/device:CPU|Device used for inference\W+CPU|Execution Provider\W+Default CPU",
}
_NEAR = 12  # lines around the failing one
_VERSION = r"v?(\d{1,4}(?:\.\d{1,8}){1,3})(?!\.?\d)"
# What stands between a name and its version: a form's heading, or the padding of a package list.
_LABEL = (
    r"(?:[ _.*]{0,8}version(?:__| or Commit ID| \([^)\n]{0,40}\))?[\s*:=>`'\"(|]{0,12}"
    r"|[ \t*:(_|-]{0,40}(?:==?|=> ?)?)"
)
_SINCE_UPGRADING = re.compile(r"(?i)\b(?:since|after)\b[^.\n]{0,30}?\b(?:upgrad|updat)\w* (?:from \S+ )?to\b")
_ANOTHER_RELEASE = re.compile(
    r"(?i)\b(?:work(?:s|ed)|fine|fixed|gone|resolved|no (?:error|problem)|(?:up|down)grad|updat|requires)"
)


def known_in_reports(sdks: Iterable[Sdk]) -> Known:
    known = {each.name: each.recipe.in_reports for each in sdks if each.recipe.in_reports}
    return known | {"tensorrt": known.get("tensorrt", _TENSORRT)}


def find_sdk(
    lines: Lines, at: int | None, modules: Collection[str], known: Known, package: str | None = None
) -> str | None:
    """Reports name many frameworks. The one that failed is the one whose output is nearest the failure.

    `package` is the likeliest of all packages. It comes before an SDK that is merely named.
    """
    anchor = len(lines) if at is None else at
    prints = {name: re.compile("|".join(many(marks.prints))) for name, marks in known.items()}
    for number in sorted(range(len(lines)), key=lambda n: abs(n - anchor)):
        if found := lines[number] and [name for name, each in prints.items() if each.search(lines[number])]:
            outranked = {name for each in found for name in many(known[each].outranks)}
            return min(found, key=outranked.__contains__)
    text = "\n".join(lines)
    imported = [
        name for name, marks in known.items() if any(re.fullmatch(marks.names, each) for each in modules)
    ]
    forms = [name for name, marks in known.items() if marks.form and re.search(marks.form, text, re.M)]
    unlisted = "\n".join(line for line in dict.fromkeys(lines) if not describes_the_machine(line)).lower()
    named, in_title = (
        [name for name, marks in known.items() if re.search(rf"\b(?:{marks.names})\b", place)]
        for place in (unlisted, unlisted.strip().partition("\n")[0])
    )
    # A script that imports two compares them, and the form or the title tells whose bug it is.
    for hint in (imported, forms, in_title if imported else [package] if package else [], named):
        if sdk := _only([name for name in hint if name in imported or not imported]):
            return sdk
    return None


def find_releases(lines: Lines, sdk: str, known: Known) -> list[str]:
    """Every release that might be the failing one."""
    text = "\n".join(line for line in lines if not _ANOTHER_RELEASE.search(_SINCE_UPGRADING.sub("", line)))
    names = known[sdk].names if sdk in known else names_of(sdk)
    found = re.findall(rf"(?i)(?<![a-z])(?<!build )(?:{names}){_LABEL}{_VERSION}", text)
    if sdk == "opencv" and (printed := re.findall(rf"OpenCV\({_VERSION}", text)):
        found = [each for each in found if versions.agree(each, printed[0])]
    elif sdk == "tensorrt":
        builds = [
            re.findall(r"TensorRT v(\d)(\d)(\d\d)\]", text),
            re.findall(r"TensorRT v(\d\d)(\d\d)(\d\d)\]", text),
        ]
        found += [".".join(str(int(part)) for part in each) for some in builds for each in some]
    elif sdk == "openvino":
        found = [_without_build_number(each) for each in found]
    longest_first = sorted(set(found), key=lambda each: (-len(each), each))
    kept: list[str] = []
    for version in longest_first:
        if not any(versions.agree(version, other) for other in kept):
            kept.append(version)
    return sorted(kept, key=versions.sort_key)[:8]


def find_device(lines: Lines, at: int | None) -> str | None:
    """What the failing lines show, or else the only device in the whole report."""
    places = [] if at is None else [lines[at : at + 1], lines[max(0, at - _NEAR) : at + _NEAR]]
    return _only(next(filter(None, map(devices_shown, [*places, lines])), []))


def devices_shown(lines: Lines) -> list[str]:
    text = "\n".join(line for line in lines if not (_is_cuda_noise(line) or describes_the_machine(line)))
    return [kind for kind, marks in _DEVICES.items() if re.search(marks, text)]


def _is_cuda_noise(line: str) -> bool:
    """TensorFlow prints CUDA errors where there is no GPU at all."""
    return ("CUDA_ERROR" in line or "cuInit" in line) and HARMLESS.search(line) is not None


def _without_build_number(version: str) -> str:
    """Since its wheels began, OpenVINO's installers name a build where its releases have a small number."""
    numbers = versions.split(version)[0]
    if numbers[0] < 2021 or len(numbers) < 3:
        return version
    return ".".join(map(str, numbers[: 2 if numbers[2] > 20 else 3]))


def _only(choices: list[str]) -> str | None:
    return choices[0] if len(choices) == 1 else None
