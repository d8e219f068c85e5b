"""The review queue."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta, Struct
from pydantic import Field

from likewise.answers.json import Candidate, Row, lookup_results
from likewise.catalog.entry import Entry
from likewise.catalog.review_store import Count, State
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.indexes import ROW_EXAMPLE
from likewise.http.routes.lookups import QUERY_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.matching.decisions import encode
from likewise.matching.results import Found
from likewise.options import Candidates, ColumnMap, Decision, NoOptions, Shown
from likewise.service.service import Service


class ReviewPage(Shown):
    candidates: Candidates = 5
    state: State = Field("waiting", description="Which items to list.")
    limit: int = Field(1000, ge=0, le=10_000, description="At most this many. With 0, only the counts.")
    offset: int = Field(0, ge=0, le=10**9, description="How many to skip.")


class NextReviews(Shown):
    """How many items are wanted, and by whom."""

    candidates: Candidates = 5
    limit: int = Field(10, ge=0, le=1000, description="At most this many.")
    seconds: float = Field(300, gt=0, le=86_400, description="For how long nobody else is given them.")
    reviewer: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="Whoever gives the same name again gets their items again, and lets go of those that do not fit.",
    )
    skip: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...] = Field(
        (), max_length=10_000, description="The ids of items that are not wanted."
    )


class QueuedReview(Struct):
    id: int
    member: Annotated[
        Any, Meta(description="Null for an input. Else the key of a row that may not belong with its `candidates`.")
    ]
    row: Annotated[Row, Meta(description="The input's compared values. Send it in a decision, with `on` and `map`.")]
    on: Sequence[str]
    map: Annotated[ColumnMap | None, Meta(description="Null unless one value of the input stands for several columns.")]
    seen: Annotated[int, Meta(description="How many queued rows it stands for.")]
    queued_at: datetime
    claimed_until: Annotated[datetime | None, Meta(description="Null while anybody may be given it.")]
    decision_id: Annotated[int | None, Meta(description="The decision that has taken it off the queue.")]
    decision: Annotated[Decision, Meta(description="What a lookup says of it now.")]
    candidates: list[Candidate]


class ReviewCounts(Struct):
    waiting: int
    decided: Annotated[int, Meta(description="A person has answered.")]
    settled: Annotated[int, Meta(description="Nobody has, but a lookup no longer has doubts.")]


class ReviewList(Struct):
    """Those that teach most come first."""

    total: Annotated[int, Meta(description="How many items wait, or have the `state` that was asked for.")]
    claimed: Annotated[int, Meta(description="How many of the waiting items somebody has been given.")]
    items: ReviewCounts
    rows: Annotated[ReviewCounts, Meta(description="The same, counted in the rows that the items stand for.")]
    reviews: list[QueuedReview]


def _shown(service: Service, entry: Entry, items: Sequence[Any], options: Shown) -> list[QueuedReview]:
    shown, now = {}, time.time()
    for asked in service.reviews.ask(entry, items, options.candidates, options.explain):
        results = lookup_results(Found(asked.queries, asked.index, asked.matches), 0, len(asked.items))
        rows = asked.queries.to_rows()
        for item, member, row, result in zip(asked.items, asked.members(), rows, results, strict=True):
            shown[item.id] = QueuedReview(
                item.id,
                member,
                row,
                asked.matches.columns,
                asked.options.map,
                item.seen,
                _time(item.queued),
                _time(item.claimed_until) if item.claimed_until > now else None,
                item.decision,
                result.decision,
                result.candidates,
            )
    return [shown[item.id] for item in items]


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def _listed(reviews: list[QueuedReview], counts: Mapping[State, Count], state: State = "waiting") -> bytes:
    items = ReviewCounts(**{str(name): count.items for name, count in counts.items()})
    rows = ReviewCounts(**{str(name): count.rows for name, count in counts.items()})
    return encode(ReviewList(counts[state].items, counts["waiting"].claimed, items, rows, reviews))


async def list_reviews(call: Call[ReviewPage], service: Service) -> Answer:
    """List the rows that wait for a review

    A fuzzy lookup with `queue` has left them. Listing claims nothing.
    """
    entry, page = service.catalog.get(call.name), call.options

    def work() -> Answer:
        items, counts = service.reviews.store.page(entry.record, page.state, page.limit, page.offset)
        return call.reply.of([_listed(_shown(service, entry, items, page), counts, page.state)])

    return await call.read(work)


async def next_reviews(call: Call[NextReviews], service: Service) -> Answer:
    """Take some rows to review

    Nobody else is given them for a while. A decision on an item's `row` takes it off the queue.
    """
    entry, wanted = service.catalog.get(call.name), call.options

    def work() -> Answer:
        items = service.reviews.claim(entry, wanted.limit, wanted.seconds, wanted.reviewer, wanted.skip)
        counts = service.reviews.store.counts(entry.record)
        return call.reply.of([_listed(_shown(service, entry, items, wanted), counts)])

    return await call.write(work)


async def delete_review(call: Call[NoOptions], service: Service) -> None:
    """Take a row off the queue without deciding it"""
    record = service.catalog.get(call.name).record
    await call.write(lambda: service.reviews.store.remove(record, call.id))


async def clear_reviews(call: Call[NoOptions], service: Service) -> None:
    """Empty the queue

    Its counts start again from 0. Decisions stay.
    """
    record = service.catalog.get(call.name).record
    await call.write(lambda: service.reviews.store.clear(record), large=True)


_PATH = "/v1/indexes/{name}/reviews"
_SCORES = {"similarity": 0.81, "confidence": 0.62, "column_similarity": dict.fromkeys(QUERY_EXAMPLE, 0.81)}
_ITEM = {
    "id": 1,
    "member": None,
    "row": QUERY_EXAMPLE,
    "on": list(QUERY_EXAMPLE),
    "map": None,
    "seen": 3,
    "queued_at": "2027-01-04T02:30:00Z",
    "claimed_until": None,
    "decision_id": None,
    "decision": "review",
    "candidates": [{"key": 1, "row": ROW_EXAMPLE, **_SCORES}],
}
_LIST = {
    "total": 41,
    "claimed": 10,
    "items": {"waiting": 41, "decided": 20, "settled": 33},
    "rows": {"waiting": 58, "decided": 64, "settled": 40},
    "reviews": [_ITEM],
}

ENDPOINTS = (
    Endpoint("GET", _PATH, list_reviews, ReviewPage, answer=ReviewList, answer_example=_LIST, errors=(404,)),
    Endpoint("DELETE", _PATH, clear_reviews, errors=(404,)),
    Endpoint(
        "POST",
        f"{_PATH}/next",
        next_reviews,
        NextReviews,
        answer=ReviewList,
        example={"limit": 10, "reviewer": "ada"},
        answer_example=_LIST,
        errors=(404,),
    ),
    Endpoint("DELETE", _PATH + "/{id}", delete_review, errors=(404,)),
)
