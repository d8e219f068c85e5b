"""Calls to a server: patient while it is busy, as jobs when they are large, and with its errors as ours."""

import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec

from likewise.errors import Forbidden, ServiceError, Unavailable
from likewise.formats import media
from likewise.library.given import native
from likewise.tables.one_text import plain
from likewise_engine.errors import InvalidInput, LikewiseError
from likewise_engine.runtime.parallel import Progress

_ERRORS: dict[int, type[LikewiseError]] = {kind.status: kind for kind in ServiceError.__subclasses__()}
_ERRORS |= {401: Forbidden, 422: InvalidInput}
_CONNECT_SECONDS = 10
_LONGEST_POLL = 1.0
_encoder = msgspec.json.Encoder(decimal_format="number")


def encode(value: object) -> bytes:
    """JSON, with each typed value as its one text."""
    try:
        return _encoder.encode(plain(_native(value)))
    except UnicodeError:
        raise InvalidInput("A value has text that is not UTF-8. Decode it first.") from None


def _native(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: _native(inner) for name, inner in value.items()}
    return list(map(_native, value)) if isinstance(value, list | tuple) else native(value)


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout: float | None, patience: float) -> None:
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidInput("The `api_key` has characters that no key has. Copy it again.")
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            )
        except httpx.InvalidURL as error:
            raise InvalidInput(f"The server's URL is not valid: {error}") from None
        if self._http.base_url.scheme not in ("http", "https"):
            raise InvalidInput("The server's URL must start with http:// or https://.")
        self._patience, self.url = patience, str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        content, headers = (None, {}) if body is None else (encode(body), {"Content-Type": media.JSON})
        return decoded(self.send(method, path, content=content, headers=headers, params=as_query(query) or None))

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Only a call that the server has refused for the time being is sent again, so nothing is done twice."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                response = self._http.request(method, path, **request)
            except httpx.InvalidURL as error:
                raise InvalidInput(f"The options do not fit into a URL: {error}.") from None
            except httpx.HTTPError as error:
                server = self._http.base_url.netloc.decode()
                raise Unavailable(f"The server {server} gave no answer: {error or type(error).__name__}.") from error
            if response.is_success:
                return response
            wait = _retry_after(response)
            if wait is None or time.monotonic() + wait > deadline:
                raise _error(response)
            time.sleep(wait)

    def as_job(self, method: str, path: str, progress: Progress | None, **request: Any) -> httpx.Response:
        """No proxy tires of waiting for a job, and it tells its progress. Ctrl-C cancels it, unless it has a key."""
        request["headers"] = {**request["headers"], "Prefer": "respond-async"}
        job, pause = f"/v1/jobs/{decoded(self.send(method, path, **request))['id']}", 0.05
        # Deleting the job would forget its key, and a retry would write again.
        is_kept = "Idempotency-Key" in request["headers"]
        try:
            while (status := self.json("GET", job))["state"] in ("queued", "running"):
                if progress:
                    progress(round(1000 * status["progress"]), 1000)
                time.sleep(pause := min(1.5 * pause, _LONGEST_POLL))
            return self.send("GET", f"{job}/result")
        finally:
            if not is_kept:
                with suppress(httpx.HTTPError):
                    self._http.delete(job)


def as_query(options: Mapping[str, Any]) -> dict[str, str]:
    given = {name: value for name, value in options.items() if value is not None}
    return {name: value if isinstance(value, str) else encode(value).decode() for name, value in given.items()}


def decoded(response: httpx.Response) -> Any:
    try:
        return msgspec.json.Decoder(float_hook=_number).decode(response.content) if response.content else None
    except msgspec.DecodeError:
        raise not_ours(response) from None


def _number(digits: str) -> float | Decimal:
    """A stored number keeps every digit."""
    return float(digits) if Decimal(str(float(digits))) == Decimal(digits) else Decimal(digits)


def not_ours(response: httpx.Response) -> LikewiseError:
    said = f"{response.status_code} {response.reason_phrase}"
    return _ERRORS.get(response.status_code, ServiceError)(
        f"The answer ({said}) is not one of Likewise. Check the URL, and any proxy in between."
    )


def warn_if_stale(response: httpx.Response) -> None:
    """A table has no place for it."""
    if response.headers.get("likewise-stale") == "true":
        warnings.warn("The index is stale: its source cannot be followed. Its status says why.", stacklevel=4)


def _retry_after(response: httpx.Response) -> float | None:
    text = response.headers.get("retry-after", "") if response.status_code in (429, 503) else ""
    with suppress(ValueError, TypeError):
        seconds = int(text) if text.isdecimal() else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
        return max(seconds, 0.1)
    return None


def _error(response: httpx.Response) -> LikewiseError:
    if response.headers.get("content-type") != "application/problem+json":
        return not_ours(response)
    return _ERRORS.get(response.status_code, ServiceError)(decoded(response).get("detail"))
