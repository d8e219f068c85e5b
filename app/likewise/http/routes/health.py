"""Probes."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from likewise.answers.json import encode
from likewise.formats.media import JSON
from likewise.http.endpoint import Endpoint
from likewise.responses.problem import problem
from likewise.service.service import Service


class Health(Struct):
    status: str


async def health(request: Request, service: Service) -> Response:
    """Say that the process is alive"""
    return Response(encode(Health("ok")), media_type=JSON)


async def readiness(request: Request, service: Service) -> Response:
    """Say whether every index can answer at full speed"""
    if not service.ready:
        return problem(503, "The service is starting. Try again shortly.", {"Retry-After": "1"})
    if service.catalog.failed:
        return problem(503, "An index could not be opened. GET /v1/indexes shows which, and the log why.")
    return Response(encode(Health("ready")), media_type=JSON)


ENDPOINTS = (
    Endpoint("GET", "/healthz", health, answer=Health, answer_example={"status": "ok"}, waits=False),
    Endpoint(
        "GET", "/readyz", readiness, answer=Health, answer_example={"status": "ready"}, errors=(503,), waits=False
    ),
)
