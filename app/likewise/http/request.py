"""A request's options and rows, from JSON, a file or a form."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from functools import lru_cache
from typing import Any

from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from likewise.errors import Malformed, Stalled, UnsupportedFormat
from likewise.formats import media
from likewise.formats.compression import Buffer, expand, is_gzip, is_zip
from likewise.formats.files import open_file
from likewise.formats.json_reader import JsonPairs, JsonRows, check_options, split_body
from likewise.formats.media import CSV, FILES, JSON
from likewise.http.call import Call, Head
from likewise.http.endpoint import Endpoint
from likewise.http.reply import Reply
from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.options import NoOptions, parse_options
from likewise_engine.errors import InvalidInput

FORM = "multipart/form-data"

_ALIASES = {"": JSON, "application/gzip": CSV, "application/x-gzip": CSV} | media.ALIASES
_PARSED_INLINE = 1 << 16
"""Splitting so much JSON takes about as long as handing it to a thread."""
_HEADWAY = 1 << 16
_LARGE, _UNTIMED = 1 << 20, 2048
_EXPANSION = 8
"""Text is about so many times larger than its compressed form."""


def body_types(endpoint: Endpoint) -> tuple[str, ...]:
    if len(endpoint.tables) > 1:
        return JSON, FORM
    return (JSON, *FILES, *[FORM] * endpoint.form) if "rows" in endpoint.tables else (JSON,)


def stated_body(head: Head, limits: Limits, endpoint: Endpoint) -> tuple[str, str | None, str]:
    """The body's media type and character set, and the name of the limit on its size."""
    headers = head.headers
    media_type, charset = _content_type(headers.get(b"content-type", b""))
    if media_type not in body_types(endpoint):
        if endpoint.tables or b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0":
            known = ", ".join(body_types(endpoint))
            raise UnsupportedFormat(f"This call does not take {media_type}. Set Content-Type to one of: {known}.")
        media_type = JSON
    coding = headers.get(b"content-encoding", b"identity").lower()
    if coding not in (b"identity", b"gzip", b"x-gzip"):
        raise UnsupportedFormat("This Content-Encoding is not known. Use gzip, or none.")
    limit = "json_bytes" if media_type == JSON else "file_bytes"
    limits.check(limit, int(headers.get(b"content-length", 0)))
    return media_type, charset, limit


async def read_call(endpoint: Endpoint, call: Call[Any], request: Request) -> None:
    """Give the call its options, its rows and its reply."""
    if endpoint.options is NoOptions:
        return parse_head(endpoint, call, JSON)
    stated = stated_body(call.head, call.limits, endpoint)
    await parse(endpoint, call, await _body(request, call, stated[2]), stated)


def parse_head(
    endpoint: Endpoint,
    call: Call[Any],
    sent: str,
    fields: Iterable[tuple[str, str]] = (),
    values: Mapping[str, Any] | None = None,
) -> None:
    """The options, with any `fields` or `values` of the body, and the reply to rows that were `sent` in a format."""
    call.options = parse_options(endpoint.options, [*call.head.query(), *fields], values)
    call.reply = Reply(call.head.headers, call.options if endpoint.flat else None, sent)


async def parse(
    endpoint: Endpoint, call: Call[Any], data: Buffer, stated: tuple[str, str | None, str] | None = None
) -> None:
    media_type, charset, limit = stated or stated_body(call.head, call.limits, endpoint)
    packed = is_gzip(data)
    if not packed and call.head.headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise InvalidInput("Content-Encoding says gzip, but the body is not. Compress it, or leave the header out.")
    dense = packed or is_zip(data) or media_type in (FORM, media.XLSX, *media.TYPED)
    call.large = len(data) * (_EXPANSION if dense else 1) > _LARGE
    if media_type in FILES:
        parse_head(endpoint, call, media_type)
        call.uploads = [open_file(data, media_type, call.options, call.limits, charset)]
    elif media_type == FORM:
        # The parser is a coroutine, but would keep the event loop for as long as it runs.
        await call.read(lambda: asyncio.run(_form(endpoint, call, data)))
    elif packed or len(data) > _PARSED_INLINE:
        await call.read(lambda: _json(endpoint, call, expand(data, call.limits, limit)))
    else:
        _json(endpoint, call, data)
        call.short_json = data


@lru_cache(32)
def _content_type(header: bytes) -> tuple[str, str | None]:
    name, parameters = parse_options_header(header)
    media_type, charset = name.decode("latin-1").lower(), parameters.get(b"charset")
    return _ALIASES.get(media_type, media_type), charset.decode("latin-1") if charset else None


async def _body(request: Request, call: Call[Any], limit: str) -> Buffer:
    data, stated = bytearray(), int(call.head.headers.get(b"content-length", 0))
    if stated <= _UNTIMED and b"transfer-encoding" not in call.head.headers:
        # So little is not worth a claim or a timer.
        while (message := await request.receive())["type"] == "http.request":
            data += message.get("body", b"")
            if not message.get("more_body"):
                return data
        raise ClientDisconnect
    # What is only announced is refused at once, but is not held, since it may never come.
    call.claim.need("body", stated)
    call.claim.need("body", 0)
    async for piece in body_pieces(request, call.limits):
        call.limits.check(limit, len(data) + len(piece))
        call.claim.need("body", len(data) + len(piece))
        data += piece
    return data


async def body_pieces(request: Request, limits: Limits) -> AsyncIterator[bytes]:
    """The body as it arrives. A byte now and then is no headway, or a client could hold its memory for ever."""
    loop, stream = asyncio.get_running_loop(), request.stream()
    deadline, since = loop.time() + limits.stall_seconds, 0
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                piece = await anext(stream, None)
        except TimeoutError:
            raise Stalled(
                f"The body has stalled: the limit is {limits.stall_seconds:g} seconds for each {_HEADWAY >> 10} KiB. "
                "Send it again, or change the setting limits.stall_seconds."
            ) from None
        if piece is None:
            return
        yield piece
        if (since := since + len(piece)) >= _HEADWAY:
            deadline, since = loop.time() + limits.stall_seconds, 0


def _json(endpoint: Endpoint, call: Call[Any], data: Buffer) -> None:
    tables, limits = endpoint.tables, call.limits
    values, undecoded = split_body(data, tables, limits, endpoint.in_parts)
    # Rows under a wrong name are still refused as missing.
    if endpoint.own_rows and not undecoded and values.keys() <= endpoint.options.model_fields.keys():
        tables = ()
    for name in tables:
        if name not in undecoded:
            found = ", ".join(repr(field[:100]) for field in list(values)[:20]) or "no other field"
            raise InvalidInput(f'The body needs the field {name!r}, as in {{"{name}": […]}}. It has {found}.')
    parse_head(endpoint, call, JSON, values=values)
    call.uploads = [(JsonPairs if name == "pairs" else JsonRows)(undecoded[name], limits, name) for name in tables]


async def _form(endpoint: Endpoint, call: Call[Any], data: Buffer) -> None:
    tables, limits, headers = endpoint.tables, call.limits, Headers(raw=list(call.head.headers.items()))

    async def pieces() -> AsyncGenerator[bytes, None]:
        for at in range(0, len(data), _LARGE):
            still_wanted()
            yield bytes(data[at : at + _LARGE])

    data = expand(data, limits)
    # The parser's copy of the files, and ours.
    need("reading", 2 * len(data))
    boundary = parse_options_header(headers["content-type"])[1].get(b"boundary", b"")
    if data.rfind(b"--%b--" % boundary) < 0:
        raise Malformed("The form is cut off, or its boundary is not the one in Content-Type. Send it again.")
    parser = MultiPartParser(headers, pieces(), max_files=16, max_fields=64, max_part_size=len(data))
    # Users' rows stay out of the system's temporary directory.
    parser.spool_max_size = len(data)
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Malformed(f"The form cannot be read: {str(error).removesuffix('.')}.") from None
    fields, files = [], {}
    for name, part in form.multi_items():
        if name not in tables:
            fields.append((name, part.encode(errors="replace") if isinstance(part, str) else await part.read()))
        elif name in files or isinstance(part, str):
            raise InvalidInput(f"The form needs {name!r} once, as a file, as in curl -F {name}=@{name}.csv.")
        else:
            stated, charset = _content_type((part.content_type or "").encode())
            # Clients state a type for few formats, and a wrong one for some, so a known ending decides.
            form_of_part = media.format_of(part.filename or "", stated if stated in FILES else CSV)
            files[name] = (await part.read(), form_of_part, charset)
    await form.close()
    for name in tables:
        if name not in files:
            raise InvalidInput(f"The form lacks the file {name!r}. Send {' and '.join(tables)}.")
    check_options([text for _, text in fields], limits)
    parse_head(endpoint, call, files["rows"][1], [(name, text.decode(errors="replace")) for name, text in fields])
    call.uploads = [
        open_file(data, kind, call.options, limits, charset) for data, kind, charset in map(files.__getitem__, tables)
    ]
