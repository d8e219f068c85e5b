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
    "application/zip": CSV,
    "application/x-zip-compressed": CSV,
    # Any workbook is read as what it is, and answered as xlsx.
    "application/vnd.ms-excel": XLSX,
    "application/vnd.ms-excel.sheet.macroenabled.12": XLSX,
    "application/vnd.oasis.opendocument.spreadsheet": XLSX,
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
_ONLY_READ = dict.fromkeys((".xls", ".xlsb", ".xlsm", ".ods"), XLSX)


def suffix_of(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def format_of(name: str, otherwise: str = CSV) -> str:
    """The format in which a file of this name is read."""
    return (SUFFIXES | _ONLY_READ).get(suffix_of(name.lower().removesuffix(".zip")), otherwise)
