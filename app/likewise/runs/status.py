"""What is told of a stored run as a whole."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import asdict

from likewise.runs.grouped import GroupedFile
from likewise.runs.matched import Matched, best_confidence
from likewise.runs.store import Run, RunDecision
from likewise_engine.definition import Accept
from likewise_engine.lookup.matches import DECISIONS
from likewise_engine.runtime.arrays import Doubles

_BINS = 100
_SURE = Accept().confidence


class ListedRun(Struct):
    id: str
    title: str
    index: Annotated[str | None, Meta(description="What it is matched against; null for a grouped file.")]
    rows: int
    created_at: datetime
    own: Annotated[bool, Meta(description="Whether the caller may delete it.")]

    @classmethod
    def of(cls, run: Run, own: bool) -> "ListedRun":
        return cls(run.id, run.title, run.name, run.size, datetime.fromtimestamp(int(run.created), UTC), own)


class RunStatus(ListedRun):
    columns: Sequence[str]
    options: dict[str, Any]
    decisions: Annotated[Sequence[RunDecision], Meta(description="A grouped file's, the oldest first.")]
    error: Annotated[str | None, Meta(description="Why it has no counts, as after a change of its index's columns.")]
    counts: Annotated[
        dict[str, int],
        Meta(
            description="Matched: the rows with each decision, those `decided` by a person, and those `settled` by "
            "what was learnt. Grouped: `groups`, the rows that are `duplicates`, and the groups that are `doubtful`."
        ),
    ]
    histogram: Annotated[
        dict[str, list[int]], Meta(description="The rows at each percent of confidence, for each decision.")
    ]


def run_status(listed: ListedRun, run: Run, columns: Sequence[str], result: Matched | GroupedFile | str) -> RunStatus:
    """In place of a result, there may be the reason why it has none."""
    counts: dict[str, Any] = {}
    scores: dict[str, Doubles] = {}
    if isinstance(result, Matched):
        confidence, decisions = best_confidence(result.matches), result.matches.decisions
        scores = {name: confidence[decisions == code] for code, name in enumerate(DECISIONS)}
        counts = {name: len(own) for name, own in scores.items()}
        counts |= {"decided": result.decided.sum(), "settled": result.settled.sum()}
    elif isinstance(result, GroupedFile):
        members = result.members
        scores = {"duplicates": result.groups.confidence[np.delete(members.rows, members.starts)]}
        counts = {"groups": len(members.sizes), "duplicates": len(scores["duplicates"])}
        counts["doubtful"] = np.count_nonzero(members.confidence < _SURE)
    return RunStatus(
        **asdict(listed),
        columns=columns,
        options=run.options.model_dump(mode="json"),
        decisions=run.decisions,
        error=result if isinstance(result, str) else None,
        counts={name: int(count) for name, count in counts.items()},
        histogram={name: _binned(own) for name, own in scores.items()},
    )


def _binned(confidence: Doubles) -> list[int]:
    bins = np.minimum(confidence * _BINS + 1e-6, _BINS - 1).astype(np.int64)
    return list(np.bincount(bins, minlength=_BINS).tolist())
