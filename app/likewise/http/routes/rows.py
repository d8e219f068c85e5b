"""Pushed rows."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response

from likewise.answers.json import Row
from likewise.catalog import pushed_rows
from likewise.catalog.entry import Entry
from likewise.http.auth import caller
from likewise.http.endpoint import Endpoint
from likewise.http.reply import Reply
from likewise.http.request import receive, refuse_options
from likewise.http.routes.indexes import STATUS_EXAMPLE, IndexStatus, status
from likewise.options import Replace, Upsert
from likewise.service.service import Service
from likewise.state.receipts import Receipt
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table


class _Key(PathConvertor):
    """A key may hold slashes and line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("key", _Key())


class WriteAnswer(IndexStatus):
    """The index after a write."""

    written: int
    keys: Annotated[list[int], Meta(description="Each written row's `_key`, if generated.")] | UnsetType = UNSET


async def _write(request: Request, service: Service, model: type[Replace | Upsert]) -> Response:
    name = request.path_params["name"]
    pushed_rows.writable(service.catalog, name)
    call = await receive(request, service, model, "rows")
    reply = Reply(request)

    def answer(entry: Entry, count: int, keys: Ints | None, to_come: int = 0) -> Response:
        after: dict[str, Any] = asdict(status(service, entry, caller(request))) | {"rows": len(entry.index) + to_come}
        return reply.json(WriteAnswer(**after, written=count, keys=UNSET if keys is None else keys.tolist()), False)

    def save_ahead(entry: Entry, rows: Table, keys: Ints | None) -> None:
        assert call.save_ahead
        new = int((entry.index.find(rows.select(entry.index.definition.key)) < 0).sum())
        call.save_ahead(answer(entry, len(rows), keys, new), Receipt.of(name, entry.index, rows))

    def work() -> Response:
        before_commit = save_ahead if call.save_ahead else None
        written = pushed_rows.write(service.catalog, name, call.uploads[0], call.options, service.limits, before_commit)
        return answer(written.entry, written.count, written.keys)

    return await service.write(work, call.large)


async def replace_rows(request: Request, service: Service) -> Response:
    """Replace all rows

    All or nothing, and durable when acknowledged. Replacing rows by none needs `force`.
    """
    return await _write(request, service, Replace)


async def upsert_rows(request: Request, service: Service) -> Response:
    """Insert or replace whole rows

    All or nothing, and durable when acknowledged.
    """
    return await _write(request, service, Upsert)


async def get_row(request: Request, service: Service) -> Response:
    """Get a row by its key"""
    refuse_options(request)
    name = request.path_params["name"]
    stale, row = service.sources.is_stale(name), pushed_rows.get_row(service.catalog, name, request.path_params["key"])
    return Reply(request).json(row.to_rows()[0], stale)


async def delete_row(request: Request, service: Service) -> Response:
    """Delete a row by its key"""
    refuse_options(request)
    await service.write(lambda: pushed_rows.delete_row(service.catalog, limits=service.limits, **request.path_params))
    return Response(status_code=204)


_PATH = "/v1/indexes/{name}/rows"
ROW_EXAMPLE = {"id": 1, "name": "John Sward", "street": "12 Larkspur Street", "city": "Redmond", "zip": "98052"}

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
        retryable=True,
    ),
    Endpoint("GET", _PATH + "/{key:key}", get_row, answer=Row, answer_example=ROW_EXAMPLE, errors=(404,)),
    Endpoint("DELETE", _PATH + "/{key:key}", delete_row, errors=(404, 409)),
)
