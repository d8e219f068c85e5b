"""The HTTP application. `python -m app.api` prints its OpenAPI document."""

import json
import re
from collections.abc import Mapping
from functools import cache

from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from app.auth import DOCS_ASSETS, Guard
from app.problems import problem
from app.routes import (
    batches,
    console,
    decisions,
    exploring,
    health,
    indexes,
    jobs,
    lookups,
    pipelines,
    reconcile,
    rows,
)
from app.routes.endpoint import Resource, resources
from app.service import Service
from app.specification import specification

ENDPOINTS = (
    *lookups.ENDPOINTS,
    *batches.ENDPOINTS,
    *pipelines.ENDPOINTS,
    *indexes.ENDPOINTS,
    *rows.ENDPOINTS,
    *decisions.ENDPOINTS,
    *jobs.ENDPOINTS,
    *exploring.ENDPOINTS,
    *health.ENDPOINTS,
)
UNDESCRIBED = (*reconcile.ENDPOINTS, *console.ENDPOINTS)
"""These are no part of the OpenAPI document: one has a specification of its own, and the other is a page."""
_LOOKUP = re.compile(r"/v1/indexes/([^/]+)/(fuzzy-lookup|lookup)")


def create_app(service: Service) -> ASGIApp:
    app = FastAPIOffline(
        title="Likewise",
        redoc_url=None,
        static_url=DOCS_ASSETS,
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        exception_handlers={HTTPException: _refused, Exception: _failed},
    )
    served = resources(service, (*ENDPOINTS, *UNDESCRIBED))
    app.router.routes[:0] = [Route(path, resource) for path, resource in served.items()]
    app.openapi = cache(lambda: specification(ENDPOINTS))  # type: ignore[method-assign]
    key = service.settings.api_key
    return Guard(_with_shortcut(app, served), key.get_secret_value() if key else None)


def _with_shortcut(app: ASGIApp, served: Mapping[str, Resource]) -> ASGIApp:
    """Lookups need nothing from FastAPI's middleware and router, which would add a fifth to a one-row request."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        target = app
        if scope["type"] == "http" and (lookup := _LOOKUP.fullmatch(scope["path"])):
            scope["path_params"], target = {"name": lookup[1]}, served[f"/v1/indexes/{{name}}/{lookup[2]}"]
        await target(scope, receive, send)

    return route


async def _refused(request: Request, error: HTTPException) -> Response:
    cause = "There is nothing at this path" if error.status_code == 404 else error.detail
    return problem(error.status_code, f"{cause}. /docs lists the calls.", error.headers)


async def _failed(request: Request, error: Exception) -> Response:
    return problem(500, "The service met an unexpected error. Its log shows where.")


if __name__ == "__main__":
    print(json.dumps(specification(ENDPOINTS), indent=2))
