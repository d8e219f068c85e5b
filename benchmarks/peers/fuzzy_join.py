"""skrub's `fuzzy_join`. It has no index, so each call reads the reference anew, and it has no exact columns."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from skrub import fuzzy_join

from benchmarks.figures import Measured
from benchmarks.peers import Hit, Query, sampled
from benchmarks.workload import Workload

_LEAST_SECONDS = 30
"""A sample that is sized for a shorter time would be little but the reading of the reference."""


def measure(workload: Workload, scratch: Path, seconds: float) -> Measured:
    reference = pd.DataFrame({"id": workload.keys, "text": list(map(" ".join, workload.texts(workload.table)))})

    def search(queries: Sequence[Query]) -> list[Hit]:
        asked = pd.DataFrame({"asked": list(map(" ".join, queries))})
        joined = fuzzy_join(asked, reference, left_on="asked", right_on="text", add_match_info=True)
        return list(zip(joined["id"], -joined["skrub_Joiner_distance"], strict=True))

    return sampled(workload, search, max(seconds, _LEAST_SECONDS))
