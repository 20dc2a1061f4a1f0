"""Runs a script, and compares the arrays that it saves with those that it saved on a good release.

compare_saved.json names the script and has the rules, and compare_saved.npz has the arrays. Or it names a
`file` that the script writes, which must match its `pattern`, or else be like compare_saved.good.
"""

import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List

HERE = Path(os.path.abspath(__file__))


def run(script: Path, interpreter: "List[str]", outputs: Path) -> None:
    os.environ["REPROGRID_OUTPUTS"] = str(outputs)
    if interpreter:
        subprocess.check_call(interpreter + [str(script)])
        return
    sys.argv = [str(script)]
    sys.path.insert(0, str(script.parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as ended:
        if ended.code:
            raise


def saved(folder: Path) -> "Dict[str, Any]":
    import numpy

    arrays = {}
    for file in folder.rglob("*.np[yz]"):
        name, loaded = str(file.relative_to(folder).with_suffix("")), numpy.load(str(file))
        arrays.update(
            {name: loaded} if file.suffix == ".npy" else {name + "/" + k: loaded[k] for k in loaded}
        )
    return arrays


def arrays_in(file: Path) -> "Dict[str, Any]":
    import numpy  # only now, since the script may have to set things up first

    loaded = numpy.load(str(file))
    return {"array": loaded} if isinstance(loaded, numpy.ndarray) else dict(loaded)


def other_arrays(got: "Dict[str, Any]", want: "Dict[str, Any]", rules: "Dict[str, Any]") -> "List[str]":
    from supervisor.verdict.compare import Rules, compare, type_of

    declared = [{"name": name, "dtype": type_of(want[name]), "kind": "tensor"} for name in want]
    wrong = compare(
        {name: got[name] for name in want if name in got}, want, Rules(declared=declared, **rules)
    )
    return [each.text for each in wrong]


def other_file(file: Path, asked: "Dict[str, Any]") -> "List[str]":
    if not file.is_file():
        return [file.name + " is missing"]
    if asked["pattern"]:
        is_right = re.search(asked["pattern"], file.read_bytes().decode(errors="replace"), re.MULTILINE)
        return [] if is_right else ["nothing in {} matches {}".format(file.name, asked["pattern"])]
    good = HERE.with_suffix(".good")
    if file.suffix in (".npy", ".npz"):
        return other_arrays(arrays_in(file), arrays_in(good), asked["rules"])
    return [] if file.read_bytes() == good.read_bytes() else [file.name + " has other bytes"]


def main() -> None:
    asked = json.loads(HERE.with_suffix(".json").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        if "file" in asked:
            run(HERE.parent / asked["script"], asked["interpreter"] or [sys.executable], Path(folder))
            wrong = other_file(Path(asked["file"].replace("$REPROGRID_OUTPUTS", folder)), asked)
        else:
            run(HERE.parent / asked["script"], asked["interpreter"], Path(folder))
            wrong = other_arrays(saved(Path(folder)), arrays_in(HERE.with_suffix(".npz")), asked["rules"])
    for each in wrong:
        print("changed answers: " + each)
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
