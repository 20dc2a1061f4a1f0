"""The headings of each SDK's bug form, in its order, and the parts of a report that go under each."""

from collections.abc import Mapping
from typing import Literal

from reprogrid.scenario.sdk import Sdk

Part = Literal["symptom", "snippet", "values", "log", "window", "model", "steps", "environment"]
Form = Mapping[str, tuple[Part, ...]]  # it has every part once

DEFAULT: Form = {
    "Symptom": ("symptom", "snippet", "values", "log"),
    "Releases": ("window",),
    "To reproduce": ("steps", "model"),
    "Environment": ("environment",),
}
_TENSORFLOW: Form = {
    "System information": ("environment",),
    "Current behavior": ("symptom", "values", "window"),
    "Standalone code to reproduce the issue": ("snippet", "model", "steps"),
    "Relevant log output": ("log",),
}
# By the SDK's module, so that a project's own recipe for one of these gets its form too.
FORMS: Mapping[str, Form] = {
    "onnxruntime": {
        "Describe the issue": ("symptom", "values", "log", "window"),
        "To reproduce": ("snippet", "model", "steps"),
        "System information": ("environment",),
    },
    "cv2": {
        "System Information": ("environment",),
        "Detailed description": ("symptom", "values", "log", "window"),
        "Steps to reproduce": ("snippet", "model", "steps"),
    },
    "openvino": {
        "OpenVINO version, operating system and device": ("environment",),
        "Model used": ("model",),
        "Issue description": ("symptom", "values", "window"),
        "Step-by-step reproduction": ("snippet", "steps"),
        "Relevant log output": ("log",),
    },
    "tensorflow": _TENSORFLOW,
    "ai_edge_litert": _TENSORFLOW,  # it took over TensorFlow Lite's reports, whose form is TensorFlow's
    "torch": {
        "Describe the bug": ("symptom", "snippet", "values", "log", "window", "model", "steps"),
        "Versions": ("environment",),
    },
    "jax": {
        "Description": ("symptom", "snippet", "values", "log", "window", "model", "steps"),
        "System info (python version, jaxlib version, accelerator, etc.)": ("environment",),
    },
}


def form_of(sdk: Sdk) -> Form:
    return FORMS.get((sdk.recipe.module or "").partition(".")[0], DEFAULT)
