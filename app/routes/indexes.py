"""Indexes and their definitions."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response

from app import pushed
from app.catalog import Entry
from app.options import IndexDefinition, Refresh
from app.routes.endpoint import Endpoint
from app.routes.receiving import receive, refuse_options
from app.routes.sending import Reply
from app.service import Service


class IndexStatus(Struct):
    name: str
    state: Annotated[Literal["ready", "failed"], Meta(description="`failed` if its stored rows could not be opened.")]
    rows: int
    stale: Annotated[bool, Meta(description="Never true for pushed rows.")]
    definition: Annotated[dict[str, Any], Meta(description="As PUT takes it, with the defaults filled in.")]


class IndexList(Struct):
    indexes: list[IndexStatus]


def status(entry: Entry) -> IndexStatus:
    return IndexStatus(entry.record.name, "ready", len(entry.index), False, entry.record.definition.model_dump())


async def list_indexes(request: Request, service: Service) -> Response:
    """List the indexes"""
    refuse_options(request)
    failed = service.catalog.failed.copy()
    listed = [IndexStatus(name, "failed", 0, False, record.definition.model_dump()) for name, record in failed.items()]
    listed += map(status, service.catalog.entries())
    return Reply(request).json(IndexList(sorted(listed, key=lambda index: index.name)))


async def get_index(request: Request, service: Service) -> Response:
    """Get an index's state and definition"""
    refuse_options(request)
    return Reply(request).json(status(service.catalog.get(request.path_params["name"])), stale=False)


async def put_index(request: Request, service: Service) -> Response:
    """Create an index, or change its definition

    Answers when the index is ready. The same definition again changes nothing. A changed one is built beside the old
    index, and is refused if it would discard pushed rows or their columns.
    """
    name, reply = request.path_params["name"], Reply(request)
    call = await receive(request, service, IndexDefinition)
    entry = await service.write(lambda: pushed.define(service.catalog, name, call.options, service.limits), large=True)
    return reply.json(status(entry), stale=False)


async def delete_index(request: Request, service: Service) -> Response:
    """Delete an index and its rows"""
    refuse_options(request)
    await service.write(lambda: service.catalog.delete(request.path_params["name"]), large=True)
    return Response(status_code=204)


async def refresh_index(request: Request, service: Service) -> Response:
    """Build an index anew

    Afterwards it answers exactly like a new index of the same rows. Lookups and writes go on meanwhile.
    """
    reply = Reply(request)
    await receive(request, service, Refresh)
    entry = await service.write(lambda: service.catalog.refresh(request.path_params["name"]), large=True)
    return reply.json(status(entry), stale=False)


_PATH = "/v1/indexes/{name}"
_DEFINITION = {"key": "id", "columns": ["name", "street", "city", "zip"]}
STATUS_EXAMPLE = {
    "name": "customers",
    "state": "ready",
    "rows": 1000,
    "stale": False,
    "definition": IndexDefinition.model_validate(_DEFINITION).model_dump(mode="json"),
}

ENDPOINTS = (
    Endpoint("GET", "/v1/indexes", list_indexes, answer=IndexList, answer_example={"indexes": [STATUS_EXAMPLE]}),
    Endpoint(
        "PUT",
        _PATH,
        put_index,
        IndexDefinition,
        answer=IndexStatus,
        example=_DEFINITION,
        answer_example=STATUS_EXAMPLE,
        errors=(409, 422),
    ),
    Endpoint("GET", _PATH, get_index, answer=IndexStatus, answer_example=STATUS_EXAMPLE, errors=(404,)),
    Endpoint("DELETE", _PATH, delete_index, errors=(404,)),
    Endpoint(
        "POST",
        f"{_PATH}/refresh",
        refresh_index,
        Refresh,
        answer=IndexStatus,
        answer_example=STATUS_EXAMPLE,
        errors=(404,),
    ),
)
