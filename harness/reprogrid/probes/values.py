"""Keeps a script's top-level variables: plain data as JSON, arrays as .npy files and tables as .csv files."""

import ast
import json
import os
import re
import runpy
import sys
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Mapping

    from .notes import Notes

_MOST_ITEMS = 200000  # in one variable
_MOST_BYTES = 256 << 20  # of all arrays and tables
_MOST_FILES = 500
_DEEPEST = 12
_IPYTHONS = ("In", "Out")
# These are called for their effect, and return a count or a status.
_EFFECTS = re.compile(r"print|write\w*|collect|seek|truncate|system|call|send\w*|nice|umask|alarm|set\w+")


class _NoData(Exception):
    """Such as a function, a model or an open file."""


class _TooLargeToKeep(Exception):
    pass


class Values:
    def __init__(self, notes: "Notes", prefix: str) -> None:
        self._notes, self._prefix = notes, prefix
        self._bytes = self._files = self._items = 0

    def run(self, path: str) -> "Dict[str, Any]":
        """As runpy does. A prompt would show the value of each bare expression, so those are kept too."""
        with open(path, "rb") as file:
            tree = compile(file.read(), path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)  # type: Any
        bare = [each for each in tree.body if isinstance(each, ast.Expr) and _may_be_an_answer(each.value)]
        if not bare:
            return runpy.run_path(path, run_name="__main__")
        for each in bare:
            call = ast.parse("_reprogrid_keep({})".format(each.lineno), mode="eval").body  # type: Any
            for node in ast.walk(call):
                ast.copy_location(node, each)
            call.args.append(each.value)
            each.value = call
        code, given = compile(tree, path, "exec", dont_inherit=True), {"_reprogrid_keep": self._keep_bare}
        return dict(vars(runpy)["_run_module_code"](code, given, "__main__", pkg_name="", script_name=path))

    def _keep_bare(self, line: int, value: "Any") -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if value is not None:
                self._keep("line {}".format(line), value, 0)

    def keep(self, variables: "Mapping[str, Any]") -> None:
        shells = _IPYTHONS if "get_ipython" in variables else ()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for name, value in sorted(variables.items(), key=lambda item: str(item[0])):
                if not str(name).startswith("_") and name not in shells:
                    self._keep(self._prefix + str(name), value, 0)

    def _keep(self, name: str, value: "Any", depth: int) -> None:
        self._items = 0
        try:
            if not self._keep_in_a_file(name, value):
                self._notes.add("value", name=name, data=self._plain(value, 0))
        except _NoData:  # though it may hold some, as a list of arrays does
            fields = _fields(value)
            for key, each in list(fields.items())[:_MOST_FILES] if depth < 3 else ():
                self._keep("{}.{}".format(name, key), each, depth + 1)
            for number, each in enumerate(value[:_MOST_FILES] if _is_list(value) and depth < 3 else ()):
                self._keep("{}[{}]".format(name, number), each, depth + 1)
        except _TooLargeToKeep:
            self._notes.add("unobserved", what="variable:" + name, why="it is too large to keep")
        except Exception as error:  # any library's, of an object that will not be read
            self._notes.add("unobserved", what="variable:" + name, why=repr(error)[:200])

    def _keep_in_a_file(self, name: str, value: "Any") -> bool:
        if _is_a(value, "pandas", "DataFrame", "Series"):
            table = value.to_frame() if value.ndim == 1 else value
            table.to_csv(self._file(name, ".csv", 16 * table.size))
            return True
        array = _array(value)
        if array is None or not array.ndim or array.dtype.kind not in "biufcSU":
            return False
        sys.modules["numpy"].save(self._file(name, ".npy", array.nbytes), array)
        return True

    def _file(self, name: str, suffix: str, size: int) -> str:
        if self._bytes + size > _MOST_BYTES or self._files >= _MOST_FILES:
            raise _TooLargeToKeep
        self._bytes, self._files = self._bytes + size, self._files + 1
        file = "value-{}-{}{}".format(os.getpid(), self._files, suffix)
        self._notes.add("value", name=name, file=file)
        return os.path.join(self._notes.folder, file)

    def _plain(self, value: "Any", depth: int) -> "Any":
        self._items += 1 + (len(value) // 20 if isinstance(value, str) else 0)
        if self._items > _MOST_ITEMS:
            raise _TooLargeToKeep
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if depth > _DEEPEST:
            raise _NoData
        if _is_list(value):
            return [self._plain(each, depth + 1) for each in value]
        if isinstance(value, (set, frozenset)):
            return sorted((self._plain(each, depth + 1) for each in value), key=json.dumps)
        if isinstance(value, dict):
            return {str(self._plain(k, depth + 1)): self._plain(v, depth + 1) for k, v in value.items()}
        if isinstance(value, complex):
            return [value.real, value.imag]
        array = _array(value)
        if array is None or (array.ndim and array.dtype.kind in "biufc") or array.dtype.char in "gG":
            raise _NoData
        if array.size > _MOST_ITEMS:
            raise _TooLargeToKeep
        return self._plain(
            array.astype(str).tolist() if array.dtype.kind in "mMS" else array.tolist(), depth + 1
        )


def _may_be_an_answer(node: "Any") -> bool:
    if isinstance(node, ast.Call):
        return not _EFFECTS.fullmatch(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))
    return any(isinstance(each, ast.Name) for each in ast.walk(node))  # and no docstring


def _is_list(value: "Any") -> bool:
    return isinstance(value, (list, tuple))


def _fields(value: "Any") -> "Mapping[Any, Any]":
    if hasattr(type(value), "__dataclass_fields__") or _is_a(value, "types", "SimpleNamespace"):
        return getattr(value, "__dict__", {})
    if isinstance(value, dict):
        return {k: v for k, v in value.items() if not re.search(" at 0x", str(k))}
    return {}


def _is_a(value: "Any", module: str, *names: str) -> bool:
    """Without importing what the script has not."""
    kinds = [getattr(sys.modules.get(module), name, None) for name in names]  # type: List[Any]
    return any(isinstance(kind, type) and isinstance(value, kind) for kind in kinds)


def _array(value: "Any") -> "Any":
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return None
    if _is_a(value, "torch", "Tensor"):
        value = value.detach().cpu()
        is_narrow = re.search("bfloat|float8", str(value.dtype))
        return (value.float() if is_narrow else value).numpy()
    kinds = [("numpy", "ndarray"), ("numpy", "generic"), ("tensorflow", "Tensor"), ("jax", "Array")]
    kinds += [("PIL.Image", "Image"), ("pandas", "Index"), ("pandas.api.extensions", "ExtensionArray")]
    if not any(_is_a(value, module, name) for module, name in kinds):
        return None
    array = numpy.asarray(value)
    return array.astype("float32") if re.match("bfloat|float8", array.dtype.name) else array
