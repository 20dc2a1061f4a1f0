"""The smoke test of an SDK that names no known-good model: it must at least import."""

import importlib
import os

importlib.import_module(os.environ["REPROGRID_PARAM_MODULE"])
