"""The names that a snippet defines and lacks, and the imports that reporters take for granted."""

import ast
import builtins
import sys

_MODULES = ("torch", "torchvision", "torchaudio", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "cv2")
_CONVENTIONS = {
    **{name: f"import {name}" for name in (*_MODULES, "onnx", "onnxruntime", "pytest")},
    **{
        name: f"from jax import {name}" for name in ("lax", "jit", "vmap", "pmap", "grad", "jacfwd", "jacrev")
    },
    **{
        name: f"from typing import {name}"
        for name in ("Any", "Callable", "Dict", "List", "Optional", "Tuple")
    },
    "np": "import numpy as np",
    "onp": "import numpy as onp",
    "pd": "import pandas as pd",
    "tf": "import tensorflow as tf",
    "ort": "import onnxruntime as ort",
    "ov": "import openvino as ov",
    "jnp": "import jax.numpy as jnp",
    "jsp": "import jax.scipy as jsp",
    "jr": "import jax.random as jr",
    "eqx": "import equinox as eqx",
    "nnx": "from flax import nnx",
    "F": "import torch.nn.functional as F",
    "nn": "from torch import nn",
    "optim": "from torch import optim",
    "Tensor": "from torch import Tensor",
    "DataLoader": "from torch.utils.data import DataLoader",
    "Interpreter": "from ai_edge_litert.interpreter import Interpreter",
    "partial": "from functools import partial",
    "dataclass": "from dataclasses import dataclass",
    "Path": "from pathlib import Path",
}
_WITH_JAX = {"nn": "import flax.linen as nn", "random": "from jax import random"}
# Other modules of the standard library have the names of common variables: `code`, `token`, `select`.
_STANDARD = ("math", "os", "sys", "time", "timeit", "functools", "itertools", "copy", "io", "gc", "random")
_STANDARD_TOO = ("traceback", "warnings", "pickle", "tempfile", "json", "operator", "threading", "unittest")


def defined(tree: ast.AST) -> set[str]:
    """In any scope: telling scopes apart would only find a few more scripts that end in `error` anyway."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
    return names


def used(tree: ast.AST) -> set[str]:
    return {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


def lacking(tree: ast.AST) -> set[str]:
    names = defined(tree)
    return set() if "*" in names else used(tree) - names - {*dir(builtins), "__file__"}


def conventional_imports(tree: ast.AST) -> dict[str, str]:
    """The import for each lacking name that has a usual meaning."""
    names = used(tree) | imported(tree)
    known = {name: f"import {name}" for name in (*_STANDARD, *_STANDARD_TOO)} | _CONVENTIONS
    if names & {"jax", "jnp", "lax"} and "torch" not in names:
        known |= _WITH_JAX
    return {name: known[name] for name in sorted(lacking(tree)) if name in known}


def imported(tree: ast.AST) -> set[str]:
    """The top-level modules, but for the standard library's."""
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
