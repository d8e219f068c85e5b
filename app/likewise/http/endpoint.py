"""What a route is, and how a request reaches it.

Routes read their own bodies, since rows must not pass through pydantic, and FastAPI's parameter handling would cost a
one-row lookup as much as the matching does. Each declares here what `likewise.http.openapi` says about it.
"""

import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from likewise.errors import Gone, NotFound, status_of, trace
from likewise.http.access import RULES, Rule, refusal, sees_pipeline
from likewise.http.auth import caller
from likewise.http.deferred import RETRY_KEY, defer, prefers_async
from likewise.http.middleware import HEADERS, ROUTE
from likewise.options import NoOptions
from likewise.pipelines.steps import Pipeline
from likewise.responses.problem import problem
from likewise.service.service import Service
from likewise_engine.definition import Model
from likewise_engine.errors import LikewiseError

log = logging.getLogger("likewise")

Handler = Callable[[Request, Service], Awaitable[Response]]


@dataclass(frozen=True)
class Endpoint:
    """The handler's name is the operation's id, and its docstring the summary and description."""

    method: str
    path: str
    handler: Handler
    options: type[Model] = NoOptions
    tables: tuple[str, ...] = ()
    """The body's fields that hold rows."""
    answer: object = None
    """The type of the JSON answer; without one the answer is 204."""
    flat: bool = False
    """Whether the answer can be a file."""
    download: str | None = None
    """The media type of an answer that is never JSON."""
    example: Mapping[str, object] | None = None
    answer_example: Mapping[str, object] | None = None
    errors: tuple[int, ...] = ()
    waits: bool = True
    """Whether a request waits until the service has started."""
    long: bool = False
    """Whether it can be a job although it takes no rows."""
    retryable: bool = False
    """Whether it heeds `Idempotency-Key`."""

    @cached_property
    def can_be_job(self) -> bool:
        return self.long or bool(self.tables)

    @cached_property
    def route(self) -> str:
        """Its name in the rules, the metrics and the log."""
        return f"{self.method} {re.sub(r':[a-z]+}', '}', self.path)}"

    @cached_property
    def rule(self) -> Rule | None:
        return RULES.get(self.route)


@dataclass
class Resource:
    """The endpoints of one path, as an ASGI application."""

    service: Service
    endpoints: dict[str, Endpoint] = field(default_factory=dict)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = scope["method"]
        endpoint = self.endpoints.get("GET" if method == "HEAD" else method)
        if endpoint is None:
            allowed = ", ".join(self.endpoints)
            response = problem(405, f"This path does not take {method}. Use one of: {allowed}.", {"Allow": allowed})
        else:
            scope[ROUTE] = endpoint.route
            refused = refusal(endpoint.rule, scope)
            response = refused or await self._answer(endpoint, Request(scope, receive), may_defer=True)
        await response(scope, receive, send)

    async def _answer(self, endpoint: Endpoint, request: Request, may_defer: bool = False) -> Response:
        try:
            if not self.service.ready and endpoint.waits:
                await self.service.wait_until_ready()
            if self.service.shared and endpoint.path.startswith("/v1/indexes"):
                await self.service.catch_up(request.path_params.get("name"))
            if may_defer and endpoint.can_be_job:
                key = request.headers.get(RETRY_KEY) if endpoint.retryable else None
                if key is not None or (b"prefer" in request.scope[HEADERS] and prefers_async(request)):
                    return await self._defer(endpoint, request, key)
            return await endpoint.handler(request, self.service)
        except LikewiseError as error:
            if status_of(error) >= 500:
                log.error("%s: %s", endpoint.route, error)
            return problem(status_of(error), str(error))
        except ClientDisconnect:
            return problem(Gone.status, "The body was cut off. Send it again.")
        except Exception as error:
            # The route's pattern and not the request's path, which may hold a key.
            log.error("%s failed: %s", endpoint.route, trace(error))
            return problem(500, "The service met an unexpected error. Its log shows where.")

    async def _defer(self, endpoint: Endpoint, request: Request, key: str | None) -> Response:
        service, named = self.service, request.path_params
        # A retry gets its first answer even when what it names has gone since.
        if key is None and "pipeline" in named:
            await named_pipeline(request, service)
        elif key is None and 404 in endpoint.errors:
            service.catalog.get(named["name"])
        return await defer(request, service, partial(self._answer, endpoint), endpoint.options, endpoint.tables, key)


async def named_pipeline(request: Request, service: Service) -> Pipeline:
    """To a key that lacks one of its indexes, it is as if it did not exist."""
    name = request.path_params["pipeline"]
    with suppress(NotFound):
        if sees_pipeline(caller(request), pipeline := await service.read(lambda: service.pipelines.store.get(name))):
            return pipeline
    raise NotFound(f"There is no pipeline {name!r}. GET /v1/pipelines lists them, and PUT creates one.")


def resources(service: Service, endpoints: Sequence[Endpoint]) -> dict[str, Resource]:
    by_path: dict[str, Resource] = {}
    for endpoint in endpoints:
        by_path.setdefault(endpoint.path, Resource(service)).endpoints[endpoint.method] = endpoint
    return by_path
