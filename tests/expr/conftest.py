"""A scope of plain values, and evaluating against one."""

from dataclasses import dataclass, field

import pytest

from fanfold.expr import ExpressionError, compile_expression


@dataclass
class PlainScope:
    input: object = None
    variables: dict = field(default_factory=dict)
    acc: object = None
    outputs: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    columns: dict = field(default_factory=dict)

    def item(self):
        return 21

    def index(self):
        return 3

    def run(self):
        return {"id": "run-1", "input": {"city": "Oslo"}}

    def output(self, node_id):
        return self.outputs.get(node_id)

    def tally(self, node_id):
        return {"total": len(node_id)}

    def secret(self, name):
        if name not in self.secrets:
            raise ExpressionError(f"the environment variable {name} is not set")
        return self.secrets[name]

    def hide(self, texts):
        pass

    def step(self):
        return {"attempt": 2}


@pytest.fixture
def scope():
    return PlainScope


@pytest.fixture
def evaluate():
    def run(source, input=None, **variables):
        return compile_expression(source).evaluate(PlainScope(input, variables))

    return run
