"""Who may call: the holder of the key or, without one, programs and pages on this machine's loopback."""

import hashlib
import hmac
import ipaddress
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from app.problems import problem

DOCS_ASSETS, CONSOLE_ASSETS = "/docs/assets", "/console"
OPEN_PATHS = frozenset(("/", "/healthz", "/readyz", "/docs", "/openapi.json"))
"""These hold no data. A browser cannot send a key for a page, so the console and the API's pages are among them."""

_RECONCILE = re.compile(r"/v1/indexes/[^/]+/reconcile(?:/.*)?")
"""Any page may call these, and they check their index's token themselves."""
_AUTHORITY = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(:\d+)?")
_CALLER = "likewise.caller"


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    """The same for one key on every server and after a restart. It does not reveal the key."""
    role: Literal["read", "write", "admin"]
    indexes: frozenset[str] | None = None
    """None for all."""

    @property
    def is_operator(self) -> bool:
        """An admin of the whole service, and not of some indexes only. Nobody else may see another's job."""
        return self.role == "admin" and self.indexes is None


def caller(request: Request) -> Caller:
    found: Caller = request.scope[_CALLER]
    return found


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() in ("localhost", "localhost.")


@lru_cache(64)
def _loopback_port(authority: bytes) -> bytes | None:
    """The port part of a loopback address, which may be empty; None for any other address."""
    parts = _AUTHORITY.fullmatch(authority.lower())
    return (parts[3] or b"") if parts and is_loopback((parts[1] or parts[2]).decode()) else None


class Guard:
    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key.encode() if key else None
        digest = hashlib.pbkdf2_hmac("sha256", self._key, b"likewise", 20_000)[:8].hex() if self._key else "local"
        self._caller = Caller(digest, "admin")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            path, scope[_CALLER] = scope["path"], self._caller
            refusal = _check_key(path, headers, self._key) if self._key else _check_local(path, headers)
        await (refusal or self._app)(scope, receive, send)


def _check_key(path: str, headers: dict[bytes, bytes], key: bytes) -> Response | None:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), key):
        return None
    if path in OPEN_PATHS or path.startswith((f"{DOCS_ASSETS}/", f"{CONSOLE_ASSETS}/")) or _RECONCILE.fullmatch(path):
        return None
    cause = "The API key is not right." if given else "This service needs its API key."
    return problem(401, f"{cause} Send it as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})


def _check_local(path: str, headers: dict[bytes, bytes]) -> Response | None:
    """A web page can reach loopback, either directly (Origin) or by pointing its own name there (Host)."""
    port = _loopback_port(headers.get(b"host", b"localhost"))
    origin = headers.get(b"origin")
    if port is None:
        header = "Host"
    elif origin is not None and _loopback_port(origin.partition(b"://")[2]) != port and not _RECONCILE.fullmatch(path):
        header = "Origin"
    else:
        return None
    return problem(403, f"The {header} header is not this service's own. Use localhost, or set LIKEWISE_API_KEY.")
