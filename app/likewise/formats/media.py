"""The formats that rows come and go in, by media type and by file name."""

from pathlib import PurePath

JSON = "application/json"
CSV = "text/csv"
TSV = "text/tab-separated-values"
JSON_LINES = "application/x-ndjson"
PARQUET = "application/vnd.apache.parquet"
ARROW_FILE = "application/vnd.apache.arrow.file"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

FILES = (CSV, TSV, JSON_LINES, PARQUET, ARROW_FILE, ARROW_STREAM, XLSX)
TYPED = (PARQUET, ARROW_FILE, ARROW_STREAM)
"""In these, each column has one type."""

ALIASES = {
    "application/csv": CSV,
    "application/jsonl": JSON_LINES,
    "application/ndjson": JSON_LINES,
    "application/x-parquet": PARQUET,
}
SUFFIXES = {
    ".csv": CSV,
    ".tsv": TSV,
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".parquet": PARQUET,
    ".arrow": ARROW_FILE,
    ".feather": ARROW_FILE,
    ".arrows": ARROW_STREAM,
    ".xlsx": XLSX,
    ".json": JSON,
}


def suffix_of(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def format_of(name: str) -> str:
    """A file whose name says nothing else is CSV."""
    return SUFFIXES.get(suffix_of(name), CSV)
