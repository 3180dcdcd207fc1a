"""The JSON Schema of a workflow file, for editors.

`$defs` holds one entry for each type of node, under the type's name. Its `properties` are the settings
in snake_case, and their camelCase spellings are in `patternProperties`, so a form shows each once. Its
`x-role` says whether it is a step, a split, a join or any other node, and `x-recorded` whether runs keep its output.
Only one of its `x-rivals` may be given. A setting marked `x-step` holds a step, written like a node.
One marked `x-asked` is part of what a step is asked, so it may read `$credential`.
The members of one marked `x-sent-as` are sent as they are spelled: each as `text`, or as a `form`, which may nest.
"""

from typing import Any

from fanfold.base import limits
from fanfold.document.edges import EdgeSettings
from fanfold.document.model import CREDENTIALS, ON_FAILURE, PAGES, REMIND, SCHEDULE, Policy
from fanfold.document.node_types import PagesSettings, RemindSettings, StepSettings, node_types
from fanfold.document.schedules import ScheduleSettings
from fanfold.document.settings import Settings, spellings
from fanfold.document.spelling import camel_case
from fanfold.document.top_level import PoolSettings, WorkflowSettings

_CHAIN = {"type": "string", "pattern": "->", "description": "A chain, like a -> b, c -> d or a.error -> b."}
_SENT_AS = {"http": {"query": "form", "body": "form", "headers": "text"}, "command": {"argv": "text", "env": "text"}}


def workflow_schema() -> dict[str, Any]:
    schema = _settings_schema(WorkflowSettings)
    top = schema["properties"]
    top["inputs"]["additionalProperties"] = {"type": ["object", "boolean"]}
    top["pools"]["additionalProperties"] = _settings_schema(PoolSettings)
    top[SCHEDULE] |= _settings_schema(ScheduleSettings)
    top["edges"]["items"] = {"anyOf": [dict(_CHAIN), _settings_schema(EdgeSettings)]}
    top["nodes"] |= {
        "additionalProperties": _any_node_schema(list(node_types())),
        "minProperties": 1,
        "maxProperties": limits.WORKFLOW_NODES,
    }
    for heading in ("inputs", "pools", CREDENTIALS, SCHEDULE, "ship", "edges", "layout"):
        top[heading]["type"] = [top[heading]["type"], "null"]
    schema["patternProperties"] = {f"^{camel_case(ON_FAILURE)}$": {"$ref": f"#/properties/{ON_FAILURE}"}}
    top["$schema"] = {"type": "string", "description": "Where an editor finds this schema."}
    definitions = {name: _node_schema(name, *declared) for name, declared in node_types().items()}
    for_each = definitions["for_each"]["properties"]
    for_each[PAGES] = _settings_schema(PagesSettings) | {"description": for_each[PAGES]["description"]}
    wait = definitions["wait"]["properties"]
    wait[REMIND] = _settings_schema(RemindSettings) | {"description": wait[REMIND]["description"]}
    step_types = [name for name in definitions if definitions[name]["x-role"] == "step"]
    top[CREDENTIALS]["additionalProperties"] = {"x-step": True} | _any_node_schema(step_types)
    for definition in (schema, *definitions.values()):
        _describe_nested_steps(definition, step_types)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "fanfold workflow",
        **schema,
        "$defs": definitions,
    }


def _describe_nested_steps(schema: dict[str, Any], step_types: list[str]) -> None:
    for setting in schema.get("properties", {}).values():
        if setting.get("x-step"):
            setting |= _any_node_schema(step_types)
        else:
            _describe_nested_steps(setting, step_types)


def _any_node_schema(types: list[str]) -> dict[str, Any]:
    names = [spelling for name in types for spelling in _both_spellings(name)]
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"description": "What the node does.", "enum": names}},
        "allOf": [
            {
                "if": {"required": ["type"], "properties": {"type": {"enum": _both_spellings(name)}}},
                "then": {"$ref": f"#/$defs/{name}"},
            }
            for name in types
        ],
    }


def _node_schema(name: str, model: type[Settings], policy: Policy) -> dict[str, Any]:
    schema = _settings_schema(model)
    node_type = {"description": schema.setdefault("description", ""), "enum": _both_spellings(name)}
    schema["properties"] = {"type": node_type, **schema["properties"]}
    schema["required"] = ["type", *schema.get("required", [])]
    schema["patternProperties"] = {
        f"^{spelling}$": {"$ref": f"#/$defs/{name}/properties/{setting}"}
        for spelling, setting in spellings(model).items()
        if spelling != setting
    }
    if issubclass(model, StepSettings):
        for setting in model.asked_settings():
            schema["properties"][setting]["x-asked"] = True
    for setting, form in _SENT_AS.get(name, {}).items():
        schema["properties"][setting]["x-sent-as"] = form
    if model.rivals:
        schema["x-rivals"] = list(model.rivals)
    return {"title": name, "x-role": policy.role, "x-recorded": policy.is_recorded, **schema}


def _settings_schema(model: type[Settings]) -> dict[str, Any]:
    schema = model.model_json_schema()
    del schema["title"]
    for setting in schema["properties"].values():
        setting.pop("title", None)
        if setting.get("default") is None:
            setting.pop("default", None)
    return schema | {"additionalProperties": False}


def _both_spellings(name: str) -> list[str]:
    return list(dict.fromkeys((name, camel_case(name))))
