"""Pushed rows."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict
from starlette.convertors import PathConvertor, register_url_convertor

from likewise.answers.json import Row
from likewise.catalog import pushed_rows
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.indexes import ROW_EXAMPLE, STATUS_EXAMPLE, IndexStatus, status
from likewise.jobs.answer_store import Answer
from likewise.options import NoOptions, Replace, Upsert
from likewise.service.service import Service


class _Key(PathConvertor):
    """A key may hold slashes and line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("key", _Key())


class WriteAnswer(IndexStatus, kw_only=True):
    """The index after a write."""

    written: int
    keys: Annotated[list[int], Meta(description="Each written row's `_key`, if generated.")] | UnsetType = UNSET


async def _write(call: Call[Replace] | Call[Upsert], service: Service) -> Answer:
    def work() -> Answer:
        written = pushed_rows.write(
            service.catalog, call.name, call.uploads[0], call.options, call.limits, call.attempt
        )
        after, keys = status(service, written.entry, call.head.who), written.keys
        answer = WriteAnswer(**asdict(after), written=written.count, keys=UNSET if keys is None else keys.tolist())
        return call.reply.json(answer, False)

    return await call.write(work)


async def replace_rows(call: Call[Replace], service: Service) -> Answer:
    """Replace all rows

    All or nothing, and durable when acknowledged. Replacing rows by none needs `force`.
    """
    return await _write(call, service)


async def upsert_rows(call: Call[Upsert], service: Service) -> Answer:
    """Insert or replace whole rows

    All or nothing, and durable when acknowledged.
    """
    return await _write(call, service)


async def get_row(call: Call[NoOptions], service: Service) -> Answer:
    """Get a row by its key"""
    name = call.name
    stale, row = service.sources.is_stale(name), pushed_rows.get_row(service.catalog, name, call.head.names["key"])
    return call.reply.json(row.to_rows()[0], stale)


async def delete_row(call: Call[NoOptions], service: Service) -> None:
    """Delete a row by its key"""
    await call.write(lambda: pushed_rows.delete_row(service.catalog, limits=service.limits, **call.head.names))


_PATH = "/v1/indexes/{name}/rows"

ENDPOINTS = (
    Endpoint(
        "PUT",
        _PATH,
        replace_rows,
        Replace,
        ("rows",),
        WriteAnswer,
        example={"rows": [ROW_EXAMPLE]},
        answer_example=STATUS_EXAMPLE | {"rows": 1, "written": 1},
        errors=(404, 409, 413, 422),
        writes=True,
    ),
    Endpoint(
        "POST",
        _PATH,
        upsert_rows,
        Upsert,
        ("rows",),
        WriteAnswer,
        example={"rows": [ROW_EXAMPLE]},
        answer_example=STATUS_EXAMPLE | {"written": 1},
        errors=(404, 409, 413, 422),
        writes=True,
        retryable=True,
    ),
    Endpoint("GET", _PATH + "/{key:key}", get_row, answer=Row, answer_example=ROW_EXAMPLE, errors=(404,)),
    Endpoint("DELETE", _PATH + "/{key:key}", delete_row, errors=(404, 409), writes=True),
)
