"""Errors as RFC 9457 `application/problem+json`."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated

import msgspec
from starlette.responses import Response

from likewise.config.logs import REQUEST_ID

PROBLEM = "application/problem+json"

# Python's own phrases for these depend on its version.
_TITLES = {413: "Content Too Large", 422: "Unprocessable Content", 499: "Client Closed Request"}


class Problem(msgspec.Struct):
    """An error. `detail` names the cause and the way out."""

    type: str
    title: str
    status: int
    detail: str
    request_id: Annotated[str, msgspec.Meta(description="As in the header X-Request-Id, and in the log.")] = ""


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    title = _TITLES.get(status) or HTTPStatus(status).phrase
    body = Problem("about:blank", title, status, detail, REQUEST_ID.get().decode())
    if status == 429:
        headers = {"Retry-After": "5", **(headers or {})}
    return Response(msgspec.json.encode(body), status, headers, PROBLEM)
