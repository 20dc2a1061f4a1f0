"""What a user can see of a reprogrid, as data. `make.py` asks the release, and the tests ask this code."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from wheelhouse import wheel

HERE = Path(__file__).resolve().parent
PROJECT = HERE / "project"
EXPECTED = HERE / "expected"
LATEST = HERE / "b6e4793"  # has the same two folders, of the second release

# Records and run folders name their host.
ON_A_NAMELESS_HOST = """
import os
real = os.uname()
os.uname = lambda: os.uname_result((real[0], "lab-1", *real[2:]))
from reprogrid.cli import main
main()
"""

SIGNOFFS = {
    "go": "signoff toy --baseline 1.0 --candidate 1.1 --waive large-board --json",
    "incomplete": "signoff toy --baseline 1.0 --candidate 1.1 --json",
    "regression": "signoff toy --baseline 1.1 --candidate 2.0 --json",
    "unusable": "signoff toy --baseline 1.1 --candidate 3.0 --json",
}
JSON_COMMANDS = {
    "run": "run no-negate --release 2.0 --json",
    "list": "list --json",
    "doctor": "doctor --json",
    "ci-plan": "ci-plan",
    "bisect": "bisect wrong-double --bad 2.0 --json",
    "reduce": "reduce wrong-double --release 2.0 --good 1.1 -o reduced --json",
    "triage": "triage scenarios/no-negate/model.toy --inputs scenarios/no-negate/inputs.npz"
    " --expected scenarios/no-negate/expected.npz --sdk toy --release 1.0 -o triaged --json",
}
STATUS_COMMANDS = [
    "check",
    "run wrong-double --release 2.0",
    "run large-board",
    "run lacks-module",
    "run no-such-scenario",
    "run --no-such-flag",
    "bisect wrong-double --bad 1.1",
    "reduce wrong-double --release 1.1 -o nothing",
    "reduce large-board --release 1.0 -o nothing",
    "signoff toy --baseline 1.1 --candidate 1.1",
    "report --results no-such-folder",
    "ci-check --results no-such-folder",
]
# Their keys are the user's own, or the machine's.
FREE_FORM = ("packages", "params", "changed", "blocked")


def released(expected=EXPECTED):
    return json.loads((expected / "surface.json").read_text())


def copy_project(folder, project=PROJECT):
    return Path(shutil.copytree(project, folder / "project", ignore=shutil.ignore_patterns("__pycache__")))


def variables(scratch, python=sys.executable):
    """The stand-in SDK runs on `python`. No cache, lease or engine of the machine plays a part."""
    return {
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "REPROGRID_CACHE": str(scratch / "cache"),
        "REPROGRID_LEASES": str(scratch / "leases"),
        "DOCKER_HOST": f"unix://{scratch}/no-engine",
        "COLUMNS": "120",
    }


def own_index(scratch):
    """The variables with which three releases of `helper` are all that can be installed."""
    for version in ("1.0", "2.0", "3.0"):
        wheel(scratch / "wheels", "helper", version)
    unset = {name: None for name in os.environ if name.startswith(("UV_", "PIP_"))}
    return unset | {
        "PIP_CONFIG_FILE": os.devnull,
        "UV_NO_CONFIG": "1",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(scratch / "wheels"),
        "REPROGRID_CONDA_CHANNEL": (scratch / "no-channel").as_uri(),
    }


def command_line(folder, env, program=(sys.executable, "-m", "reprogrid")):
    """A function that runs one reprogrid command in `folder`."""

    def cli(command):
        done = subprocess.run(
            [*program, *command.split()],
            cwd=folder,
            env={name: value for name, value in (os.environ | env).items() if value is not None},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return cli


def assert_kept(then, now, place=""):
    """All of `then` is in `now`, which may have more keys, and may be an object with attributes."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(value, now[key] if isinstance(now, dict) else getattr(now, key), f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for number, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{place}[{number}]")
    else:
        assert now == then, place


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def keys(value, path=""):
    """The path of every key at any depth, such as `cells.history.run`."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    found = set()
    for key, item in value.items() if isinstance(value, dict) else ():
        found |= {path + key} | (set() if key in FREE_FORM else keys(item, f"{path}{key}."))
    # An attempt leaves this out where memory happened not to grow.
    return {key for key in found if not key.endswith("observations.growth_mib")}


def commands(cli):
    return re.findall(r"^  ([a-z][\w-]*)  ", cli("--help").stdout.partition("Commands:")[2], re.MULTILINE)


def flags(cli, command):
    """Each spelling of each option: `--json`, `--results=` if it takes a value, and `--runner=local`."""
    text = cli(f"{command} --help").stdout.partition("Options:")[2].partition("Commands:")[0]
    accepted, required = set(), set()
    for entry in re.split(r"\n  (?=-)", text)[1:]:
        names, value = re.match(r"(-[\w-]+(?:(?:,| /) -[\w-]+)*)(?: (\S+))?", entry).groups()
        choices = value.strip("<>[]").split("|") if value and "|" in value else []
        for name in re.findall(r"-[\w-]+", names):
            accepted |= {name + ("=" if value else ""), *(f"{name}={choice}" for choice in choices)}
            if re.search(r"required\]", entry):
                required.add(name)
    return {"accepted": sorted(accepted), "required": sorted(required)}


def schema_keys(cli, name):
    """The keys and fixed values that a file may have, by path, since definitions may be renamed."""
    schema = json.loads(cli(f"schema {name}").stdout)
    accepted, required = set(), set()

    def walk(node, path, within=()):
        if "$ref" in node and node["$ref"] not in within:  # a switch holds switches
            walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path, (*within, node["$ref"]))
        accepted.update(f"{path[:-1]}={value}" for value in node.get("enum", ()))
        required.update(path + key for key in node.get("required", ()))
        for key, inner in node.get("properties", {}).items():
            accepted.add(path + key)
            walk(inner, f"{path}{key}.", within)
        for inner in [*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items")]:
            if isinstance(inner, dict):
                walk(inner, path, within)

    walk(schema, "")
    return {"accepted": sorted(accepted), "required": sorted(required)}


def python_names():
    """Each public callable's arguments."""
    import reprogrid
    import reprogrid.nox

    found = {name: getattr(reprogrid, name) for name in reprogrid.__all__}
    found["nox.add_sessions"] = reprogrid.nox.add_sessions
    for name, method in inspect.getmembers(reprogrid.Observer, inspect.isfunction):
        if not name.startswith("_"):
            found[f"Observer.{name}"] = method
    return {name: _arguments(function) for name, function in found.items()}


def _arguments(function):
    every = inspect.signature(function).parameters.values()
    named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {
        "positional": [each.name for each in every if each.kind < each.KEYWORD_ONLY],
        "accepted": [each.name for each in named],
        "required": [each.name for each in named if each.default is each.empty],
    }
