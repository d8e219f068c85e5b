"""Answers as flat tables: every input column, then the added ones."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from app.columns import fold
from app.formats.json_answers import encode, keys_of
from app.options import FileOutput, Lookup
from app.results import Found, Grouped
from indexes.errors import InvalidInput
from indexes.jit import Doubles
from indexes.matches import DECISIONS, MATCH, NO_MATCH
from indexes.table import Table

_SCORE_STEPS = 10_000


def lookup_header(given: Sequence[str], compared: Sequence[str], stored: Sequence[str], options: Lookup) -> list[str]:
    added = ["_Row", "_Rank", "_Decision", "_Key", "_Similarity", "_Confidence"]
    added += [f"_Similarity_{name}" for name in compared] + [f"match_{name}" for name in stored]
    return _header(given, added, options)


def group_header(given: Sequence[str], compared: Sequence[str], options: FileOutput) -> list[str]:
    return _header(given, ["_key_in", "_key_out", "_score", *(f"{name}_clean" for name in compared)], options)


def _header(given: Sequence[str], added: Sequence[str], options: FileOutput) -> list[str]:
    final = {name: options.output_prefix + name for name in added}
    for old, new in (options.rename or {}).items():
        name = old if old in final else old.removeprefix(options.output_prefix)
        if name not in final:
            raise InvalidInput(f"`rename` has {old!r}, which is no added column. Use one of: {', '.join(added)}.")
        final[name] = new
    # Whatever reads the file next, Likewise included, may not tell case apart.
    taken, seen = set(map(fold, given)), set()
    for name in final.values():
        if fold(name) in taken or name in seen:
            other = "another added column" if name in seen else "a column of the input"
            raise InvalidInput(f"The added column {name!r} clashes with {other}. Set `output_prefix` or `rename`.")
        seen.add(name)
    return [*given, *final.values()]


def lookup_table(found: Found, options: Lookup) -> pa.Table:
    """One line for each candidate; for `no_match`, one line of nulls and zeros."""
    matches, index = found.matches, found.index
    names = lookup_header(found.rows.names, matches.columns, index.names, options)
    candidates = np.where(matches.decisions == NO_MATCH, 0, np.diff(matches.offsets))
    lines = np.maximum(candidates, 1)
    if options.only:
        lines *= np.isin(matches.decisions, [DECISIONS.index(name) for name in options.only])
    row = np.repeat(np.arange(len(lines)), lines)
    rank = np.arange(len(row)) - (np.cumsum(lines) - lines)[row]
    decision, filled = matches.decisions[row], candidates[row] > 0
    candidate = (matches.offsets[row] + rank)[filled]
    reference = np.full(len(row), -1, np.int64)
    reference[filled] = matches.rows[candidate]
    scores = []
    for values in (matches.similarity, matches.confidence, *matches.column_similarity.T):
        score = np.zeros(len(row))
        score[filled] = values[candidate]
        scores.append(_score_column(score))
    accepted = np.where((decision == MATCH) & (rank == 0), reference, -1)
    columns = [
        *found.rows.take(row).to_arrow().columns,
        pa.array(row + 1),
        pa.array(rank + 1),
        pa.array(DECISIONS).take(decision),
        _key_column(index.take(accepted, index.definition.key)),
        *scores,
        *index.take(reference).to_arrow().columns,
    ]
    return pa.table(columns, names=names)


def group_table(grouped: Grouped, options: FileOutput) -> pa.Table:
    keys = _key_column(grouped.keys)
    columns = [
        *grouped.rows.to_arrow().columns,
        keys,
        keys.take(grouped.representatives),
        _score_column(grouped.scores),
        *grouped.compared.take(grouped.representatives).to_arrow().columns,
    ]
    return pa.table(columns, names=group_header(grouped.rows.names, grouped.compared.names, options))


def _key_column(keys: Table) -> pa.Array:
    """A key of several columns is written as a JSON list."""
    if len(keys.names) == 1:
        return keys.to_arrow().column(0)
    return pa.array([None if key[0] is None else encode(key) for key in keys_of(keys)], pa.large_string())


@cache
def _score_texts() -> pa.Array:
    """Scores have four decimals, and looking their texts up is several times quicker than formatting them."""
    return pa.array(np.arange(_SCORE_STEPS + 1) / _SCORE_STEPS, pa.float64()).cast(pa.large_string())


def _score_column(scores: Doubles) -> pa.Array:
    steps = np.rint(np.nan_to_num(scores) * _SCORE_STEPS).astype(np.int32)
    return _score_texts().take(pa.array(steps, mask=np.isnan(scores)))
