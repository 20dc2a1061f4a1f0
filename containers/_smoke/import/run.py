"""The smoke test of an SDK that names no known-good model: it must at least import."""

import glob
import importlib
import importlib.util
import os
import re
import sysconfig


def modules_of(package):
    """The top-level packages that a wheel has installed, but for those that get in by mistake."""
    found = set()
    for record in glob.glob(os.path.join(glob.escape(sysconfig.get_path("platlib")), "*.dist-info/RECORD")):
        if re.sub(r"[_.]+", "-", record.split(os.sep)[-2].partition("-")[0]).lower() == package:
            with open(record, encoding="utf-8") as file:
                found.update(re.findall(r"(?m)^([A-Za-z]\w*)/__init__\.py,", file.read()))
    return found - {"test", "tests", "docs", "examples", "benchmarks", "scripts"}


module, package = os.environ["REPROGRID_PARAM_MODULE"], os.environ.get("REPROGRID_PARAM_PACKAGE")
if package and not importlib.util.find_spec(module):  # without a recipe, the module's name is a guess
    own = modules_of(package)
    module = own.pop() if len(own) == 1 else "sys"
importlib.import_module(module)
