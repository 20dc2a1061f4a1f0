"""Load NVIDIA's libraries as an SDK would, and those that they in turn open later. No driver is needed."""

import ctypes
import mmap
import os
import re

import binaries

_DRIVER = re.compile(r"lib(cuda|nvidia-[\w-]+)\.so")
_NOT_FOUND = re.compile(r"(\S+): cannot open shared object file")
_NVIDIA = re.compile(r"lib(cu(?!rl|ps)|nv|nccl)")
_RTLD_DI_LINKMAP = 2


class Loader:
    def __init__(self, own):
        self.own = own  # the SDK's libraries, whose search paths apply when the SDK is the one that asks
        self.loaded = {}  # name -> path
        self.missing = {}  # name -> why

    def load(self, name, asker=None, beside=None):
        if name in self.loaded or name in self.missing or _DRIVER.match(name):
            return
        askers = ([asker] if asker else []) + self.own
        folders = [folder for each in askers for folder in each.rpath]
        folders += os.environ.get("LD_LIBRARY_PATH", "").split(":")
        folders += [beside] + [folder for each in askers for folder in each.runpath]
        places = [os.path.join(folder, name) for folder in folders if folder]
        path = next(filter(os.path.isfile, places), None)
        try:
            path = _open(name, path)
        except OSError as error:
            absent = _NOT_FOUND.match(str(error))
            if not absent:
                self.missing[name] = str(error)
                return
            if not _DRIVER.match(absent.group(1)):
                self.missing[absent.group(1)] = "not found"
                return
            # The loader stops at the first library that it lacks, so the others are tried one by one.
        self.loaded[name] = path or name
        if path:
            self.load_needs(path)
            for later in _opened_later(name, path):
                self.load(later, binaries.read(path), os.path.dirname(path))

    def load_needs(self, path):
        library = binaries.read(path)
        if library is None:
            self.missing[os.path.basename(path)] = "damaged"
            return
        for name in filter(_NVIDIA.match, library.needed):
            self.load(name, library)


def driver_version():
    """Of the driver's library that would be used. A compatibility package has one newer than the kernel's."""
    try:
        path = os.path.realpath(_open("libcuda.so.1", None))
    except OSError:
        return None
    found = re.search(r"\.so\.(\d{3,}[.\d]*)$", path)
    return found and found.group(1)


def _open(name, path):
    """Returns the file that serves: one that is loaded already, else `path`, else the system's."""
    try:
        library = ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        library = ctypes.CDLL(path or name)
    link_map = ctypes.POINTER(ctypes.c_char_p)()
    ctypes.CDLL("libdl.so.2").dlinfo(
        ctypes.c_void_p(library._handle), _RTLD_DI_LINKMAP, ctypes.byref(link_map)
    )
    return os.fsdecode(link_map[1])


def _opened_later(name, path):
    """cuDNN and NVRTC come in parts, which they open at first use by the names that they hold."""
    stem, _, major = name.partition(".so.")
    if stem not in ("libcudnn", "libcudnn_graph", "libnvrtc") or name == "libcudnn.so.7":
        return []
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if stem == "libnvrtc":
            return sorted({each.decode() for each in re.findall(rb"libnvrtc-builtins\.so\.\d+\.\d+", data)})
        parts = {each.decode() for each in re.findall(rb"libcudnn_[a-z_]+\.so", data)}
    return ["{}.{}".format(part, major) for part in sorted(parts)]
