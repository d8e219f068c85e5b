"""An answer's format and encoding."""

from functools import lru_cache

from starlette.requests import Request
from starlette.responses import Response

from app.errors import NotAcceptable
from app.formats.compression import compress
from app.formats.json_answers import encode
from app.options import FileOutput, refuse_file_options
from app.routes.receiving import CSV, JSON

_WORTH_COMPRESSING = 1024


@lru_cache(64)
def _qualities(header: str) -> dict[str, float]:
    """The values of an `Accept` or `Accept-Encoding` header, and how much each is wanted."""
    qualities = {}
    for item in header.lower().replace(" ", "").split(","):
        name, *parameters = item.split(";")
        try:
            qualities[name] = next((float(text[2:]) for text in parameters if text.startswith("q=")), 1.0)
        except ValueError:
            qualities[name] = 1.0
    return qualities


@lru_cache(64)
def _choose(accept: str, offered: tuple[str, ...]) -> str:
    """The most wanted type. Among equals, a named one wins over a wildcard, and then the first on offer."""
    qualities = _qualities(accept or "*/*")

    def wanted(media_type: str) -> tuple[float, bool]:
        names = (media_type, media_type.partition("/")[0] + "/*", "*/*")
        return next((qualities[name] for name in names if name in qualities), 0.0), media_type in qualities

    best = max(offered, key=wanted)
    if not wanted(best)[0] > 0:
        raise NotAcceptable(f"The answer cannot have a format that Accept lists. Use {' or '.join(offered)}.")
    return best


class Reply:
    """Made before the work, so that a format that cannot be had is refused at once.

    An answer that is no table, and so has no `options`, is JSON whatever `Accept` says: a client that always asks for
    CSV must be able to write too.
    """

    def __init__(self, request: Request, options: FileOutput | None = None, is_file: bool = False) -> None:
        headers = dict(request.scope["headers"])
        offered = (CSV, JSON) if is_file else (JSON, CSV)
        self.flat = options is not None and _choose(headers.get(b"accept", b"").decode("latin-1"), offered) == CSV
        self._gzip = _qualities(headers.get(b"accept-encoding", b"").decode("latin-1")).get("gzip", 0) > 0
        if options is not None and not self.flat:
            refuse_file_options(options, "Ask for one with `Accept: text/csv`")

    def of(self, body: bytes, stale: bool | None = None) -> Response:
        compressed = self._gzip and len(body) >= _WORTH_COMPRESSING
        response = Response(compress(body) if compressed else body, media_type=CSV if self.flat else JSON)
        response.raw_headers += [(b"vary", b"Accept, Accept-Encoding"), (b"x-content-type-options", b"nosniff")]
        if compressed:
            response.raw_headers.append((b"content-encoding", b"gzip"))
        if stale is not None:
            response.raw_headers.append((b"likewise-stale", b"true" if stale else b"false"))
        return response

    def json(self, value: object, stale: bool | None = None) -> Response:
        return self.of(encode(value), stale)
