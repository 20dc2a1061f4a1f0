"""The environment variables that a scenario's code may see. A CI runner's tokens are not among them."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
# Some processors need OPENBLAS_* for an old numpy to compute correctly.
_ANYWHERE = ("OPENBLAS_", "TZ")
_THIS_MACHINE = ("PATH", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH")
_SECRET = re.compile(
    r"TOKEN(?!IZER|S)|SECRET|PASS(W|PHRASE|$)|CREDENTIAL|AUTH(?!OR_)|(^|_)(API)?KEY(_|$)|(^|_)PAT$", re.I
)
# These belong to the environment or the job that reprogrid itself runs in.
_NOT_INHERITED = re.compile(
    r"(REPROGRID|CONDA|GITHUB|ACTIONS|COV_CORE|XDG|UV|PYTEST_XDIST)_.*|PYTEST_(CURRENT_TEST|VERSION)|VIRTUAL_ENV.*"
    r"|PYTHON(HOME|EXECUTABLE|USERBASE|STARTUP|INSPECT|PYCACHEPREFIX)|TE?MP|(OLD)?PWD|(CUDA|NVIDIA)_VISIBLE_DEVICES"
)


def of_the_shell() -> dict[str, str]:
    """For a command that the user has typed, which may depend on any of them. Secrets are left out."""
    return {
        name: value
        for name, value in os.environ.items()
        if not (_SECRET.search(name) or _NOT_INHERITED.fullmatch(name) or re.search(r"://[^/\s]*@", value))
    }


def allowed(*, in_container: bool = False) -> dict[str, str]:
    passed = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_ANYWHERE) or (name in _THIS_MACHINE and not in_container)
    }
    return {**passed, **NO_TELEMETRY, "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"}


def for_params(params: Mapping[str, Any]) -> dict[str, str]:
    single = {
        "REPROGRID_PARAM_" + re.sub(r"\W", "_", name.upper()): value
        if isinstance(value, str)
        else json.dumps(value)
        for name, value in params.items()
    }
    return {"REPROGRID_PARAMS": json.dumps(params), **single}
