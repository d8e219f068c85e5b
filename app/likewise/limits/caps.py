"""How much one request or index may hold, and the refusals past that."""

from pydantic import ByteSize, Field

from likewise.errors import TooLarge
from likewise.limits.claims import need
from likewise.limits.estimates import CELL_OVERHEAD, READING
from likewise_engine.definition import MOST_COMPARED_COLUMNS, Model
from likewise_engine.errors import InvalidInput


class Limits(Model):
    json_bytes: ByteSize = Field(default=ByteSize(512 << 20), gt=0, description="bytes in a JSON body")
    file_bytes: ByteSize = Field(default=ByteSize(2 << 30), gt=0, description="bytes in a file")
    decoded_bytes: ByteSize = Field(default=ByteSize(4 << 30), gt=0, description="bytes once decoded")
    index_rows: int = Field(default=20_000_000, gt=0, description="rows in an index")
    request_rows: int = Field(default=10_000_000, gt=0, description="rows in a request")
    stored_columns: int = Field(default=2000, gt=0, description="columns")
    compared_columns: int = Field(
        default=MOST_COMPARED_COLUMNS, gt=0, le=MOST_COMPARED_COLUMNS, description="compared columns"
    )
    cell_bytes: ByteSize = Field(default=ByteSize(4 << 20), gt=0, description="bytes in a cell")
    row_bytes: ByteSize = Field(default=ByteSize(128 << 20), gt=0, description="bytes in a row, or in the options")
    row_values: int = Field(default=5_000_000, gt=0, description="values in one row")
    option_values: int = Field(default=250_000, gt=0, description="values in the options")
    compared_characters: int = Field(default=32_768, gt=0, le=32_768, description="characters in a fuzzy cell")
    candidates: int = Field(default=1000, gt=0, description="candidates for a row (the option `limit`)")
    answer_candidates: int = Field(
        default=20_000_000, gt=0, description="candidates in an answer (the rows times the option `limit`)"
    )
    exhaustive_pairs: int = Field(default=10**9, gt=0, description="pairs in an exhaustive lookup outside a job")
    queued_jobs: int = Field(default=100, gt=0, description="queued jobs")
    queued_reviews: int = Field(default=1_000_000, gt=0, description="reviews that wait for one index")
    job_days: float = Field(default=7, gt=0, description="days for which a job's answer is kept")
    stored_runs: int = Field(default=200, gt=0, description="stored runs for each key")
    run_bytes: ByteSize = Field(default=ByteSize(256 << 20), gt=0, description="bytes in the rows of a stored run")
    run_days: float = Field(default=30, gt=0, description="days for which a run is kept after it was last opened")
    erase_seconds: float = Field(default=600, gt=0, description="seconds for which a deleted row may stay on disk")
    memory_bytes: ByteSize | None = Field(default=None, gt=0, description="bytes of memory for all work in progress")
    queued_requests: int = Field(default=1000, gt=0, description="requests that wait for a thread")
    stall_seconds: float = Field(default=300, gt=0, description="seconds for which a client may stall")

    def check(self, name: str, amount: int, place: str = "") -> None:
        """Refuse an amount past the named limit."""
        most = getattr(self, name)
        if amount > most:
            error = TooLarge if name in ("json_bytes", "file_bytes", "decoded_bytes") else InvalidInput
            what = Limits.model_fields[name].description
            raise error(f"{place}The limit is {most:,} {what}. Stay within it, or change the setting limits.{name}.")

    def check_answer(self, size: int) -> None:
        self.check("decoded_bytes", size, "The answer would be too large. ")

    def check_shape(self, rows: int, columns: int, text: int = 0) -> None:
        """Call this before making a table: a few wide rows among many narrow ones would fill the memory with nulls.

        `text` is the size of its values, as far as that is known.
        """
        self.check("request_rows", rows)
        self.check("stored_columns", columns)
        self.check("decoded_bytes", rows * columns * CELL_OVERHEAD)
        need("reading", READING * (rows * columns * CELL_OVERHEAD + text))
