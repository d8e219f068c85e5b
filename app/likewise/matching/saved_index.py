"""A saved index: one file with all that a lookup needs, which every later version must read.

It is a zip archive. It holds rows and not the engine's arrays, which only the code that made them can use. For the
same reason it holds the decisions and not what was learnt from them.

    format            the number 1
    definition.json   the definition, without its source and token
    decisions.json    a list of `likewise.matching.decisions.Decision`, the oldest first
    rows/N            the rows, in the parts that `likewise.tables.stored_parts` describes, from 0
    entities.npy      only for an index with `resolve`: each row's entity, or 0
    weights.npy       only if the service has the setting `lookup_weights`
"""

import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np

from likewise.matching.decisions import Decision, Decisions, Verdicts, encode, stored_part
from likewise.matching.learning import learn_from
from likewise.options import DecidedReference, Reference
from likewise.tables.stored_parts import decode_parts, encode_parts
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.model.network import load_weights, save_weights
from likewise_engine.runtime.arrays import Records
from likewise_engine.segments.crosswalk import Crosswalk

MEDIA_TYPE = "application/zip"
_FORMAT = 1
_decode = msgspec.json.Decoder(list[Decision], float_hook=Decimal).decode


def write_saved(index: Index, definition: Reference, decisions: Iterable[Decision]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("format", str(_FORMAT))
        archive.writestr("definition.json", definition.model_dump_json(include=set(DecidedReference.model_fields)))
        archive.writestr("decisions.json", encode(list(decisions)))
        if index.weights is not None:
            with archive.open("weights.npy", "w") as member:
                save_weights(index.weights, member)
        rows = index.rows()
        if index.crosswalk:
            with archive.open("entities.npy", "w") as member:
                np.save(member, index.crosswalk.entities_of(rows).astype("<i8"))
        for at, part in enumerate(encode_parts(rows.select(index.names))):
            archive.writestr(f"rows/{at}", part)
    return file.getvalue()


def read_saved(path: Path | io.BytesIO) -> tuple[Index, DecidedReference, list[Decision]]:
    """The index, built by this version, with its definition and decisions."""
    with _readable(path), zipfile.ZipFile(path) as archive:
        if int(archive.read("format")) > _FORMAT:
            raise InvalidInput(f"The saved index {path} was written by a newer Likewise. Upgrade this one.")
        names = archive.namelist()
        definition = DecidedReference.model_validate_json(archive.read("definition.json"))
        decisions = _decode(archive.read("decisions.json"))
        weights = _weights(archive, path) if "weights.npy" in names else None
        parts = max(sum(name.startswith("rows/") for name in names), 1)
        rows = decode_parts(archive.read(f"rows/{at}") for at in range(parts))
        crosswalk = None
        if "entities.npy" in names:
            entities = np.load(io.BytesIO(archive.read("entities.npy"))).astype(np.int64).reshape(len(rows))
            crosswalk = Crosswalk.of(rows, definition.key_names, entities)
    index = Index.build(definition.for_engine(), rows, weights)
    return index.with_crosswalk(crosswalk) if crosswalk else index, definition, decisions


def verdicts_of(index: Index, decisions: Sequence[Decision], learn: bool) -> Verdicts | None:
    if not decisions:
        return None
    verdicts = Verdicts(index.definition)
    verdicts.hold(Decisions(range(len(decisions)), [stored_part(decisions)]))
    verdicts.correction = learn_from(index, verdicts, reversed(decisions)) if learn else None
    return verdicts


def _weights(archive: zipfile.ZipFile, path: Path | io.BytesIO) -> Records | None:
    try:
        return load_weights("lookup", zipfile.Path(archive, "weights.npy"))
    except InvalidInput:
        warnings.warn(
            f"The weights in the saved index {path} do not fit this version's network, so the shipped ones are used "
            "and confidences will differ. Train them again, and save the index again.",
            stacklevel=2,
        )
        return None


@contextmanager
def _readable(path: Path | io.BytesIO) -> Iterator[None]:
    try:
        yield
    except (OSError, zipfile.BadZipFile, KeyError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or is another kind of file"
        raise InvalidInput(
            f"The saved index {path} cannot be read: {cause}. Save it again, or download its export."
        ) from None
