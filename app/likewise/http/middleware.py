"""What every request passes first and last: it gets an id and a caller, and is counted and logged."""

import logging
import re
from collections.abc import Awaitable, Sequence
from random import getrandbits
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from likewise.config.logs import REQUEST_ID
from likewise.config.settings import ApiKey
from likewise.errors import Gone
from likewise.http.access import RULES
from likewise.http.auth import CALLER, LOCAL, callers, refuse_foreign
from likewise.service.metrics import count_request

ROUTE = "likewise.route"
"""In the scope, the method and the pattern of the path. The path itself may hold a row's key."""
HEADERS = "likewise.headers"
"""In the scope, the last value of each header."""

log = logging.getLogger("likewise")

_SAFE_ID = re.compile(rb"[A-Za-z0-9._:/+=@|-]{1,128}")
_SLOW_SECONDS = 1
_CHANGES = {route for route, rule in RULES.items() if rule in ("write", "admin") or route.endswith("/run")}
_PROBES = ("GET /healthz", "GET /readyz")


class Middleware:
    def __init__(self, app: ASGIApp, keys: Sequence[ApiKey]) -> None:
        self._app, self._callers = app, callers(keys)
        self._logs_all = log.isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status, headers = perf_counter(), Gone.status, dict(scope["headers"])
        scope[HEADERS], request_id = headers, headers.get(b"x-request-id")
        if request_id is None or not _SAFE_ID.fullmatch(request_id):
            request_id = b"%016x" % getrandbits(64)
        REQUEST_ID.set(request_id)

        # Annotations that are not quoted would be evaluated for each request.
        def marked(message: "Message") -> "Awaitable[None]":
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            return send(message)

        if self._callers:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            scope[CALLER], refusal = self._callers.get(key.strip()) if scheme.lower() == b"bearer" else None, None
        else:
            scope[CALLER], refusal = LOCAL, refuse_foreign(scope["path"], headers)
        try:
            await (refusal or self._app)(scope, receive, marked)
        finally:
            route, spent = scope.get(ROUTE, "other"), perf_counter() - began
            count_request(route, status, spent)
            if (status >= 400 or route in _CHANGES or spent >= _SLOW_SECONDS) and route not in _PROBES:
                _log(logging.WARNING if status >= 500 else logging.INFO, scope, route, status, spent)
            elif self._logs_all:
                _log(logging.DEBUG, scope, route, status, spent)


def _log(level: int, scope: Scope, route: str, status: int, seconds: float) -> None:
    who, client = scope[CALLER], scope.get("client")
    # Only success shows that the path held a name, and not something pasted there by mistake.
    named = scope.get("path_params", {}) if status < 300 and scope["method"] != "OPTIONS" else {}
    fields = {
        "route": route,
        "status": status,
        "ms": round(seconds * 1000, 2),
        "caller": who and (who.name or who.id),
        "client": client and client[0],
        "index": named.get("name"),
        "pipeline": named.get("pipeline"),
    }
    log.log(level, "Request", extra={"fields": fields})
