"""ONNX Runtime. Options: `optimization`, `disabled_optimizers`, `config`, or any SessionOptions field."""

import copy
import os
import re
from collections import Counter

from . import _checks, _nesting, _onnxruntime_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

    from ..inference import Arrays, Context, Infer

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "amd-gpu": "ROCMExecutionProvider",
}
_KINDS = {provider: kind for kind, provider in PROVIDERS.items()}
_FIELD = re.compile(r'"(name|op_name|provider)" *: *"(.*?)" *[,}]')
# A model of one Relu node.
RELU = bytes.fromhex(
    "08043a350a0e0a0178120179220452656c753a001201675a0f0a0178120a0a08"
    "080112040a020801620f0a0179120a0a08080112040a02080142040a001009"
)
_DISABLED_BY_CONFIG = "optimization.disable_specified_optimizers"
_UNKNOWN = "this onnxruntime has no {} '{}', and would ignore it. Correct the option {}."
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


def import_sdk() -> str:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return str(onnxruntime.__version__)


def warm_up() -> None:
    """The first session registers every operator, which takes longer than a small model's whole run."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    onnxruntime.InferenceSession(RELU, settings, providers=[PROVIDERS["cpu"]])


def load(context: "Context") -> "Infer":
    import onnxruntime

    if context.device not in PROVIDERS:
        context.blocked("the onnxruntime probe runs on: " + ", ".join(sorted(PROVIDERS)))
    if context.device == "cuda" and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    extra = _disabled_optimizers(onnxruntime, context)
    settings = _settings(onnxruntime, context)
    # A node that the provider lacks goes to the CPU without a word. The first inference's profile tells.
    unread = [True] if context.device != "cpu" and not context.measured else []
    if unread:
        settings.enable_profiling = True
    session = onnxruntime.InferenceSession(
        context.model, settings, providers=[PROVIDERS[context.device]], **extra
    )
    session.disable_fallback()  # or a failed inference is silently repeated on the CPU
    used = session.get_providers()[0]
    context.ran_on(_KINDS.get(used, used))
    if used == PROVIDERS["cuda"]:
        # Before 1.18 there is no such option, and it is always on.
        options = session.get_provider_options() if hasattr(session, "get_provider_options") else {}
        is_on = options.get(used, {}).get("use_tf32", "1") != "0"
        context.computed_in("tf32" if is_on and context.allows_tf32 else "single")
    names = [output.name for output in session.get_outputs()]
    layers = {each.name: _nesting.layers(each.type) for each in session.get_inputs()}
    containers = {name: kinds for name, kinds in layers.items() if kinds}

    def infer(feeds: "Arrays") -> "Arrays":
        # Strings go in as Python objects, as they do from an application.
        feeds = {
            name: array.astype(object) if array.dtype.kind == "U" else array for name, array in feeds.items()
        }
        outputs = session.run(names, _nesting.nested(feeds, containers) if containers else feeds)
        if unread and unread.pop():
            context.nodes_ran_on(_placement(context, session.end_profiling()))
        # An input that comes out again may be a view of an array that is about to be freed.
        return {
            name: copy.deepcopy(value) if containers or name in feeds else value
            for name, value in zip(names, outputs)
        }

    return infer


def _placement(context: "Context", profile: str) -> "Dict[str, int]":
    """Copies between devices are not the model's nodes, and a node in a loop counts once."""
    try:
        with open(profile, encoding="utf-8", errors="replace") as file:
            # Not as JSON: nodes' names are written as they are, quotation marks and all.
            events = [dict(_FIELD.findall(line)) for line in file if '"provider"' in line]
    except OSError as error:
        context.broken("onnxruntime wrote no profile to tell where the nodes ran: {}".format(error.strerror))
    nodes = {
        (each.get("name"), each["provider"])
        for each in events
        if "provider" in each and not each.get("op_name", "").startswith("Memcpy")
    }
    return dict(Counter(_KINDS.get(provider, provider) for _, provider in nodes))


def _disabled_optimizers(onnxruntime: "Any", context: "Context") -> "Dict[str, Any]":
    given = context.options.pop("disabled_optimizers", [])
    if not _checks.are_names(given):
        context.broken("the option disabled_optimizers takes a list of names, not {!r}".format(given))
    names = {given} if isinstance(given, str) else set(given)
    if names and "disabled_optimizers" not in onnxruntime.InferenceSession.__init__.__code__.co_consts:
        context.broken("this onnxruntime is too old for the option disabled_optimizers")

    def start_session() -> object:
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level, settings.intra_op_num_threads = 0, 1
        return onnxruntime.InferenceSession(RELU, settings, providers=[PROVIDERS[context.device]])

    config = context.options.get("config")
    listed = str(config.get(_DISABLED_BY_CONFIG, "")).split(";") if isinstance(config, dict) else []
    for name in sorted(names.union(filter(None, listed))):
        if not _onnxruntime_names.is_optimizer(onnxruntime, name, start_session):
            context.broken(
                _UNKNOWN.format("optimiser", name, "disabled_optimizers" if name in names else "config")
            )
    return {"disabled_optimizers": names} if names else {}


def _settings(onnxruntime: "Any", context: "Context") -> "Any":
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = context.threads
    if context.screened and hasattr(settings, "add_session_config_entry"):
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for name, value in context.options.items():
        try:
            if name == "optimization":
                settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[value])
            elif name == "config":
                for key, entry in value.items():
                    if not _onnxruntime_names.is_config_key(onnxruntime, key):
                        context.broken(_UNKNOWN.format("key", key, "config"))
                    # A switch is on only if it is "1".
                    text = str(int(entry) if isinstance(entry, bool) else entry)
                    settings.add_session_config_entry(key, text)
            else:
                setattr(settings, name, value)
        except (AttributeError, KeyError, TypeError):
            context.broken("onnxruntime does not take the option {}: {!r}".format(name, value))
    return settings
