"""Probes."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.problem import problem
from likewise.jobs.answer_store import Answer
from likewise.options import NoOptions
from likewise.service.service import Service


class Health(Struct):
    status: str


async def health(call: Call[NoOptions], service: Service, request: Request) -> Answer:
    """Say that the process is alive"""
    return call.reply.json(Health("ok"))


async def readiness(call: Call[NoOptions], service: Service, request: Request) -> Answer | Response:
    """Say whether every index can answer at full speed"""
    if not service.ready:
        return problem(503, "The service is starting. Try again shortly.", {"Retry-After": "1"})
    if service.catalog.failed:
        return problem(503, "An index could not be opened. GET /v1/indexes shows which, and the log why.")
    return call.reply.json(Health("ready"))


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
