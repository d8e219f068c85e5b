"""An answer's format and encoding."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain

from starlette.requests import Request
from starlette.responses import Response

from likewise.answers.json import encode
from likewise.errors import NotAcceptable
from likewise.formats.compression import compress_pieces
from likewise.formats.media import FILES, JSON, PARQUET, XLSX
from likewise.http.middleware import HEADERS
from likewise.limits.claims import need_for_answer
from likewise.options import FileOutput, refuse_file_options
from likewise.responses.streamed import Pieces

_WORTH_COMPRESSING = 1024
_WORTH_PIECES = 1 << 20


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
def _choose(accept: str, sent: str) -> str:
    """The most wanted type. Among equals, a named one wins over a wildcard, and then the format that was sent."""
    qualities, offered = _qualities(accept or "*/*"), dict.fromkeys((sent, JSON, *FILES))

    def wanted(media_type: str) -> tuple[float, bool]:
        names = (media_type, media_type.partition("/")[0] + "/*", "*/*")
        return next((qualities[name] for name in names if name in qualities), 0.0), media_type in qualities

    best = max(offered, key=wanted)
    if not wanted(best)[0] > 0:
        raise NotAcceptable(f"The answer cannot have a format that Accept lists. Use one of: {', '.join(offered)}.")
    return best


def wants_gzip(headers: Mapping[bytes, bytes], form: str) -> bool:
    """Parquet and xlsx are compressed already."""
    wanted = _qualities(headers.get(b"accept-encoding", b"").decode("latin-1")).get("gzip", 0) > 0
    return wanted and form not in (PARQUET, XLSX)


class Reply:
    """Made before the work, so that a format that cannot be had is refused at once.

    An answer that is no table, and so has no `options`, is JSON whatever `Accept` says: a client that always asks for
    CSV must be able to write too.
    """

    def __init__(self, request: Request, options: FileOutput | None = None, sent: str = JSON) -> None:
        headers = request.scope[HEADERS]
        self.form = JSON if options is None else _choose(headers.get(b"accept", b"").decode("latin-1"), sent)
        self.flat = self.form != JSON
        self._gzip = wants_gzip(headers, self.form)
        if options is not None and not self.flat:
            refuse_file_options(options, "Ask for one, as with `Accept: text/csv`")

    def of(self, body: Iterable[bytes], stale: bool | None = None) -> Response:
        pieces, rest, size = [], iter(body), 0
        for piece in rest:
            pieces.append(piece)
            if (size := size + len(piece)) >= _WORTH_COMPRESSING:
                break
        compressed = self._gzip and size >= _WORTH_COMPRESSING
        if size >= _WORTH_COMPRESSING:
            begun, pieces, size = chain(pieces, rest), [], 0
            for piece in compress_pieces(begun) if compressed else begun:
                pieces.append(piece)
                need_for_answer("answer", size := size + len(piece))
        if size < _WORTH_PIECES:
            response = Response(b"".join(pieces), media_type=self.form)
        else:
            response = Pieces(pieces, self.form)
        response.raw_headers += [(b"vary", b"Accept, Accept-Encoding"), (b"x-content-type-options", b"nosniff")]
        if compressed:
            response.raw_headers.append((b"content-encoding", b"gzip"))
        if stale is not None:
            response.raw_headers.append((b"likewise-stale", b"true" if stale else b"false"))
        return response

    def json(self, value: object, stale: bool | None = None) -> Response:
        return self.of([encode(value)], stale)
