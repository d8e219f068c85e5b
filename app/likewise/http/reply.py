"""An answer's format and encoding."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from starlette.types import Send

from likewise.answers.json import encode
from likewise.errors import NotAcceptable
from likewise.formats.compression import compress_pieces
from likewise.formats.media import FILES, JSON, PARQUET, XLSX
from likewise.jobs.answer_store import Answer
from likewise.limits.claims import need_for_answer
from likewise.options import FileOutput, refuse_file_options

_WORTH_COMPRESSING = 1024
"""Less fits in one network packet anyway."""
_SENT_AT_ONCE = 1 << 18
"""Sending so much keeps the event loop for about as long as a lookup of one row does."""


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

    def __init__(self, headers: Mapping[bytes, bytes], options: FileOutput | None = None, sent: str = JSON) -> None:
        self.form = JSON if options is None else _choose(headers.get(b"accept", b"").decode("latin-1"), sent)
        self.flat = self.form != JSON
        self._gzip = wants_gzip(headers, self.form)
        if options is not None and not self.flat:
            refuse_file_options(options, "Ask for one, as with `Accept: text/csv`")

    def of(self, body: Iterable[bytes], stale: bool | None = None) -> Answer:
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
        media_type = f"{self.form}; charset=utf-8" if self.form.startswith("text/") else self.form
        headers = {"content-type": media_type, "vary": "Accept, Accept-Encoding", "x-content-type-options": "nosniff"}
        if compressed:
            headers["content-encoding"] = "gzip"
        if stale is not None:
            headers["likewise-stale"] = "true" if stale else "false"
        return Answer(headers, pieces)

    def json(self, value: object, stale: bool | None = None) -> Answer:
        return self.of([encode(value)], stale)


async def send_answer(answer: Answer, send: Send, patience: float) -> None:
    """A client that reads nothing for so many seconds must not keep a large answer in memory for ever."""
    size, headers = answer.size, [(name.encode(), value.encode()) for name, value in answer.headers.items()]
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % size), *headers]})
    if size < _SENT_AT_ONCE:
        return await send({"type": "http.response.body", "body": b"".join(answer.pieces)})
    # The server closes the connection of an answer that is left unfinished.
    with suppress(TimeoutError):
        for piece in answer.drain():
            for at in range(0, len(piece), _SENT_AT_ONCE):
                async with asyncio.timeout(patience):
                    await send(
                        {"type": "http.response.body", "body": piece[at : at + _SENT_AT_ONCE], "more_body": True}
                    )
                await asyncio.sleep(0)
        await send({"type": "http.response.body"})
