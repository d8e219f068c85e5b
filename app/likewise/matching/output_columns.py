"""The names of the columns that an answer adds to a table."""

from collections.abc import Sequence

from likewise.options import FileOutput, FuzzyLookup, Grouping, Lookup
from likewise.tables.column_names import fold
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index

_REASONS = ("_For", "_Against")


def lookup_header(given: Sequence[str], compared: Sequence[str], index: Index, options: Lookup) -> list[str]:
    added = ["_Row", "_Rank", "_Decision", "_Key", "_Similarity", "_Confidence"]
    added += [f"_Similarity_{name}" for name in compared] + [f"match_{name}" for name in index.names]
    if isinstance(options, FuzzyLookup) and options.explain:
        added += _REASONS
    if index.crosswalk:
        added += ["_Entity", "_Candidate_entity"]
    return flat_header(given, added, options)


def group_header(given: Sequence[str], cleaned: Sequence[str], options: Grouping) -> list[str]:
    added = ["_key_in", "_key_out", "_score", *(f"{name}_clean" for name in cleaned)]
    added += [*_REASONS * options.explain, *("_Entity", "_next_entity") * options.has_entities]
    return flat_header(given, [*added, "_group_confidence"], options)


def flat_header(given: Sequence[str], added: Sequence[str], options: FileOutput) -> list[str]:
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
