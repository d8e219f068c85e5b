"""`likewise evaluate`: matching or grouping a labelled sample, and comparing the answers with its labels."""

from collections.abc import Sequence

import numpy as np

from likewise.formats.upload import Held, Upload
from likewise.limits.caps import Limits
from likewise.matching.grouping import find_groups
from likewise.matching.operations import about, index_reference, look_up
from likewise.matching.reference import check_compared, key_table
from likewise.options import GENERATED_KEY, Evaluation, GroupAccept, GroupEvaluation
from likewise.tables.column_names import find_name, known_name, locate, pick
from likewise_engine.definition import Accept
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.lookup.matches import MATCH
from likewise_engine.lookup.quality_metrics import GroupQuality, Quality, assess, assess_groups
from likewise_engine.runtime.arrays import Hashes, Ids, Ints, Records, among, distinct
from likewise_engine.runtime.parallel import Progress
from likewise_engine.segments.segment import entity_hashes
from likewise_engine.tables.keys import check_keys, find_rows, hash_rows
from likewise_engine.tables.table import Table


def measure_quality(
    uploads: Sequence[tuple[str, Upload]],
    options: Evaluation,
    limits: Limits,
    progress: Progress | None,
    weights: Records | None,
) -> Quality:
    """`uploads` are the reference, the input and the true pairs, each with the name that errors give it."""
    (reference_name, reference), (input_name, sample), (truth_name, truth) = uploads
    with about(reference_name):
        index = index_reference(reference, options, limits, weights)
    with about(input_name):
        rows = sample.read([*options.names, *(options.map or ())])
        keys, sample = _input_keys(rows, options), Held(rows, sample.has_header, limits)
        by_key = check_keys(keys, keys.names)
    with about(truth_name):
        inputs, true_rows = _true_pairs(truth.read(()), keys, by_key, index)
    wanted = _things(index, true_rows)
    if options.leave_out:
        gone = wanted % 10_000 < options.leave_out * 10_000
        kept = np.flatnonzero(~among(_things(index, np.arange(len(index))), wanted[gone]))
        index = Index.build(index.definition, index.take(kept), weights)
        inputs, wanted = inputs[~gone], wanted[~gone]
    unsure = options.model_copy(update={"accept": Accept(similarity=options.accept.similarity, confidence=0)})
    with about(input_name):
        matches, loose = (look_up(index, sample, each, limits, False, progress).matches for each in (options, unsure))
    found = np.flatnonzero(np.diff(matches.offsets))
    confidence, right = np.zeros(len(keys)), np.zeros(len(keys), np.bool_)
    confidence[found] = matches.confidence
    right[found] = among(_things(index, matches.rows) + found.astype(np.uint64), wanted + inputs.astype(np.uint64))
    findable = len(distinct(inputs))
    return assess(matches.decisions, confidence, right, loose.decisions == MATCH, findable, options.precision)


def _input_keys(rows: Table, options: Evaluation) -> Table:
    names = options.input_key or options.key
    if not names or (not options.input_key and not all(find_name(name, rows.names) for name in names)):
        return key_table(np.arange(1, len(rows) + 1))
    return rows.select([known_name(name, rows.names) for name in names])


def _true_pairs(truth: Table, keys: Table, by_key: Ids, index: Index) -> tuple[Ints, Ints]:
    """The input row and the reference row of each pair. A pair with a blank reference says that there is none."""
    width, key = len(keys.names), index.definition.key
    if len(truth.names) != width + len(key):
        raise InvalidInput(
            f"It has {len(truth.names)} columns, not {width + len(key)}. "
            "Give it a header, then the input's key and the reference's key on each line."
        )
    asked, answered = (
        truth.select(truth.names[:width]).renamed(keys.names),
        truth.select(truth.names[width:]).renamed(key),
    )
    inputs = find_rows(keys, by_key, np.ones(len(keys), np.bool_), asked, keys.names)
    rows, filled = index.find(answered), hash_rows(answered, key) != 0
    for side, names, unknown in (("input", keys.names, inputs < 0), ("reference", key, filled & (rows < 0))):
        if unknown.any():
            known_by = "row number" if names == (GENERATED_KEY,) else ", ".join(map(repr, names))
            raise InvalidInput(
                f"Row {np.argmax(unknown) + 1} names a row that the {side} does not have, going by its {known_by}. "
                "Put the input's key first and the reference's second, and check --key and --input-key."
            )
    return inputs[filled], rows[filled]


def _things(index: Index, rows: Ints) -> Hashes:
    """A hash of what each row stands for: its entity, or else itself."""
    table, definition = index.take(rows), index.definition
    own = hash_rows(table, definition.key)
    entities = hash_rows(table, [definition.entity]) if definition.entity else own
    return np.where(entities != 0, entities, ~own)


def measure_groups(
    upload: Upload, options: GroupEvaluation, limits: Limits, progress: Progress | None, weights: Records | None
) -> GroupQuality:
    if find_name(options.entity, options.names):
        raise InvalidInput(f"The column {options.entity!r} has the right answer. Take it out of --columns.")
    read = list(dict.fromkeys([*(options.key or ()), *options.names]))
    needed = list(dict.fromkeys([*read, options.entity]))
    given = upload.read(needed)
    named = pick(given, locate(given, needed, needed, None, upload.has_header))
    rows, hashes = named.select(read), entity_hashes(named, options.entity)
    if not hashes.any():
        raise InvalidInput(f"No row has a value in {options.entity!r}. Give the rows of one thing the same value.")
    if options.key:
        check_keys(rows, options.key)
    check_compared(rows, options.columns, limits)
    entities = np.where(hashes != 0, np.unique(hashes, return_inverse=True)[1], len(rows) + np.arange(len(rows)))

    def regroup(confidence: float) -> Ints:
        changed = options.model_copy(update={"accept": GroupAccept(confidence=confidence)})
        return find_groups(rows, changed, progress, weights).representative

    groups = find_groups(rows, options, progress, weights)
    return assess_groups(groups.representative, groups.confidence, entities, regroup, options.precision)
