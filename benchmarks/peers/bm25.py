"""tantivy's BM25 on words, its fastest way to search: in process, so without HTTP, and on every core."""

import multiprocessing
import os
import re
from functools import cache, partial
from multiprocessing.synchronize import Barrier
from pathlib import Path

import psutil
import tantivy

from benchmarks import figures
from benchmarks.figures import Figures, timed
from benchmarks.workload import Row, Workload


def measure(workload: Workload, scratch: Path) -> Figures:
    documents = [(row[0], _text(row)) for row in workload.reference]
    _, building = timed(lambda: _build(scratch, documents))
    texts, cores = [_text(row) for row in workload.queries], _cores()
    size = min(1000, -(-len(texts) // cores))
    batches = [texts[at : at + size] for at in range(0, len(texts), size)]
    context = multiprocessing.get_context("spawn")
    warm = context.Barrier(cores + 1)
    with context.Pool(cores, _warm_up, (scratch, [text for _, text in documents[:1000]], warm)) as pool:
        warm.wait(600)
        answers, seconds = timed(lambda: pool.map(partial(_search, scratch), batches, chunksize=1))
        memory = pool.apply(_megabytes)
    keys, scores = zip(*(hit for answer in answers for hit in answer), strict=True)
    return {
        figures.BATCH: len(texts) / seconds,
        figures.JSON: len(texts) / seconds,
        figures.TOP_1: workload.right(keys) / workload.findable,
        figures.RECALL_AT_99: workload.recall_at(0.99, keys, scores),
        figures.BUILD: building,
        figures.MEMORY: memory,
    }


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _text(row: Row) -> str:
    return " ".join(row[1:])


def _build(folder: Path, documents: list[tuple[str, str]]) -> None:
    fields = tantivy.SchemaBuilder()
    fields.add_text_field("id", stored=True, tokenizer_name="raw")
    fields.add_text_field("text", index_option="freq")
    # One thread with ample memory writes one segment, which is the fastest to search.
    writer = tantivy.Index(fields.build(), path=str(folder)).writer(heap_size=10**9, num_threads=1)
    for key, text in documents:
        writer.add_document(tantivy.Document(id=key, text=text))
    writer.commit()
    writer.wait_merging_threads()


@cache
def _open(folder: Path) -> tuple[tantivy.Index, tantivy.Searcher]:
    index = tantivy.Index.open(str(folder))
    return index, index.searcher()


def _warm_up(folder: Path, texts: list[str], warm: Barrier) -> None:
    _search(folder, texts)
    warm.wait()


def _search(folder: Path, texts: list[str]) -> list[tuple[str | None, float]]:
    """The best row for each text, and its score."""
    index, searcher = _open(folder)
    best: list[tuple[str | None, float]] = []
    for text in texts:
        # Bare words in lower case, so that nothing is read as an operator.
        query = index.parse_query(" ".join(re.findall(r"\w+", text.lower())), ["text"])
        hits = searcher.search(query, limit=1, count=False).hits
        best += [(searcher.doc(address)["id"][0], score) for score, address in hits] or [(None, 0)]
    return best


def _megabytes() -> float:
    """Of one searching process. They share the index, so a sum would count it several times."""
    return psutil.Process().memory_info().rss / 1e6
