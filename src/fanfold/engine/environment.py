"""The variables that a try reads with `$env`. They are recorded for its resume, but for the password in a URL."""

import os

from fanfold.base.values import decode, encode
from fanfold.document.model import MASK
from fanfold.errors import Conflict, InputError
from fanfold.plan.reads import names_read
from fanfold.plan.workflow import Workflow
from fanfold.steps.secrets import without_url_passwords


def environment_for(workflow: Workflow) -> dict[str, str]:
    values = {name: os.environ[name] for name in names_read(workflow.plan, "env") if name in os.environ}
    for name, value in values.items():
        if value.encode(errors="replace").decode() != value:
            raise InputError(f"the environment variable {name} is not UTF-8 text, so $env cannot read it")
    return values


def as_recorded(environment: dict[str, str]) -> dict[str, str]:
    return dict(decode(without_url_passwords(encode(environment))))


def with_passwords(recorded: dict[str, str], workflow: Workflow) -> dict[str, str]:
    masked = [name for name, value in recorded.items() if f":{MASK}@" in value]
    now = environment_for(workflow) if masked else {}
    for name in masked:
        if as_recorded(now).get(name) != recorded[name]:
            raise Conflict(f"the run read {name} as {recorded[name]}; set it to that again, with its password")
    return recorded | {name: now[name] for name in masked}
