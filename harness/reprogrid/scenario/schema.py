"""JSON Schemas for editors, made from the types that validate the files."""

from typing import Any

import msgspec

from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import ScenarioFile
from reprogrid.scenario.sdk import SdkFile

FORMATS = {"scenario": ScenarioFile, "sdk": SdkFile, "lab": Lab}


def json_schema(name: str) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(FORMATS[name])}
