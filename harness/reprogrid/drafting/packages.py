"""The package that a report is about, where that has no recipe."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile

from reprogrid.drafting import native
from reprogrid.drafting.commands import PastedLine
from reprogrid.drafting.program import PROGRAMS, Program, sdk_of
from reprogrid.drafting.releases import releases_told
from reprogrid.scenario.any_package import CONDA, sdk_name
from reprogrid.scenario.package import parse_requirement, pin, to_install
from reprogrid.support.distributions import distribution_of, is_well_known, module_of

Lines = Sequence[str]

_WITH_VERSION = re.compile(
    r"(?i)(?<![\w./-])([a-z][\w.-]{1,40}?)[`*]*(?:\.__version__| version)?[\s:=*`(]+"
    r"[vb]?(\d+\.\d+(?:\.\d+)*|\d{4,5})\b"
)
_IN_A_STACK = re.compile(r"-packages[/\\]+(\w+)[/\\]")
_TOOLS = ("pytest", "setuptools", "ipython", "ipykernel", "python", "pip")
# Programs and libraries that people know by a name which the index lacks.
_ON_CONDA = {sdk.removeprefix(CONDA): sdk for sdk in PROGRAMS.values() if sdk.startswith(CONDA)}


def names_of(sdk: str) -> str:
    """A pattern for what people call a package."""
    name = sdk.removeprefix(CONDA)
    plain = re.sub(r"^lib|-(?:cpp|dev)$", "", name) if sdk.startswith(CONDA) else name
    forms = {
        name,
        plain,
        module_of(name),
        {"onnxruntime": "onnx-runtime", "torch": "pytorch"}.get(plain, plain),
    }
    programs = [pattern for pattern, each in PROGRAMS.items() if each == sdk]
    return "|".join([*("[-_. ]".join(re.split(r"[-_.]", each)) for each in sorted(forms)), *programs])


def with_versions(sentences: Lines) -> dict[str, list[str]]:
    """The well-known packages that are given with a version, as in "onnx 1.13.1" or "sklearn: 1.5.0"."""
    found: dict[str, list[str]] = {}
    for word, version in (each for line in sentences for each in _WITH_VERSION.findall(line)):
        name = str(distribution_of(word) or word.lower().replace("_", "-"))
        if is_well_known(name) and version.count(".") > 1 and version not in found.setdefault(name, []):
            found[name].append(version)
    return found


def installed(commands: Sequence[PastedLine]) -> Iterator[tuple[str, str | None]]:
    """What the reporter's pip and conda lines name, with the version if one is pinned."""
    for words in (each.words for each in commands if each.sets_up):
        is_conda = words[0] in ("conda", "mamba", "micromamba")
        is_pip = {"pip", "pip3", "uv"} & {*takewhile(lambda word: word != "install", words)}
        for word in to_install(words) if is_conda or is_pip else ():
            if is_conda:
                word = re.sub(r"^conda-forge::", "", re.sub(r"(?<![=<>])=+([^=]+).*", r"==\1", word))
            if (found := parse_requirement(word)) and not found.url:
                name = CONDA + re.split("[=<>]", word)[0].lower() if is_conda else found.name
                yield name, pin(found.specifier)


def by_program(program: Program | None, commands: Sequence[PastedLine]) -> str | None:
    """The SDK that a header or the name of a program settles."""
    if program and program.source:
        library = native.library_of(program.source)
        return library.sdk if library else None
    return next(filter(None, map(sdk_of, reversed(commands))), None) if program else None


def find_package(
    modules: Collection[str],
    commands: Sequence[PastedLine],
    sentences: Lines,
    lines: Lines,
    recipes: Mapping[str, str],
) -> tuple[str, bool] | None:
    """The likeliest, and whether it is the one whose upgrade is blamed. `recipes` has patterns for names.

    Anyone can publish a name, so one that is not well known must be given with a version or installed.
    """
    versioned = {word.lower() for line in sentences for word, _ in _WITH_VERSION.findall(line)}
    named = [name for name, _ in installed(commands)]
    run = [(each.module or each.program).partition(".")[0] for each in commands if each.does_work]
    stack = [each for line in lines for each in _IN_A_STACK.findall(line) if distribution_of(each)]

    def package(module: str) -> str | None:
        own = (each for each in named if module_of(each.removeprefix(CONDA)) == module.replace("-", "_"))
        known = (distribution_of(module) or "").partition("<")[0]
        return known or next(own, None) or (module if module.lower() in versioned else None)

    score: Counter[str] = Counter()
    for weight, names in (
        (2, {package(each) for each in (*modules, *run)}),
        (1, {package(each) for each in (*stack[:1], *stack[-1:])}),
        (1, {*with_versions(sentences), *(_ON_CONDA.get(each) for each in versioned)}),
        (1, {each for each in named if not is_well_known(each.removeprefix(CONDA))}),
    ):
        for name in {sdk_name(each) for each in names if each and each.removeprefix(CONDA) not in _TOOLS}:
            score[str(name)] += weight
    upgraded = set()
    for name in score:
        pattern = rf"(?i)(?<![\w-])(?:{recipes.get(name) or names_of(name)})(?![\w-])"
        about = [line for line in sentences if re.search(pattern, line)]
        if releases_told(about, recipes.get(name) or names_of(name), name)[1]:
            upgraded.add(name)
        in_title = bool(sentences) and re.search(pattern, sentences[0]) is not None
        # Nearly every script imports numpy, so that says the least.
        score[name] = 2 * (score[name] + 2 * in_title + 4 * (name in upgraded)) - 3 * (name == "numpy")
    ranked = score.most_common(2)
    if not ranked or (ranked[1:] and ranked[0][1] == ranked[1][1]):
        return None
    return ranked[0][0], upgraded == {ranked[0][0]}
