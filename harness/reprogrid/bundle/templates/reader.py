"""Runs a draft bundle as its reader will, and prints what came of it as JSON. No bundle holds this file.

Its JSON file has the variables to take away and to set, and repro.py's flags or another script.
"""

import json
import os
import subprocess
import sys


def main() -> None:
    with open("reprogrid_reader.json", encoding="utf-8") as file:
        asked = json.load(file)
    os.remove("reprogrid_reader.json")
    os.remove(__file__)
    env = {name: value for name, value in os.environ.items() if not name.startswith(tuple(asked["without"]))}
    env["PATH"] = os.pathsep.join(os.get_exec_path()[1:])  # the first is the environment's, which we added
    env.update(asked["env"])
    if str(asked["script"]).endswith(".sh"):  # with the environment active
        env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env["PATH"]
        os.execve(asked["script"], [asked["script"]], env)
    if asked["script"]:  # in this very process, so that the harness sees how it ends
        os.execve(sys.executable, [sys.executable, asked["script"]], env)
    notes = os.path.join(os.environ["TMPDIR"], "imports")
    command = [sys.executable, "repro.py"] + asked["flags"] + ["--imports", notes] * asked["imports"]
    status = subprocess.call(command, env=env)
    imported = set()
    if os.path.exists(notes):
        with open(notes, encoding="utf-8", errors="replace") as file:
            imported = set(file.read().splitlines())
    print("\n" + json.dumps({"status": status, "imported": sorted(imported)}, separators=(",", ":")))


if __name__ == "__main__":
    main()
