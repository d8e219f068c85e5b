"""Probes."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from likewise.answers.json import encode
from likewise.formats.media import JSON
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.problem import problem
from likewise.options import NoOptions
from likewise.service.service import Service


class Health(Struct):
    status: str


async def health(call: Call[NoOptions], service: Service, request: Request) -> Response:
    """Say that the process is alive"""
    return Response(encode(Health("ok")), media_type=JSON)


async def readiness(call: Call[NoOptions], service: Service, request: Request) -> Response:
    """Say whether every index can answer at full speed"""
    if not service.ready:
        return problem(503, "The service is starting. Try again shortly.", {"Retry-After": "1"})
    if service.catalog.failed:
        return problem(503, "An index could not be opened. GET /v1/indexes shows which, and the log why.")
    return Response(encode(Health("ready")), media_type=JSON)


ENDPOINTS = (
    Endpoint("GET", "/healthz", health, answer=Health, answer_example={"status": "ok"}, waits=False, raw=True),
    Endpoint(
        "GET",
        "/readyz",
        readiness,
        answer=Health,
        answer_example={"status": "ready"},
        errors=(503,),
        waits=False,
        raw=True,
    ),
)
