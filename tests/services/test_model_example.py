"""Runs the example that calls a model, through the real `openai` client."""

import json
import subprocess
import sys
from pathlib import Path

from support.http_server import Reply, serve

EXAMPLE = Path(__file__).parents[2] / "examples/python/classify.py"


def test_a_budget_stops_it_a_higher_one_finishes_it_and_no_text_is_paid_for_twice(folder):
    paid = []

    def model(request):
        if len(server.requests) == 1:
            return Reply({"error": {"message": "slow down"}}, 429, {"retry-after-ms": "50"})
        paid.append(text := json.loads(request.body)["messages"][0]["content"].split()[-1])
        message = {"role": "assistant", "content": json.dumps({"topic": text, "is_urgent": text == "t3"})}
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        return Reply({"choices": choices, "usage": {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 50}})

    def classify(budget):
        env = folder.env | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
        return subprocess.run([sys.executable, EXAMPLE, str(budget), *paths], env=env, capture_output=True, text=True)

    paths = [folder.write(f"{number}.txt", f"t{number % 10}").name for number in range(15)]
    with serve(model) as server:
        stopped = classify(400)
        assert (stopped.returncode, stopped.stdout, len(paid)) == (1, "", 4)
        assert "pool 'tokens' has spent 300.5 of its budget of 400" in stopped.stderr
        finished = classify(1000)
    assert finished.stdout.splitlines() == [f"{n}.txt topic='t{n % 10}' is_urgent={n % 10 == 3}" for n in range(15)]
    assert sorted(paid) == [f"t{number}" for number in range(10)]
