"""What the reporter ran, if no plain Python script: command lines, a C or C++ program, or tests."""

import ast
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from reprogrid.drafting import native
from reprogrid.drafting.blocks import Layout
from reprogrid.drafting.commands import PastedLine, is_compiler
from reprogrid.drafting.script import PastedScript

# Programs whose package has another name.
PROGRAMS = {
    r"llama-[\w-]+": "conda:llama.cpp",
    r"whisper-(?:cli|server|bench|stream)": "conda:whisper.cpp",
    r"ffmpeg|ffprobe": "conda:ffmpeg",
    r"benchmark_app|ovc": "openvino",
    r"caffe|convert_imageset": "caffe",
    r"trtexec": "tensorrt",
    r"saved_model_cli|tflite_convert": "tensorflow",
    r"torchrun": "torch",
    r"optimum-cli": "optimum",
    r"yolo": "ultralytics",
    r"f2py": "numpy",
}
_FILE = re.compile(
    r"(?:--?[\w-]+=)?([\w~./${}-]+\.(?:py|sh|onnx|ort|gguf|bin|pth?|pt2|safetensors|tflite|pb|xml|h5|keras|np[yz]|pkl"
    r"|csv|json|jsonl|ya?ml|txt|prototxt|caffemodel|gbnf|jinja|jpe?g|png|wav|mp[34]|mkv|cc?|cpp|h|hpp))"
)
_WRITES = re.compile(r">>?|-o|tee|touch|--?(?:out|save|dest|export|result|log)[\w-]*")
_FAILED_TEST = re.compile(
    r"(?:FAILED|ERROR) (?:\S*/)?([\w-]+\.py)(?:::([\w:]+))?|\S*?([\w-]+\.py)::([\w:]+)\S* FAILED"
)
_FAILED_CASE = re.compile(r"(?:FAIL|ERROR): (test\w*) \(|_{3,} (?:\w+\.)?(test\w*)\S* _{3,}")


@dataclass(frozen=True, kw_only=True)
class Program:
    files: dict[str, str]  # the text of each, by name. The first is the one to read
    keys: dict[str, str]  # of the scenario
    commands: tuple[PastedLine, ...] = ()
    source: str = ""  # in C or C++
    tests: tuple[str, ...] = ()  # the ids of those that fail
    reads: tuple[str, ...] = ()  # files that it names, and does not make
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def sdk_of(command: PastedLine) -> str | None:
    return next((sdk for name, sdk in PROGRAMS.items() if re.fullmatch(name, command.program)), None)


def find_program(
    layout: Layout, commands: Sequence[PastedLine], script: PastedScript | None, lines: Sequence[str]
) -> Program | None:
    source = native.find_source(layout)
    # A report of a Python bug may quote a C++ program too, and then gives no way to build it.
    if source and (not script or native.library_of(source) or any(map(is_compiler, commands))):
        return _native(source, commands, script)
    if script and (tests := _tests(script, commands, lines)):
        return tests
    work = [each for each in commands if each.does_work and not _runs_python(each)]
    work = [
        each for each in work if "/" not in _from_the_environment(each).words[0] and not is_compiler(each)
    ]
    if script:  # it is the failing program, unless it only prepares what one of the SDK's programs reads
        written = {each for command in work for each in _named_files(command) if each in script.source}
        work = [each for each in work if written and each.program != "torchrun"]
    return _shell(commands, script) if work else None


def _runs_python(command: PastedLine) -> bool:
    """Code that the report gives by itself, if at all."""
    is_python = re.fullmatch(r"i?python[\d.]*|pytest|jupyter", command.program)
    return bool(is_python) and command.module in (
        None,
        "pytest",
        "unittest",
        "timeit",
        "torch.utils.collect_env",
    )


def _shell(commands: Sequence[PastedLine], script: PastedScript | None, source: str = "") -> Program:
    kept = [each for each in commands if not (each.sets_up or each.downloads)]
    kept = [_from_the_environment(each) for each in kept]
    files = {}
    if script:
        named = (word for each in kept if _runs_python(each) for word in each.words if word.endswith(".py"))
        name = next(named, "").rpartition("/")[2]
        kept = kept if name else [PastedLine("python prepare.py"), *kept]
        files[name or "prepare.py"] = script.source
    reads = list(_read_files(kept, files, script.source if script else ""))
    reads += [
        each for each in re.findall(r'"([^"\n]+)"', re.sub("#include.*", "", source)) if _FILE.fullmatch(each)
    ]
    reads = [each for each in dict.fromkeys(reads) if not (script and each in script.source)]
    text = "\n".join(each.text for each in kept)
    for path in reads:  # it will lie beside the script
        text = text.replace(path, path.rpartition("/")[2])
    notes = [
        f"run.sh leaves out `{each.program}`, since a run has no network."
        for each in commands
        if each.downloads
    ]
    is_abridged = any(re.fullmatch(r"\.\.\.|<[\w -]+>", word) for each in kept for word in each.words)
    faults = {
        "Write out what the reporter left open in run.sh.": is_abridged,
        "run.sh starts a server. Make it wait until that is up, send the request, and then end it.": any(
            each.program.endswith("-server") and "--version" not in each.words for each in kept
        ),
    }
    stops = "set -e\n" * (len(kept) > 1 and not any(each.in_script for each in commands))
    return Program(
        files={"run.sh": f"#!/bin/bash\n{stops}{text}\n"} | files,
        keys={"script": "run.sh"},
        commands=tuple(kept),
        reads=tuple(each.rpartition("/")[2] for each in reads),
        faults=tuple(fault for fault, applies in faults.items() if applies),
        notes=tuple(dict.fromkeys(notes)),
    )


def _from_the_environment(command: PastedLine) -> PastedLine:
    """The reporter's own build of a program gives way to that of the release under test."""
    first = "".join(command.words[:1])
    if re.fullmatch(r"python[\d.]*", command.program):
        return PastedLine(command.text.replace(first, "python", 1))
    is_installed = sdk_of(command) or re.search(r"(?:^|/)(?:bin|tools)/[^/]+$", first)
    return PastedLine(command.text.replace(first, command.program, 1)) if is_installed else command


def _named_files(command: PastedLine) -> Iterator[str]:
    return (found[1] for found in map(_FILE.fullmatch, command.words) if found)


def _read_files(commands: Sequence[PastedLine], given: Collection[str], code: str) -> Iterator[str]:
    made = set(given)
    for command in commands:
        words = command.words
        for before, word in zip(["", *words], words, strict=False):
            if found := _FILE.fullmatch(word.lstrip(">")):
                if (
                    _WRITES.fullmatch(word.partition("=")[0] if "=" in word else before)
                    or word[0] == ">"
                    or re.match(r"out(?:put)?[\W_]", found[1])
                ):
                    made.add(found[1])
                elif found[1].removeprefix("./") not in made and found[1] not in code:
                    yield found[1]


def _native(source: str, commands: Sequence[PastedLine], script: PastedScript | None) -> Program:
    typed = next(filter(is_compiler, commands), None)
    file, line, output = native.build_line(source, typed)
    runs = [each for each in commands if not is_compiler(each) and each.program != "export"]
    runs = [PastedLine(re.sub(r"^(?:DY)?LD_LIBRARY_PATH=\S+ +", "", each.text)) for each in runs]
    if not typed:  # whatever cmake called it
        output = next((each.program for each in runs if each.does_work and "/" in each.words[0]), output)
        line = f"{line.rpartition(' ')[0]} {shlex.quote(output)}"
    runs = [
        PastedLine(e.text.replace(e.words[0], f"./{output}", 1)) if e.program == output else e for e in runs
    ]
    runs += [PastedLine(f"./{shlex.quote(output)}")] * all(each.program != output for each in runs)
    shell = _shell(runs, script, source)
    others = [each for each in (typed.words if typed else ()) if re.search(r"\.(?:cc?|cpp|cxx)$", each)][1:]
    is_known = typed or native.library_of(source)
    return Program(
        files={file: source} | shell.files,
        keys={"compile": line} | shell.keys,
        commands=shell.commands,
        source=source,
        reads=(*shell.reads, *others),
        faults=shell.faults + ("Add the libraries that it links to 'compile'.",) * (not is_known),
        notes=shell.notes,
    )


def _tests(script: PastedScript, commands: Sequence[PastedLine], lines: Sequence[str]) -> Program | None:
    """None for tests that the script calls by itself, or that need nothing but a call."""
    defined = dict(_defined_tests(script.tree.body))
    failed = [found for found in map(_FAILED_TEST.match, lines) if found]
    cases = {each[1] or each[2] for each in map(_FAILED_CASE.match, lines) if each}
    cases |= {(each[2] or each[4] or "").rpartition("::")[2] for each in failed}
    needs_a_runner = any(
        "::" in name or node.args.args or node.decorator_list for name, node in defined.items()
    )
    typed = [each for each in commands if "pytest" in (each.program, each.module)]
    if not defined or not (needs_a_runner or cases):
        return None
    named = [each[1] or each[3] for each in failed] + [file for each in typed for file in _named_files(each)]
    file = next((e for e in named if re.fullmatch(r"test_\w+\.py|\w+_test\.py", e)), "test_report.py")
    failing = [name for name in defined if name.rpartition("::")[2] in cases] or list(defined)
    return Program(
        files={file: script.uncalled},
        keys={"command": f"python -m pytest {file}"},
        tests=tuple(f"{file}::{name}" for name in failing),
    )


def _defined_tests(body: Sequence[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    for each in body:
        if isinstance(each, ast.FunctionDef) and each.name.startswith("test"):
            yield prefix + each.name, each
        elif isinstance(each, ast.ClassDef) and (
            each.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in each.bases)
        ):
            yield from _defined_tests(each.body, f"{prefix}{each.name}::")
