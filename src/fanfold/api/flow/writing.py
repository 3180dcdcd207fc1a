"""Writes a built workflow as the text of a workflow file."""

import re
from typing import Any

from fanfold.api.building import Draft, with_nested_steps
from fanfold.base.exact import check_form
from fanfold.base.shape import NotJson
from fanfold.document.callables import call_name, is_importable
from fanfold.errors import InputError

_SAFELY_BARE = re.compile(r"[A-Za-z_][\w.]*(:[\w.]+| -> [\w.]+)?", re.ASCII)


def as_yaml(draft: Draft) -> str:
    import yaml

    if functions := draft.functions:
        node_id, name = next(iter(functions))
        raise InputError(f"the {name} of '{node_id}' is a function, where a workflow file needs an expression")
    for node_id, value in draft.constants.items():
        try:
            check_form(value)
        except NotJson as error:
            raise InputError(error.describe(f"the fixed value of '{node_id}'")) from None
    mapping = draft.copy_of_mapping()
    for node_id, node in with_nested_steps(mapping):
        if "credentials" in node:
            raise InputError(f"'{node_id}' takes credentials, which a workflow file passes in `args` with $credential")
        if "call" in node and not is_importable(node["call"]):
            raise InputError(
                f"the function of '{node_id}' cannot be imported by name, so a workflow file cannot call it; "
                "define it with `def` at the top of a module other than the script that is running"
            )
        if "call" in node:
            node["call"] = call_name(node["call"])

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def quoted_if_in_doubt(dumper: Dumper, text: str) -> yaml.Node:
        # PyYAML writes YAML 1.1, in which 1e3 needs no quotes; a workflow file would read a number.
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if _SAFELY_BARE.fullmatch(text) else '"')

    Dumper.add_representer(str, quoted_if_in_doubt)
    return yaml.dump(mapping, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1000)
