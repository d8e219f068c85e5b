"""rapidfuzz's `token_set_ratio` of each input with each stored text."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from rapidfuzz import fuzz, process

from likewise_engine.runtime.arrays import Floats


def _sorted_words(text: str) -> str:
    return " ".join(sorted(set(text.split())))


class TokenSets:
    """For texts that share no word, the measure is the plain `ratio` of their sorted words, which is far quicker."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self._sorted = np.array(texts, object), list(map(_sorted_words, texts))
        self.places = np.arange(len(texts))
        """Each text's column in the scores."""
        having = defaultdict(list)
        for place, text in enumerate(self._sorted):
            for word in text.split():
                having[word].append(place)
        self._having = {word: np.array(places, np.int32) for word, places in having.items()}

    def scores(self, texts: Sequence[str]) -> Floats:
        """From 0 to 100. A row for each of these texts, which are not blank, and a column for each stored one."""
        scores: Floats = process.cdist(list(map(_sorted_words, texts)), self._sorted, scorer=fuzz.ratio)
        for row, text in zip(scores, texts, strict=True):
            sharing = np.zeros(len(row), np.bool_)
            for word in self._having.keys() & text.split():
                sharing[self._having[word]] = True
            row[sharing] = process.cdist([text], self._texts[sharing].tolist(), scorer=fuzz.token_set_ratio).ravel()
        return scores
