"""The cosine of TF-IDF vectors of 3-grams, as a sparse product."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from benchmarks import figures
from benchmarks.figures import CORES, Measured, timed
from benchmarks.peers import Hit, Query, pieces, sampled
from benchmarks.peers.cdist import best
from benchmarks.workload import Workload

_MOST_SCORES = 16_000_000


class _Index:
    def __init__(self, rows: Sequence[Query]) -> None:
        self._grams = CountVectorizer(analyzer="char_wb", ngram_range=(3, 3), strip_accents="unicode", dtype=np.float32)
        self._weights = TfidfTransformer()
        # No gram spans two words. Splitting each distinct word once gives TfidfVectorizer's vectors much sooner.
        words = CountVectorizer(analyzer=str.split, dtype=np.float32)
        counts = words.fit_transform(text for text, _ in rows)
        vectors = self._weights.fit_transform(counts @ self._grams.fit_transform(words.get_feature_names_out()))
        self._blocks = {block: at for at, block in enumerate(dict.fromkeys(block for _, block in rows))}
        if len(self._blocks) > 1:
            self._features, columns = np.unique(self._paired(vectors, rows), return_inverse=True)
            vectors = csr_matrix((vectors.data, columns, vectors.indptr))
        self._postings = vectors.T.tocsr()

    def scores(self, queries: Sequence[Query]) -> csr_matrix:
        vectors = self._weights.transform(self._grams.transform(text for text, _ in queries))
        if len(self._blocks) > 1:
            wanted = self._paired(vectors, queries)
            columns = np.searchsorted(self._features, wanted) % len(self._features)
            known = vectors.data * (self._features[columns] == wanted)
            vectors = csr_matrix((known, columns, vectors.indptr), shape=(len(queries), len(self._features)))
            vectors.eliminate_zeros()
        return vectors @ self._postings

    def _paired(self, vectors: csr_matrix, rows: Sequence[Query]) -> NDArray[np.int64]:
        """Each gram together with its row's exact value, so that a product meets only rows that are equal there."""
        blocks = np.repeat([self._blocks.get(block, -1) for _, block in rows], np.diff(vectors.indptr))
        return np.asarray(blocks * vectors.shape[1] + vectors.indices, np.int64)


def measure(workload: Workload, scratch: Path, seconds: float) -> Measured:
    keys, rows = workload.keys, workload.texts(workload.table)
    index, building = timed(lambda: _Index(rows))

    def search_piece(queries: Sequence[Query]) -> list[Hit]:
        scores = index.scores(queries)
        firsts = (a + best(scores.data[a:b], workload.limit) if a < b else None for a, b in pairwise(scores.indptr))
        return [(None, 0) if at is None else (keys[scores.indices[at]], float(scores.data[at])) for at in firsts]

    # SciPy multiplies without the interpreter's lock.
    with ThreadPoolExecutor(CORES) as pool:

        def search(queries: Sequence[Query]) -> list[Hit]:
            parts = pool.map(search_piece, pieces(queries, max(_MOST_SCORES // len(keys), 1)))
            return [hit for part in parts for hit in part]

        found = sampled(workload, search, seconds)
    found.figures[figures.BUILD] = building
    return found
