"""Whatever torch.jit.load and torch.export.load return."""

import functools
import sys

from ..hooks import after_import
from ..recording import ModelFiles, source_of, tag, tagged, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterator, Tuple

    from ..recording import Watching


def attach(torch: "Any") -> None:
    watch(torch.jit, "load", _load_script)
    for name in ("freeze", "optimize_for_inference"):
        watch(torch.jit, name, _derive)
    after_import("torch.export", lambda export: watch(export, "load", _load_program))


def _files(f: "Any", name: str) -> "Any":
    """A generator, since an open file is read from where it stood before the call."""
    start = f.tell() if hasattr(f, "read") else None
    result = yield
    if start is None:
        return ModelFiles({name: source_of(f)}, name), result
    if not start and isinstance(getattr(f, "name", None), str) and hasattr(f, "raw"):
        return ModelFiles({name: f.name}, name), result
    end = f.tell()
    f.seek(start)
    try:
        return ModelFiles({name: f.read()}, name), result
    finally:
        f.seek(end)


def _load_script(f: "Any", *_: "Any", **__: "Any") -> "Watching":
    files, module = yield from _files(f, "model.pt")
    # Only now, so that a program which loads no TorchScript runs its own without a detour.
    watch(sys.modules["torch"]._C.ScriptMethod, "__call__", _call_method)
    _follow(module, files)


def _follow(module: "Any", files: ModelFiles) -> None:
    """A module keeps each method that it has once handed out."""
    tag(module, files)
    for name in module._c._method_names():
        if not name.startswith("_"):
            tag(getattr(module, name), (files, {} if name == "forward" else {"method": name}, {}))


def _derive(mod: "Any", *_: "Any", **__: "Any") -> "Watching":
    result = yield
    if tagged(mod):
        _follow(result, tagged(mod))


def _call_method(*arguments: "Any", **keywords: "Any") -> "Watching":
    method = arguments[0]
    if tagged(method):
        names = [each.name for each in method.schema.arguments[1:]]
        yield from _inference(tagged(method), dict(zip(names, arguments[1:]), **keywords))


def _load_program(f: "Any", *_: "Any", **__: "Any") -> "Watching":
    files, program = yield from _files(f, "model.pt2")
    watch(type(program), "module", _module)
    tag(program, files)


def _module(program: "Any", *_: "Any", **__: "Any") -> "Watching":
    module = yield
    if not tagged(program):
        return
    torch, known = sys.modules["torch"], (tagged(program), {}, {})  # type: Any, Any
    given = [each.arg for each in program.graph_signature.input_specs if each.kind.name == "USER_INPUT"]
    layout, plain = program.call_spec.in_spec, type(module).forward
    is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._dynamo.is_compiling

    def call(*arguments: "Any", **keywords: "Any") -> "Watching":
        flat = sys.modules["torch.fx._pytree"].tree_flatten_spec((arguments[1:], keywords), layout)
        constants = [hasattr(each, "value") for each in given]
        yield from _inference(known, {a.name: b for a, b, fixed in zip(given, flat, constants) if not fixed})

    # Each such module has a class of its own.
    watch(type(module), "forward", call)
    watched = type(module).forward

    @functools.wraps(plain)
    def forward(*arguments: "Any", **keywords: "Any") -> "Any":
        """torch.compile must not trace the recorder."""
        return plain(*arguments, **keywords) if is_compiling() else watched(*arguments, **keywords)

    type(module).forward = forward
    tagged(program).run_by("torch", options={}, device="cpu")  # so that it is listed, even if only compiled


def _inference(known: "Any", values: "Dict[str, Any]") -> "Watching":
    torch = sys.modules["torch"]
    files, options, by_device = known
    leaves = dict(each for name, value in values.items() for each in _leaves(name, value))
    tensors = [each for each in leaves.values() if isinstance(each, torch.Tensor)]
    # Proxies and fake tensors stand for no values.
    is_real = all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in tensors)
    if torch.jit.is_tracing() or not is_real or any(hasattr(each, "tracer") for each in leaves.values()):
        return
    device = next((each.device.type for each in tensors if each.device.type != "cpu"), "cpu")
    if device not in by_device:
        by_device[device] = files.run_by("torch", options=options, device=device)
    if by_device[device]:
        yield from by_device[device].inference(
            [tuple(each.shape) for each in tensors],
            lambda: {name: _array(torch, value) for name, value in leaves.items()},
        )


def _leaves(name: str, value: "Any") -> "Iterator[Tuple[str, Any]]":
    """The tensors of a list, a tuple or a dictionary are x[0], x[1] or x[key]."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield "{}[{}]".format(name, key), each
    elif isinstance(value, (list, tuple)) and any(hasattr(each, "shape") for each in value):
        yield from _leaves(name, dict(enumerate(value)))
    elif value is not None:
        yield name, value


def _array(torch: "Any", value: "Any") -> "Any":
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().cpu()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy()
