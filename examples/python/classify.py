"""Label documents with a model, within its two rates and a budget, and never pay for the same text twice.

OPENAI_API_KEY=... python classify.py TOKEN_BUDGET notes/*.txt
"""

import sys
from pathlib import Path

import openai
from pydantic import BaseModel

import fanfold

client = openai.OpenAI(max_retries=0)


class Label(BaseModel):
    topic: str
    is_urgent: bool


def classify(text: str) -> Label | None:
    messages: list[openai.types.chat.ChatCompletionMessageParam] = [{"role": "user", "content": f"Label this: {text}"}]
    reply = client.chat.completions.parse(model="gpt-4o-mini", messages=messages, response_format=Label)
    if reply.usage:
        fanfold.current_step().spend("tokens", reply.usage.total_tokens)
    return reply.choices[0].message.parsed


budget, *paths = sys.argv[1:]
requests, tokens = fanfold.Pool("requests", rate="500/m"), fanfold.Pool("tokens", rate="200000/m", budget=int(budget))
texts = [Path(path).read_text(encoding="utf-8-sig") for path in paths]
try:
    labels = fanfold.map(
        classify, texts, pools={requests: 1, tokens: lambda text: len(text) / 4 + 100},
        cache="30d", retries=5, no_retry=openai.BadRequestError, run_id="classify",
    )  # fmt: skip
except fanfold.Stopped as stopped:
    sys.exit(str(stopped))
for path, label in zip(paths, labels, strict=True):
    print(path, label)
