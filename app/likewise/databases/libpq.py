"""Connecting with asyncpg by a URL as `psql` reads it.

asyncpg knows only some of libpq's parameters, and would send the others to the server as settings.
"""

import os
import random
import re
import socket
import ssl
from contextlib import suppress
from itertools import zip_longest
from typing import Any
from urllib.parse import unquote, urlencode

from likewise.databases.errors import Unsupported

_LOGIN = r"(?:([^:/?@]*)(?::((?:(?!\?\w+=)[^@])*))?@)?"
"""An @ after the first parameter belongs to a value, as in `?user=me@server`."""
_URL = re.compile(rf"[\w+]+://{_LOGIN}([^/?@]*)(?:/([^?]*))?(?:\?(.*))?", re.DOTALL)
_HOST = re.compile(r"(?:\[([^]]+)\]|([^:]*))(?::(\d*))?")
_ALIASES = {"ssl": "sslmode", "database": "dbname"}
_VARIABLES = {"options": "PGOPTIONS", "timezone": "PGTZ", "application_name": "PGAPPNAME", "sslmode": "PGSSLMODE"}
_VARIABLES |= {"sslrootcert": "PGSSLROOTCERT", "channel_binding": "PGCHANNELBINDING", "gssencmode": "PGGSSENCMODE"}
# Text always travels as UTF-8, and the rest changes neither what is read nor how safely.
_WITHOUT_EFFECT = ["client_encoding", "gssdelegation", "max_protocol_version", "min_protocol_version", "sslcompression"]
_WITHOUT_EFFECT += ["sslkeylogfile", "sslsni"]
_HARMLESS: dict[str, tuple[str, ...]] = {
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "replication": ("0", "false", "no", "off"),
}
_HARMLESS |= dict.fromkeys(["require_auth", "requirepeer", "sslcrldir", "oauth_issuer", "oauth_client_id"], ())
"""Any other value demands something that asyncpg cannot do, and must not be passed over."""
_TCP = {"keepalives_idle": "TCP_KEEPIDLE", "keepalives_interval": "TCP_KEEPINTVL", "keepalives_count": "TCP_KEEPCNT"}
_TCP |= {"tcp_user_timeout": "TCP_USER_TIMEOUT"}
_NUMBERS = ("connect_timeout", "keepalives", *_TCP)


class PostgresUrl:
    def __init__(self, url: str) -> None:
        """A `ValueError` if it is not valid."""
        self._parameters = given = _parse(url)
        self._numbers = {name: int(given.pop(name)) for name in _NUMBERS if name in given}
        self._shuffled = given.pop("load_balance_hosts", "") == "random"
        self._unsupported = [
            name for name, values in _HARMLESS.items() if (value := given.pop(name, "")) and value not in values
        ]
        for name in given.keys() & _WITHOUT_EFFECT:
            del given[name]
        given.setdefault("application_name", given.pop("fallback_application_name", "likewise"))
        if given.pop("requiressl", "") == "1":
            given.setdefault("sslmode", "require")
        self._bound = given.pop("channel_binding", "") == "require"
        if self._bound:
            # Channel binding keeps out a man in the middle. asyncpg lacks it, and the certificate does the same.
            given.setdefault("sslrootcert", "system")
        if given.get("sslrootcert") == "system" or (self._bound and given.get("sslmode") != "verify-ca"):
            given["sslmode"] = "verify-full"
        self._hosts = _hosts(given.pop("hostaddr", "") or given.get("host", ""), given.get("port", ""))
        if self._hosts:
            given.pop("host", None)
            given.pop("port", None)

    async def connect(self, timeout: float, **options: Any) -> Any:
        import asyncpg

        if self._unsupported:
            raise Unsupported(f"the driver cannot honour the URL's {self._unsupported[0]}, so remove it")
        given = self._parameters.copy()
        if self._hosts:
            hosts = random.sample(self._hosts, len(self._hosts)) if self._shuffled else self._hosts
            options |= {"host": [host for host, _ in hosts], "port": [port for _, port in hosts]}
        if given.get("sslrootcert") == "system":
            options["ssl"] = context = ssl.create_default_context()
            if "sslcert" in given:
                context.load_cert_chain(given["sslcert"], given.get("sslkey"), given.get("sslpassword"))
        timeout = max(self._numbers.get("connect_timeout", 0), 0) or timeout
        try:
            connection = await asyncpg.connect(f"postgresql://?{urlencode(given)}", timeout=timeout, **options)
        except ssl.SSLCertVerificationError:
            need = "channel_binding=require is met by checking the server's certificate, but " * self._bound
            raise Unsupported(f"{need}the certificate is not trusted for this host, so set sslrootcert") from None
        self._keep_alive(connection._transport.get_extra_info("socket"))
        return connection

    def _keep_alive(self, peer: socket.socket) -> None:
        # As in libpq, they have no effect on a Unix socket, or where the system lacks them.
        with suppress(OSError):
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, self._numbers.get("keepalives", 1))
            for name, option in _TCP.items():
                if self._numbers.get(name, 0) > 0 and hasattr(socket, option):
                    peer.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), self._numbers[name])


def _parse(url: str) -> dict[str, str]:
    """A parameter overrides the part of the URL that means the same, and that overrides the environment."""
    if not (parts := _URL.fullmatch(url)):
        raise ValueError
    user, password, places, database, query = parts.groups("")
    hosts = [found for place in places.split(",") if (found := _HOST.fullmatch(place))]
    if len(hosts) <= places.count(","):
        raise ValueError
    pairs = [("user", user), ("password", password), ("dbname", database)]
    pairs += [("host", ",".join(host[1] or host[2] for host in hosts)), ("port", ",".join(h[3] or "" for h in hosts))]
    for parameter in filter(None, query.split("&")):
        name, value = parameter.split("=", 1)
        if name == "options":
            # SQLAlchemy and JDBC write the spaces between them so.
            value = re.sub(r"(?<=-c)\+|\+(?=-[c-])", " ", value)
        pairs.append((_ALIASES.get(name, name), value))
    defaults = {name: os.environ[variable] for name, variable in _VARIABLES.items() if os.environ.get(variable)}
    return defaults | {name: unquote(value) for name, value in pairs if value}


def _hosts(hosts: str, ports: str) -> list[tuple[str, int]]:
    """A single port is that of every host."""
    names, numbers = hosts.split(",") if hosts else [], ports.split(",")
    default = (ports if len(numbers) == 1 else "") or os.environ.get("PGPORT") or "5432"
    places = []
    for name, number in zip_longest(names, numbers[: len(names)]):
        # SQLAlchemy's spelling.
        own = re.fullmatch(r"([^:/]+):(\d+)", name)
        places.append((own[1], int(own[2])) if own else (name, int(number or default)))
    return places
