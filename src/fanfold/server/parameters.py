"""What several routes take in their bodies and queries."""

from typing import Annotated

from fastapi import Query
from pydantic import AfterValidator, BaseModel, ConfigDict

Filter = Annotated[str | None, AfterValidator(lambda text: text or None)]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most rows in a page.")]


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)
