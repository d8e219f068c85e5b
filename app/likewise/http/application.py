"""The HTTP application. `python -m likewise.http.application` prints its OpenAPI document."""

import json
from functools import cache

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from likewise.http.access import DOCS_ASSETS, RULES, refusal
from likewise.http.dispatch import resources
from likewise.http.middleware import ROUTE, Middleware
from likewise.http.openapi import specification
from likewise.http.problem import problem
from likewise.http.routes import (
    batches,
    console,
    decisions,
    entities,
    exploring,
    export,
    health,
    indexes,
    jobs,
    keys,
    lookups,
    metrics,
    pipelines,
    reconcile,
    reviews,
    rows,
    runs,
)
from likewise.service.service import Service

ENDPOINTS = (
    *lookups.ENDPOINTS,
    *batches.ENDPOINTS,
    *pipelines.ENDPOINTS,
    *indexes.ENDPOINTS,
    *export.ENDPOINTS,
    *rows.ENDPOINTS,
    *decisions.ENDPOINTS,
    *reviews.ENDPOINTS,
    *entities.ENDPOINTS,
    *runs.ENDPOINTS,
    *jobs.ENDPOINTS,
    *exploring.ENDPOINTS,
    *keys.ENDPOINTS,
    *health.ENDPOINTS,
    *metrics.ENDPOINTS,
)
UNDESCRIBED = (*reconcile.ENDPOINTS, *console.ENDPOINTS)
"""These are no part of the OpenAPI document: one has a specification of its own, and the other is a page."""


def create_app(service: Service) -> ASGIApp:
    routes = [Route(path, resource) for path, resource in resources(service, (*ENDPOINTS, *UNDESCRIBED)).items()]
    return Middleware(Router(routes, redirect_slashes=False, default=documentation()), service.settings.keys)


def documentation() -> FastAPI:
    """The API's own pages, and the 404 of every other path."""
    app: FastAPI = FastAPIOffline(
        title="Likewise",
        redoc_url=None,
        static_url=DOCS_ASSETS,
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        exception_handlers={HTTPException: _refused, Exception: _failed},
    )
    app.openapi = cache(lambda: specification(ENDPOINTS))  # type: ignore[method-assign]
    # FastAPI's own routes are pages, and need a rule like any other.
    for route in app.router.routes:
        assert isinstance(route, Route | Mount)
        route.app = _ruled(f"GET {route.path}", route.app)
    return app


def _ruled(route: str, page: ASGIApp) -> ASGIApp:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        scope[ROUTE] = route
        await (refusal(RULES.get(route), scope) or page)(scope, receive, send)

    return checked


async def _refused(request: Request, error: HTTPException) -> Response:
    cause = "There is nothing at this path" if error.status_code == 404 else error.detail
    return problem(error.status_code, f"{cause}. /docs lists the calls.", error.headers)


async def _failed(request: Request, error: Exception) -> Response:
    return problem(500, "The service met an unexpected error. Its log shows where.")


if __name__ == "__main__":
    print(json.dumps(specification(ENDPOINTS), indent=2))
