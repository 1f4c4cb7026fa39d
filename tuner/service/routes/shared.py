"""Parameters that several routes share."""

from typing import Annotated

from fastapi import Header, Query

Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Key = Annotated[str | None, Header(max_length=200)]
