"""Find out, without a GPU, what a build of an SDK needs of CUDA. The last line printed is JSON.

The parameter `module` names the SDK. `listing` may name a file whose function `opened(folder)` gives the
libraries that the SDK opens on a GPU: NVIDIA's by name, and its own by path.
"""

import glob
import importlib.util
import json
import os
import re
import runpy

import binaries
import loader

PARTS = {"cuBLAS": "libcublas", "cuDNN": "libcudnn"}
_RUNTIME = re.compile(r"libcu(?:dart|blas)(?:-\w+)?\.so\.(\d+)")


def own_libraries(folder):
    """Those of its package, and of its namesakes, such as tensorflow_core or jax_cuda12_plugin."""
    found = {}
    for package in [folder, *glob.glob(glob.escape(folder) + "_*")]:
        for parent, subfolders, names in os.walk(package):
            subfolders[:] = [name for name in subfolders if name not in ("include", "__pycache__")]
            paths = [os.path.join(parent, name) for name in names if re.search(r"\.so[.\d]*$", name)]
            found.update((path, binaries.read(path)) for path in paths)
    return {path: library for path, library in found.items() if library}


def code_of(libraries):
    return {
        "machine_code": sorted({number for each in libraries for number in each.machine_code}),
        "ptx": sorted({number for each in libraries for number in each.ptx}),
    }


def majors(pattern, names):
    return sorted({int(found.group(1)) for found in map(pattern.match, names) if found})


def survey(folder, listing):
    own = own_libraries(folder) if folder else {}
    opener = loader.Loader(list(own.values()))
    linked = {name for each in own.values() for name in each.needed}
    if listing and folder:
        names = runpy.run_path(listing)["opened"](folder)
    else:
        names = sorted(name for name in linked if name.startswith(tuple(PARTS.values())))
    for name in names:
        if os.path.isabs(name):
            opener.load_needs(name)  # a plugin may crash unless its host loads it
        else:
            opener.load(name)
    code = {"own": code_of(own.values())}
    for title, stem in PARTS.items():
        paths = [path for name, path in opener.loaded.items() if name.startswith(stem)]
        code[title] = code_of([each for each in map(binaries.read, paths) if each])
    asked = linked.union(opener.loaded, opener.missing)
    return {
        "cuda": majors(_RUNTIME, asked),
        "cudnn": majors(re.compile(r"libcudnn\.so\.(\d+)"), asked),
        "loaded": sorted(opener.loaded),
        # Without a listing, the SDK may have a way of finding them that is not known here.
        "missing": opener.missing if listing else {},
        "code": code,
        "driver": loader.driver_version(),
    }


def main():
    params = json.loads(os.environ["REPROGRID_PARAMS"])
    spec = importlib.util.find_spec(params["module"].partition(".")[0]) if params["module"] else None
    folder = next(iter(spec.submodule_search_locations or []), None) if spec else None
    print("\n" + json.dumps(survey(folder, params["listing"])))


if __name__ == "__main__":
    main()
