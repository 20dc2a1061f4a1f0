"""The release and device of a PyTorch, JAX or LiteRT report, whose forms describe the whole machine."""

import ast
import re
from collections.abc import Iterator, Sequence

from reprogrid.drafting import prose
from reprogrid.drafting.environment import release_of
from reprogrid.drafting.script import PastedScript
from reprogrid.support import versions

Lines = Sequence[str]

# Each SDK's distribution.
FRAMEWORKS = {"torch": "torch", "jax": "jax", "litert": "ai-edge-litert"}

_NAMES = {
    "torch": r"(?:py)?torch",
    "jax": r"jax(?:lib)?",
    "litert": r"(?:ai[-_]edge[-_])?litert(?:[-_]nightly)?",
}
_VERSION = re.compile(
    r"(?<![\w.+/])v?([0-2]\.\d{1,2}(?:\.\d{1,2})?(?:\.?(?:dev|a|rc|post)\d+)?(?:\+\w+)?)(?![\w%]|\.\d)"
)
_FILLER = re.compile(r"(?i)\(e\.g\.[^)]*\)|\[\w+\]|\b(?:versions?|releases?|nightly|is|stable)\b|__version__")
_LINKS = (
    "",
    "in",
    "on",
    "with",
    "to",
    "from",
    "since",
    "than",
    "and",
    "or",
    "vs",
    "using",
    "until",
    "before",
    "after",
)
_GPU = r"(?<![\w.+/-])(?:GPUs?|CUDA(?! ?(?:version|toolkit|\d))|[AHV]100|RTX)\b(?![.(]\w)"
_ELSEWHERE = r"\b(?:TPUs?|MPS|XPU|NPU|Metal|Android|iOS|Tpu(?=Device))\b"
_BACKEND = re.compile(
    r"(?m)^\W{0,8}(?:jax\.devices \(.*?\):|device info:|XLA backend:|Which accelerator.*\n\s*)"
    r"(?!_No resp)(.+)"
)
_PINNED_TO_CPU = re.compile(
    r"(?i)jax_platform(?:s|_name)\W+cpu\W|CUDA_VISIBLE_DEVICES\W+(?:''|'-1')|backend='cpu'"
)


def releases_told(sentences: Lines, sdk: str) -> tuple[list[str], list[str]]:
    """The versions that the reporter's words give as failing, and as working."""
    failing: dict[bool, list[str]] = {True: [], False: []}  # by whether the SDK's name stands before it
    working = []
    for line in sentences:
        line = _FILLER.sub(" ", line)
        found = list(_versions(line, sdk))
        for number, (version, is_named, at) in enumerate(found):
            before, after = line[:at], line[at:]
            clause = (prose.clauses(before + "x")[-1] if before else "") + prose.clauses(after)[0]
            is_start = bool(re.search(r"(?i)\bfrom\W+(?:\w+\W+)?$", before) and re.search(r"\bto\b", after))
            is_start = is_start and "downgrad" not in line.lower() and number + 1 < len(found)
            is_baseline = re.search(
                r"(?i)(?:\b(?:than|compared (?:to|with)|before|downgrad\w+ .*to)\W+(?:\w+\W+)?|<=? ?)$",
                before,
            )
            if is_start or is_baseline or prose.works(clause):
                working.append(version)
            elif is_named or prose.works(clause) is False or (number and re.search(r"\bto\W+$", before)):
                failing[is_named].append(version)
    good = {release_of(each) for each in working}
    bad = [[each for each in failing[is_named] if release_of(each) not in good] for is_named in (True, False)]
    return bad[0] or bad[1], working


def _versions(line: str, sdk: str) -> Iterator[tuple[str, bool, int]]:
    """Those that stand after the SDK's name or after no name, with where each begins."""
    is_ours, has_jax = True, False
    for found in _VERSION.finditer(line):
        word = "".join(re.findall(r"([A-Za-z][\w-]*?)[^A-Za-z0-9]*$", line[: found.start()])).lower()
        is_named = re.fullmatch(_NAMES[sdk], word) is not None
        is_ours = is_named or (is_ours and word in _LINKS)
        is_plausible = found[1].count(".") >= 2 or is_named
        # jaxlib's number is not always that of its jax.
        if is_ours and is_plausible and not (word == "jaxlib" and has_jax):
            yield found[1], is_named, found.start()
        has_jax |= word == "jax"
        is_ours |= not re.match(r"\W*(?:and|or|to)\b", line[found.end() :])


def last_good(working: Sequence[str], release: str) -> str | None:
    older = [each for each in map(release_of, working) if not versions.agree(each, release)]
    older = [each for each in older if versions.sort_key(each) < versions.sort_key(release)]
    return max(older, key=versions.sort_key, default=None)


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
