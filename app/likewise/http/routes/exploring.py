"""What a file or a database holds, for choosing the columns of an index."""

from typing import Annotated

import pyarrow.compute as pc
from msgspec import UNSET, Meta, Struct, UnsetType
from pydantic import Field

from likewise.databases.describe import describe, list_tables
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.jobs.answer_store import Answer
from likewise.options import FileInput, NoOptions
from likewise.service.service import Service
from likewise.tables.frame import Series
from likewise_engine.definition import Name

_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 100


class Preview(FileInput):
    """How a file is read."""

    columns: tuple[Name, ...] = Field((), description="Names that the header may have, by which it is found.")


class PreviewColumn(Struct):
    name: str
    unique: Annotated[bool, Meta(description="Whether no value is blank or repeated, as a key needs.")]
    examples: Annotated[list[str], Meta(description="The start of its first few values, as text.")]


class PreviewAnswer(Struct):
    rows: int
    columns: list[PreviewColumn]
    sheets: Annotated[list[str] | UnsetType, Meta(description="A workbook's visible sheets.")] = UNSET
    sheet: Annotated[str | UnsetType, Meta(description="The one that was read.")] = UNSET


class ConnectionList(Struct):
    connections: list[str]


class TableList(Struct):
    tables: Annotated[list[str], Meta(description="Tables and views, as a source's `table` takes them.")]


class TableAnswer(Struct):
    columns: list[str]
    primary_key: list[str]


def _column(name: str, column: Series) -> PreviewColumn:
    texts = pc.utf8_trim_whitespace(column.text)
    filled = texts.filter(pc.not_equal(texts, ""))
    examples = [text[:_EXAMPLE_CHARACTERS] for text in filled[:_EXAMPLES].to_pylist()]
    return PreviewColumn(name, len(filled) == len(texts) == len(filled.unique()), examples)


async def preview_rows(call: Call[Preview], service: Service) -> Answer:
    """Say which columns a file has

    Reads it as every other call would, and saves nothing.
    """
    reply = call.reply

    def work() -> Answer:
        (upload,) = call.uploads
        rows = upload.read_frame(call.options.columns)
        answer = PreviewAnswer(len(rows), list(map(_column, rows.names, rows.columns)))
        if upload.sheet is not None:
            answer.sheets, answer.sheet = list(upload.sheets), upload.sheet
        return reply.json(answer)

    return await call.read(work)


async def list_connections(call: Call[NoOptions], service: Service) -> Answer:
    """List the connections in the settings"""
    return call.reply.json(ConnectionList(sorted(service.sources.databases)))


async def list_connection_tables(call: Call[NoOptions], service: Service) -> Answer:
    """List the tables that the settings allow a connection"""
    database = service.sources.databases[call.head.names["connection"]]
    tables = await call.write(lambda: database.run(lambda connection: list_tables(connection, database)))
    return call.reply.json(TableList(sorted(map(str, tables))))


async def get_connection_table(call: Call[NoOptions], service: Service) -> Answer:
    """Get a table's columns"""
    database, name = service.sources.databases[call.head.names["connection"]], call.head.names["table"]
    table = await call.write(lambda: database.run(lambda connection: describe(connection, database, name)))
    return call.reply.json(TableAnswer(list(table.columns), list(table.primary_key)))


_TABLES = "/v1/connections/{connection}/tables"

ENDPOINTS = (
    Endpoint(
        "POST",
        "/v1/preview",
        preview_rows,
        Preview,
        ("rows",),
        PreviewAnswer,
        example={"rows": [{"name": "John Sward"}]},
        answer_example={"rows": 1, "columns": [{"name": "name", "unique": True, "examples": ["John Sward"]}]},
        errors=(413, 422),
    ),
    Endpoint(
        "GET", "/v1/connections", list_connections, answer=ConnectionList, answer_example={"connections": ["demo"]}
    ),
    Endpoint(
        "GET",
        _TABLES,
        list_connection_tables,
        answer=TableList,
        answer_example={"tables": ["main.customers"]},
        errors=(422, 503),
    ),
    Endpoint(
        "GET",
        _TABLES + "/{table:key}",
        get_connection_table,
        answer=TableAnswer,
        answer_example={"columns": ["id", "name", "street", "city", "zip"], "primary_key": ["id"]},
        errors=(422, 503),
    ),
)
