"""The way from a request to its handler, and back."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from likewise.config.logs import told_of
from likewise.errors import Gone
from likewise.http.access import refusal
from likewise.http.auth import CALLER
from likewise.http.call import Call, Head
from likewise.http.deferred import RETRY_KEY, defer, effects, find_named, prefers_async
from likewise.http.endpoint import Endpoint
from likewise.http.middleware import HEADERS, ROUTE
from likewise.http.problem import problem
from likewise.http.reply import Reply, send_answer
from likewise.http.request import read_call
from likewise.jobs.answer_store import Answer
from likewise.limits.claims import Claim
from likewise.service.service import Service
from likewise.service.work_queues import release_after


@dataclass
class Resource:
    """The endpoints of one path, as an ASGI application."""

    service: Service
    endpoints: dict[str, Endpoint] = field(default_factory=dict)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, service = scope["method"], self.service
        endpoint = self.endpoints.get("GET" if method == "HEAD" else method)
        if endpoint is None:
            allowed = ", ".join(self.endpoints)
            detail = f"This path does not take {method}. Use one of: {allowed}."
            return await problem(405, detail, {"Allow": allowed})(scope, receive, send)
        scope[ROUTE] = endpoint.route
        if refused := refusal(endpoint.rule, scope):
            return await refused(scope, receive, send)
        claim = Claim(service.budget)
        try:
            answer = await self._answer(endpoint, Request(scope, receive), claim)
            claim.keep_only(answer.size if isinstance(answer, Answer) else 0)
            if isinstance(answer, Answer):
                await send_answer(answer, send, service.limits.stall_seconds)
            else:
                await (answer or Response(status_code=204))(scope, receive, send)
        finally:
            claim.close()
            release_after(claim)

    async def _answer(self, endpoint: Endpoint, request: Request, claim: Claim) -> Answer | Response | None:
        service, scope = self.service, request.scope
        head = Head(scope[CALLER], scope.get("path_params", {}), scope["query_string"], scope[HEADERS])
        call: Call[Any] = Call(head, service.limits, service.queues, claim, partial(_gone, request.receive))
        try:
            if not service.ready and endpoint.waits:
                await service.wait_until_ready()
            in_background = endpoint.can_be_job and b"prefer" in head.headers and prefers_async(request)
            if endpoint.writes and not in_background and service.jobs.may_be_busy:
                # Before the body takes memory, which those jobs may be waiting for.
                await service.jobs.wait_for(await asyncio.to_thread(self._earlier_writes, endpoint, head))
            if service.shared and endpoint.path.startswith("/v1/indexes"):
                await service.replica.catch_up(head.names.get("name"))
            if in_background or (endpoint.retryable and RETRY_KEY in head.headers):
                return await defer(endpoint, call, service, request, in_background)
            if endpoint.raw:
                call.reply = Reply(head.headers)
                return await endpoint.handler(call, service, request)
            await find_named(endpoint, call, service)
            await read_call(endpoint, call, request)
            return await endpoint.handler(call, service)
        except ClientDisconnect:
            return problem(Gone.status, "The body was cut off. Send it again.")
        except Exception as error:
            # The route's pattern and not the request's path, which may hold a key.
            return problem(*told_of(error, endpoint.route))

    def _earlier_writes(self, endpoint: Endpoint, head: Head) -> list[str]:
        """A pipeline's job is not among them: it may take long, and never undoes a write."""
        written = [name for name, effect in effects(endpoint, head, self.service).items() if effect != "read"]
        return self.service.jobs.records.writers(written)


async def _gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def resources(service: Service, endpoints: Sequence[Endpoint]) -> dict[str, Resource]:
    by_path: dict[str, Resource] = {}
    for endpoint in endpoints:
        by_path.setdefault(endpoint.path, Resource(service)).endpoints[endpoint.method] = endpoint
    return by_path
