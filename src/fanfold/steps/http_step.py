"""The `http` step type."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from fanfold.base.values import Json
from fanfold.document import kinds
from fanfold.document.model import MASK
from fanfold.document.node_types import StepSettings
from fanfold.document.settings import optional, required
from fanfold.plan.model import Plan, PlanNode
from fanfold.steps.types import BoundStep, StepType, Surroundings

if TYPE_CHECKING:  # aiohttp is slow to import, and checking a workflow does not need it.
    from fanfold.steps.http.client import HttpClient


class HttpStep(StepType):
    class Settings(StepSettings):
        """Makes an HTTP request, and gives the response's body."""

        rivals = ("json", "body")
        default_timeout = 60.0

        url: kinds.Url = required("The address to request.")
        method: kinds.Method = optional("The request's method: GET, or POST if it has `json` or `body`.")
        query: kinds.Members = optional("Parameters to add to the URL.")
        headers: kinds.Members = optional("The request's headers.")
        json_: kinds.Value = optional("A value to send as JSON.")
        body: kinds.Value = optional("Text to send as it is.")
        full: kinds.Flag = optional("Give {status, headers, body} instead of only the body.", False)
        to: kinds.Path = optional("Save the body to this file, and give {path, bytes}.")
        timeout: kinds.Duration = optional("How long one attempt may take.", "60s")

    _client: HttpClient | None = None

    def bind(self, node: PlanNode, plan: Plan, run: Surroundings) -> BoundStep:
        from fanfold.steps.http.client import HttpClient

        self._client = self._client or HttpClient()
        written_path = partial(_saved_path, node.settings.get("full", False)) if "to" in node.settings else None
        return BoundStep(partial(self._client.request, writer=run.writer), can_crash=False, written_path=written_path)

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()


def _saved_path(is_full: bool, output: Json) -> str | None:
    """A `to` that comes out as null saves nothing, and the output is then the body."""
    saved = output["body"] if is_full else output
    is_saved = type(saved) is dict and saved.keys() == {"path", "bytes"} and type(saved["path"]) is str
    return saved["path"] if is_saved and MASK not in saved["path"] else None
