"""The web console's files."""

import hashlib
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from likewise.errors import NotFound
from likewise.http.access import CONSOLE_ASSETS
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.options import NoOptions
from likewise.service.service import Service

_FOLDER = Path(__file__).parent.parent / "console"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    # Trusted types make the browser refuse to turn any text into markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@cache
def _files() -> dict[str, Path]:
    return {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _TYPES}


async def console(call: Call[NoOptions], service: Service, request: Request) -> Response:
    """Give the console's page, or one of its files"""
    path = _files().get(call.head.names.get("file", "index.html"))
    if path is None:
        raise NotFound("The console has no such file.")
    content = path.read_bytes()
    headers = _HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:16]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _TYPES[path.suffix])


ENDPOINTS = (
    Endpoint("GET", "/", console, waits=False, raw=True),
    Endpoint("GET", CONSOLE_ASSETS + "/{file:path}", console, waits=False, raw=True),
)
