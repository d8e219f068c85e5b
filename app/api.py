"""The HTTP application. `python -m app.api` prints its OpenAPI document."""

import json
from functools import cache

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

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
from app.routes.endpoint import resources
from app.service import Service
from app.specification import specification

# Routes are tried in order, so the busiest come first.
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


def create_app(service: Service) -> FastAPI:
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
    app.add_middleware(Guard, key=key.get_secret_value() if key else None)
    return app


async def _refused(request: Request, error: HTTPException) -> Response:
    cause = "There is nothing at this path" if error.status_code == 404 else error.detail
    return problem(error.status_code, f"{cause}. /docs lists the calls.", error.headers)


async def _failed(request: Request, error: Exception) -> Response:
    return problem(500, "The service met an unexpected error. Its log shows where.")


if __name__ == "__main__":
    print(json.dumps(specification(ENDPOINTS), indent=2))
