"""The device that a script ran on. The forms of PyTorch, JAX and LiteRT describe the whole machine."""

import ast
import re
from collections.abc import Iterator, Sequence

from reprogrid.drafting import prose
from reprogrid.drafting.script import PastedScript

Lines = Sequence[str]

# Each SDK's distribution.
FRAMEWORKS = {"torch": "torch", "jax": "jax", "litert": "ai-edge-litert"}

_GPU = r"(?<![\w.+/-])(?:GPUs?|CUDA(?! ?(?:version|toolkit|\d))|[AHV]100|RTX)\b(?![.(]\w)"
_ELSEWHERE = r"\b(?:TPUs?|MPS|XPU|NPU|Metal|Android|iOS|Tpu(?=Device))\b"
_BACKEND = re.compile(
    r"(?m)^\W{0,8}(?:jax\.devices \(.*?\):|device info:|XLA backend:|Which accelerator.*\n\s*)"
    r"(?!_No resp)(.+)"
)
_PINNED_TO_CPU = re.compile(
    r"(?i)jax_platform(?:s|_name)\W+cpu\W|CUDA_VISIBLE_DEVICES\W+(?:''|'-1')|backend='cpu'"
)


def find_device(
    sdk: str, script: PastedScript | None, sentences: Lines, output: Lines, text: str
) -> str | None:
    """Where the failing code ran. `output` holds no line of the script, nor of the machine's description."""
    gpu = (
        "amd-gpu" if re.search(r"ROCM used to build PyTorch: \d|\+rocm|RocmDevice|rocm\(id", text) else "cuda"
    )
    code = (
        " ".join([ast.unparse(script.tree), *(f"{key}={value}" for key, value in script.env), ""])
        if script
        else ""
    )
    if re.search(r"(?i)edge ?tpu", "\n".join([code, *output])):
        return "coral"
    on_cpu, on_gpu = _fails_on(r"\bCPUs?\b", sentences), _fails_on(_GPU, sentences)
    needs = devices_needed(script) if script else set()
    if needs - {"cuda"} or (not on_cpu and _fails_on(_ELSEWHERE, sentences) and not (on_gpu or needs)):
        return None
    if sdk == "litert":
        return None if on_gpu or "load_delegate" in code else "cpu"
    if on_cpu and on_gpu is False:
        return "cpu"
    if needs or (on_gpu and on_cpu is False):
        return gpu
    if on_cpu or _PINNED_TO_CPU.search(code):
        return "cpu"
    if sdk == "jax":  # it computes on the accelerator without being asked
        if backends := " ".join(_BACKEND.findall(text)).lower():
            return (
                "cpu"
                if "cpu" in backends
                else gpu
                if re.search("gpu|cuda|nvidia|tesla|rocm", backends)
                else None
            )
        return gpu if on_gpu else "cpu" if script and not re.search("(?i)nvidia|cuda", text) else None
    has_choice = not script or re.search(r"(?i)cuda|accelerator|gpu", code)
    if has_choice and (
        on_gpu or any(re.search(r"device='cuda|\bcuda:\d|torch\.cuda\.\w+Tensor", line) for line in output)
    ):
        return gpu
    return "cpu" if script or re.search(r"Is CUDA available: (?:False|No)|\d\+cpu\b", text) else None


def device_told(sentences: Lines) -> str | None:
    """The one device that the reporter's words name, other than as the one that works."""
    named = [
        kind
        for kind, words in (("cpu", r"\bCPUs?\b"), ("cuda", _GPU), (None, _ELSEWHERE))
        if any(
            re.search(words, re.sub(rf"\b(?:[Nn]o|without(?: a)?) {words}", "", line)) for line in sentences
        )
        and _fails_on(words, sentences) is not False
    ]
    return named[0] if len(named) == 1 else None


def _fails_on(device: str, sentences: Lines) -> bool | None:
    """None if the reporter does not say. A device that the title names is the one that fails."""
    said = []
    for number, line in enumerate(sentences):
        for clause in prose.clauses(re.sub(r"`[^`]*[(=][^`]*`", "", line)):
            if re.search(f"(?i){device}", clause) and not re.search(r"(?i)if (?:\w+ ){0,3}available", clause):
                works = prose.works(clause)
                if re.search(rf"(?i)\b(?:not|than|compared to)(?: on| with)?(?: the| a)? {device}", clause):
                    works = True
                if works is not None or number == 0:
                    said.append(not works)
    return said[0] if said else None


def devices_needed(script: PastedScript) -> set[str]:
    """Those that the script uses without first asking whether they are there."""
    asked = {
        target.id
        for node in ast.walk(script.tree)
        if isinstance(node, ast.Assign) and _asks(node.value, set())
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    return set(_devices(script.tree, asked))


def _asks(node: ast.AST, asked: set[str]) -> bool:
    words = set(re.findall(r"\w+", ast.unparse(node)))
    return bool(words & {"is_available", "device_count", *asked})


def _devices(node: ast.AST, asked: set[str]) -> Iterator[str]:
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.If | ast.IfExp) and _asks(node.test, asked):
        gives_up = any(isinstance(each, ast.Raise) for each in ast.walk(node))
        children = children if gives_up else []
    elif isinstance(node, ast.Assert) and "cuda.is_available" in ast.unparse(node.test):
        yield "cuda"
    elif isinstance(node, ast.Compare) or (isinstance(node, ast.Call) and ast.unparse(node.func) == "print"):
        children = [each for each in children if not isinstance(each, ast.Constant | ast.JoinedStr)]
    elif isinstance(node, ast.Constant) and (
        named := re.fullmatch(r"(cuda|gpu|mps|xpu|tpu)(?::.*)?", str(node.value))
    ):
        yield named[1].replace("gpu", "cuda")
    elif isinstance(node, ast.Call) and re.search(
        r"\.cuda$|^torch\.cuda\.(?:[A-Z]|graph|synchronize)", ast.unparse(node.func)
    ):
        yield "cuda"
    for child in children:
        yield from _devices(child, asked)
