"""Ask and tell, for a program in any language."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from tuner._common.limits import check_nesting
from tuner.objective.outcome import LONGEST_ERROR
from tuner.service.guard import Caller
from tuner.service.routes.shared import Key, Limit, Offset
from tuner.service.searches import Searches, SearchRequest, SearchSummary, Stored, Told

EXAMPLE = {"space": {"rate": {"low": 0.001, "high": 1, "log": True}, "depth": [2, 4, 8]}}


class Asked(BaseModel):
    """Without a trial, the search is done, or else it waits for others: ask again shortly."""

    trial: int | None
    params: dict[str, Any] | None
    done: bool


class Score(BaseModel):
    """Without a score, or with an error, the trial has failed."""

    model_config = ConfigDict(extra="forbid")

    trial: int = Field(ge=0)
    score: float | None = Field(None, allow_inf_nan=False)
    error: str | None = Field(None, max_length=LONGEST_ERROR)


class Receipt(BaseModel):
    counted: bool  # false if the trial had been told already
    done: bool


class SearchStatus(SearchSummary):
    budget: int
    told: int
    pending: int
    done: bool
    best: Told | None


def search_routes(searches: Searches) -> APIRouter:
    router = APIRouter(prefix="/searches", tags=["searches"])

    async def visible(search_id: str, user: Caller) -> Stored:
        if not (found := searches.find(search_id, user.limit)):
            raise HTTPException(404, "There is no such search.")
        return found

    Visible = Annotated[Stored, Depends(visible)]

    @router.post("", status_code=201)
    def start_search(
        request: Annotated[SearchRequest, Body(examples=[EXAMPLE])],
        user: Caller,
        idempotency_key: Key = None,
    ) -> SearchSummary:
        """A repeated request with the same Idempotency-Key gives the first one's search."""
        check_nesting(dict(request))
        return searches.add(request, user.name, idempotency_key or None)

    @router.get("")
    def list_searches(user: Caller, limit: Limit = 1000, offset: Offset = 0) -> list[SearchSummary]:
        """Newest first."""
        return [*searches.newest(user.limit)[offset : offset + limit]]

    @router.get("/{search_id}")
    def follow_search(stored: Visible) -> SearchStatus:
        """How far it is, and its best trial."""
        with searches.held(stored) as hosted:
            finished, best = hosted.search.finished, hosted.search.best
            number = next((n for n, trial in finished.items() if trial is best), None)
            return SearchStatus(
                **stored.model_dump(include=set(SearchSummary.model_fields)),
                budget=hosted.plan.budget,
                told=len(finished),
                pending=hosted.out,
                done=hosted.done,
                best=None if number is None else hosted.told(number),
            )

    @router.post("/{search_id}/ask")
    def ask(stored: Visible) -> Asked:
        """A setting to try. If it is not told within the lease, it is handed out again."""
        with searches.held(stored) as hosted:
            if (number := hosted.ask()) is None:
                return Asked(trial=None, params=None, done=hosted.done)
            return Asked(trial=number, params=hosted.params(number), done=False)

    @router.post("/{search_id}/tell")
    def tell(stored: Visible, given: Score) -> Receipt:
        """A trial's score. It is on the disk when the answer comes."""
        with searches.held(stored) as hosted:
            return Receipt(
                counted=hosted.tell(given.trial, given.score, given.error), done=hosted.done
            )

    @router.get("/{search_id}/trials")
    def list_trials(stored: Visible, limit: Limit = 10_000, offset: Offset = 0) -> list[Told]:
        """Those that were told, in that order."""
        with searches.held(stored) as hosted:
            return list(map(hosted.told, [*hosted.search.finished][offset : offset + limit]))

    @router.delete("/{search_id}", status_code=204)
    def delete_search(stored: Visible) -> None:
        """What MLflow has of it stays."""
        searches.delete(stored)

    return router
