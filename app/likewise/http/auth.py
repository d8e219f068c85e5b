"""Who is calling: the holder of a key or, without keys, programs and pages on this machine's loopback."""

import hashlib
import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from starlette.responses import Response

from likewise.config.settings import ApiKey, Role
from likewise.http.problem import problem

CALLER = "likewise.caller"
"""In the scope of every request. It is None if the service has keys, and none of them was sent."""

_RECONCILE = re.compile(r"/v1/indexes/[^/]+/reconcile(?:/.*)?")
"""Any page may call these, and they check their index's token themselves."""
_AUTHORITY = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(:\d+)?")


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    """The same for one key on every server and after a restart. It does not reveal the key."""
    role: Role
    indexes: frozenset[str] | None = None
    """None for all."""
    name: str | None = None

    @property
    def is_operator(self) -> bool:
        """An admin of the whole service, and not of some indexes only. Nobody else may see another's job."""
        return self.role == "admin" and self.indexes is None

    def sees(self, *indexes: str) -> bool:
        return self.indexes is None or self.indexes.issuperset(indexes)


LOCAL = Caller("local", "admin")
"""Everybody who can reach a service without keys."""


def callers(keys: Sequence[ApiKey]) -> dict[bytes, Caller]:
    """A dictionary compares bytes only when their salted hashes are equal, so its timing gives no key away."""
    known = {}
    for each in keys:
        key = each.key.get_secret_value().encode()
        # Ids are stored and logged, and a slow hash makes them a poor way to test guesses.
        digest = hashlib.pbkdf2_hmac("sha256", key, b"likewise", 20_000)[:8].hex()
        known[key] = Caller(digest, each.role, None if each.indexes is None else frozenset(each.indexes), each.name)
    return known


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


def refuse_foreign(path: str, headers: Mapping[bytes, bytes]) -> Response | None:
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
