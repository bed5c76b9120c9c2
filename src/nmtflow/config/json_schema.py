"""Makes the JSON schema with which editors check and complete config.yaml.

The schema must accept all that the config accepts, so each way in which the config is lenient is
spelt out here.
"""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from nmtflow.config.corpus import CorpusEntry
from nmtflow.config.schema import Config
from nmtflow.config.section import as_list

FILE = "config.schema.json"

Schema = dict[str, Any]

_DIALECT = "http://json-schema.org/draft-07/schema#"  # The one that every editor knows.
_NULL: Schema = {"type": "null"}
_NAME: Schema = {"type": ["string", "number"]}
# Editors read YAML 1.2, in which `100_000` and `yes` are text.
_NUMERAL: Schema = {"type": "string", "pattern": r"^\s*[-+]?[\d._]+([eE][-+]?\d+)?\s*$"}
_TRUTH: Schema = {
    "type": ["string", "integer"],
    "pattern": "^([01]|[YyNnTtFf]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo]([Nn]|[Ff]{2})|[Tt][Rr][Uu][Ee]"
    "|[Ff][Aa][Ll][Ss][Ee])$",
}
_NORWEGIAN: Schema = {"const": False}


def _any_of(*choices: Schema) -> Schema:
    flat = [each for choice in choices for each in choice.get("anyOf", [choice])]
    return {"anyOf": [each for place, each in enumerate(flat) if each not in flat[:place]]}


class _Lenient(GenerateJsonSchema):
    """This generator widens each type to the spellings that the config accepts for it."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> Schema:
        return dict(_NAME)

    def int_schema(self, schema: Any) -> Schema:
        return _any_of(super().int_schema(schema), _NUMERAL)

    def float_schema(self, schema: Any) -> Schema:
        return _any_of(super().float_schema(schema), _NUMERAL, {"const": True})

    def bool_schema(self, schema: Any) -> Schema:
        return _any_of(super().bool_schema(schema), _TRUTH)

    def tagged_union_schema(self, schema: Any) -> Schema:
        return _any_of(*map(self.generate_inner, schema["choices"].values()))

    def function_before_schema(self, schema: Any) -> Schema:
        found = super().function_before_schema(schema)
        if schema["function"]["function"] is as_list:
            return _any_of(found, found["items"])
        return found

    def model_schema(self, schema: Any) -> Schema:
        found, name = super().model_schema(schema), schema["cls"].__name__
        is_corpus = issubclass(schema["cls"], CorpusEntry)
        found.pop("title")
        keys = found["properties"]
        if name == "Config":  # `directions` may stand for `source` and `target`.
            found["required"] = ["corpora"]
            found["anyOf"] = [{"required": ["source", "target"]}, {"required": ["directions"]}]
        for key, value in keys.items():
            about = {word: value.pop(word) for word in ("description", "default") if word in value}
            if not isinstance(about.get("default"), str | int | float):
                about.pop("default", None)
            others = [] if key in found.get("required", ()) else [_NULL]
            if key in ("source", "target") and not is_corpus:
                others = [_NORWEGIAN, {"type": "array"}, *others * (name == "Changes")]
            if key == "columns":
                value = {"type": ["array", "integer", "string"], "minItems": 2, "maxItems": 2}
            keys[key] = about | _any_of(value, *others)
        if is_corpus:
            return found | {"type": ["object", "string", "number"]}
        return found | {"type": ["object", "null"]} if name == "Changes" else found


def json_schema() -> Schema:
    schema = Config.model_json_schema(schema_generator=_Lenient)
    # An experiment's keys mean what the top level's do.
    for key, value in schema["$defs"]["Changes"]["properties"].items():
        if key in Config.model_fields:
            value["description"] = Config.model_fields[key].description
    return {"$schema": _DIALECT, "title": "nmtflow's config.yaml", **schema}


def text() -> str:
    """Return the schema as compact JSON with a line for each definition. Only editors read it."""
    schema = json_schema()
    definitions = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in schema.pop("$defs").items()]
    return json.dumps(schema)[:-1] + ', "$defs": {\n' + ",\n".join(definitions) + "\n}}\n"
