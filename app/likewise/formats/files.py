"""The one reader and the one writer of files, which HTTP and the command line share.

The libraries for Parquet and workbooks are imported on first use, since every start would pay for them.
"""

from collections.abc import Iterable

from likewise.formats import media
from likewise.formats.compression import Buffer
from likewise.formats.csv_reader import CsvFile
from likewise.formats.csv_writer import refuse_guarded_keys, write_csv
from likewise.formats.json_lines import JsonLines, write_json_lines
from likewise.formats.json_reader import JsonFile
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.options import FileInput
from likewise.tables.frame import Frame
from likewise_engine.tables.table import Table


def open_file(data: Buffer, form: str, options: FileInput, limits: Limits, charset: str | None = None) -> Upload:
    if form == media.XLSX:
        from likewise.formats.workbooks import Workbook

        return Workbook(data, limits, options)
    if form in media.TYPED:
        from likewise.formats.arrow_files import ArrowFile, ParquetFile

        return (ParquetFile if form == media.PARQUET else ArrowFile)(data, limits)
    if form in (media.JSON, media.JSON_LINES):
        return (JsonFile if form == media.JSON else JsonLines)(data, limits, options.encoding or charset)
    return CsvFile(data, limits, options, charset, form == media.TSV)


def check_keys_fit(keys: Iterable[Table], form: str, raw: bool) -> None:
    """Refuse an answer in which the format would change one of these keys, which are only then asked for."""
    for table in keys if form in (media.CSV, media.TSV) and not raw else ():
        refuse_guarded_keys(table)


def write_file(parts: Iterable[Frame], form: str, raw: bool) -> Iterable[bytes]:
    """A table in pieces. There must be at least one part, and all have the same columns and types."""
    if form == media.XLSX:
        from likewise.formats.xlsx_writer import write_xlsx

        return write_xlsx(parts)
    if form in media.TYPED:
        from likewise.formats.arrow_files import write_typed

        return write_typed(parts, form)
    if form == media.JSON_LINES:
        return write_json_lines(parts)
    return write_csv(parts, "\t" if form == media.TSV else ",", raw)
