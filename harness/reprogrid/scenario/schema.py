"""JSON Schemas for editors, made from the types that validate the files."""

from typing import Any

import msgspec

from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import ScenarioFile
from reprogrid.scenario.sdk import SdkFile

FORMATS = {"scenario": ScenarioFile, "sdk": SdkFile, "lab": Lab}


def json_schema(name: str, **of_higher_layers: type) -> dict[str, Any]:
    schema = msgspec.json.schema((FORMATS | of_higher_layers)[name])
    for definition in schema["$defs"].values():
        for field in definition["properties"].values():
            # msgspec loses, for a mapping's values, that text may be written as a bare number.
            if field.get("additionalProperties") == {"type": "string"}:
                field["additionalProperties"] = {"type": ["string", "number", "boolean"]}
            # It loses the same for one text or a list of them.
            choices = field.get("anyOf", [])
            if {"type": "string"} in choices:
                for items in [each["items"] for each in choices if each.get("items") == {"type": "string"}]:
                    items["type"] = ["string", "number", "boolean"]
                    choices[choices.index({"type": "string"})] = dict(items)
            # YAML 1.1 takes 1e-3 for text.
            for choice in field.get("anyOf", [field]):
                if choice.get("type") == "number":
                    choice |= {"type": ["number", "string"], "pattern": r"^[0-9.]+([eE][-+]?[0-9]+)?$"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
