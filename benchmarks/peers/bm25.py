"""tantivy's BM25 on words, its fastest way to search, in one process for each core."""

from __future__ import annotations

import multiprocessing
import re
from collections.abc import Sequence
from functools import cache, partial
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import tantivy

from benchmarks import figures
from benchmarks.figures import CORES, Measured, timed
from benchmarks.peers import Hit, Query, pieces, sampled

if TYPE_CHECKING:
    from benchmarks.workload import Workload


def measure(workload: Workload, scratch: Path, seconds: float) -> Measured:
    keys, texts = workload.keys, workload.texts(workload.table)
    _, building = timed(lambda: _build(scratch, keys, texts))
    context = multiprocessing.get_context("spawn")
    warm = context.Barrier(CORES + 1)
    with context.Pool(CORES, _warm_up, (scratch, texts[:20], warm)) as pool:

        def search(queries: Sequence[Query]) -> list[Hit]:
            parts = pool.map(partial(_search, scratch, workload.limit), pieces(queries, 1000), chunksize=1)
            return [hit for part in parts for hit in part]

        warm.wait(600)
        # A short sample is not worth repeating.
        found = sampled(workload, search, seconds, runs=3 if seconds > 1 else 1)
        found.figures |= {figures.BUILD: building, figures.MEMORY: pool.apply(_megabytes)}
    return found


def _build(folder: Path, keys: Sequence[str], texts: Sequence[Query]) -> None:
    fields = tantivy.SchemaBuilder()
    fields.add_text_field("id", stored=True, tokenizer_name="raw")
    fields.add_text_field("text", index_option="freq")
    fields.add_text_field("block", tokenizer_name="raw", index_option="basic")
    # One thread with ample memory writes one segment, which is the fastest to search.
    writer = tantivy.Index(fields.build(), path=str(folder)).writer(heap_size=10**9, num_threads=1)
    for key, (text, block) in zip(keys, texts, strict=True):
        document = tantivy.Document(id=key, text=text)
        if block:
            document.add_text("block", block)
        writer.add_document(document)
    writer.commit()
    writer.wait_merging_threads()


@cache
def _open(folder: Path) -> tuple[tantivy.Index, tantivy.Schema, tantivy.Searcher]:
    index = tantivy.Index.open(str(folder))
    return index, index.schema, index.searcher()


def _warm_up(folder: Path, queries: Sequence[Query], warm: Barrier) -> None:
    _search(folder, 1, queries)
    warm.wait()


def _search(folder: Path, limit: int, queries: Sequence[Query]) -> list[Hit]:
    index, schema, searcher = _open(folder)
    best: list[Hit] = []
    for text, block in queries:
        # Bare words in lower case, so that nothing is read as an operator.
        query = index.parse_query(" ".join(re.findall(r"[^\W_]+", text.lower())), ["text"])
        if block:
            equal = tantivy.Query.term_query(schema, "block", block, "basic")
            query = tantivy.Query.boolean_query([(tantivy.Occur.Must, equal), (tantivy.Occur.Should, query)])
        hits = searcher.search(query, limit=limit, count=False).hits
        best += [(searcher.doc(address)["id"][0], score) for score, address in hits][:1] or [(None, 0)]
    return best


def _megabytes() -> float:
    """Of one searching process. They share the index, so a sum would count it several times."""
    return psutil.Process().memory_info().rss / 1e6
