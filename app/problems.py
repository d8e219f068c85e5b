"""Errors as RFC 9457 `application/problem+json`."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from starlette.responses import Response

PROBLEM = "application/problem+json"

# Python's own phrases for these depend on its version.
_TITLES = {413: "Content Too Large", 422: "Unprocessable Content"}


class Problem(msgspec.Struct):
    """An error. `detail` names the cause and the way out."""

    type: str
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem("about:blank", _TITLES.get(status) or HTTPStatus(status).phrase, status, detail)
    return Response(msgspec.json.encode(body), status, headers, PROBLEM)
