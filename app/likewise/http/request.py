"""A request's options and rows, from JSON, a file or a form."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic
from urllib.parse import parse_qsl

from python_multipart.multipart import parse_options_header
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from likewise.errors import Malformed, Stalled, UnsupportedFormat
from likewise.formats import media
from likewise.formats.compression import Buffer, expand, is_gzip, is_zip
from likewise.formats.files import open_file
from likewise.formats.json_reader import JsonPairs, JsonRows, check_options, split_body
from likewise.formats.media import CSV, FILES, JSON
from likewise.formats.upload import Upload
from likewise.http.middleware import HEADERS
from likewise.jobs.running import Running, SaveAhead
from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.options import FileInput, NoOptions, Options, parse_options
from likewise.service.service import Service
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.parallel import Progress

FORM = "multipart/form-data"
JOB = "likewise.job"
"""In the scope of a request that a job makes."""
SAVE_AHEAD = "likewise.save_ahead"

_ALIASES = {"": JSON, "application/gzip": CSV, "application/x-gzip": CSV} | media.ALIASES
_PARSED_INLINE = 1 << 16
_HEADWAY = 1 << 16
_LARGE = 1 << 20
_TINY_BYTES, _TINY_ROWS = 2048, 10


@dataclass(slots=True)
class Call(Generic[Options]):
    options: Options
    uploads: Sequence[Upload]
    form: str
    """The format that the rows came in."""
    tiny: bool = False
    """Reading and matching so little takes about as long as handing it to a thread."""
    large: bool = False
    progress: Progress | None = None
    """It raises when nobody waits for the answer any more. A job also has other limits: those of the uploads."""
    save_ahead: SaveAhead | None = None
    """Given with an `Idempotency-Key`. It takes the answer before the write is committed."""


def body_types(tables: Sequence[str]) -> tuple[str, ...]:
    return (JSON, FORM) if len(tables) > 1 else (JSON, *FILES) if "rows" in tables else (JSON,)


def query(request: Request) -> list[tuple[str, str]]:
    text = request.scope["query_string"]
    try:
        return parse_qsl(text.decode(), keep_blank_values=True, errors="strict") if text else []
    except UnicodeDecodeError:
        raise Malformed("The query string is not UTF-8. Percent-encode its UTF-8 bytes.") from None


def refuse_options(request: Request) -> None:
    parse_options(NoOptions, query(request))


async def receive(
    request: Request, service: Service, model: type[Options], *tables: str, may_stay: bool = False
) -> Call[Options]:
    """`tables` are the fields that hold rows; the call has an upload for each.

    With `may_stay`, a tiny call may be answered on the event loop. If it is not, it needs `follow` first.
    """
    job: Running | None = request.scope.get(JOB)
    limits = service.limits.model_copy(update={"exhaustive_pairs": 2**63}) if job else service.limits
    if job:
        service.threads.claim().job = job.report
    call = await _receive(request, service, limits, model, tables)
    call.save_ahead = request.scope.get(SAVE_AHEAD)
    if job:
        call.tiny = False
    if not (may_stay and call.tiny):
        follow(request, service, call)
    return call


def follow(request: Request, service: Service, call: Call[Any]) -> None:
    """Have the work dropped if its client goes. A body that is replayed from disk has no client."""
    call.progress = service.threads.claim(None if JOB in request.scope else request.receive).check


def stated_body(request: Request, limits: Limits, tables: Sequence[str]) -> tuple[str, str | None, str]:
    """The body's media type and character set, and the name of the limit on its size."""
    headers = request.scope[HEADERS]
    media_type, charset = _content_type(headers.get(b"content-type", b""))
    if media_type not in body_types(tables):
        if tables or b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0":
            known = ", ".join(body_types(tables))
            raise UnsupportedFormat(f"This call does not take {media_type}. Set Content-Type to one of: {known}.")
        media_type = JSON
    coding = headers.get(b"content-encoding", b"identity").lower()
    if coding not in (b"identity", b"gzip", b"x-gzip"):
        raise UnsupportedFormat("This Content-Encoding is not known. Use gzip, or none.")
    limit = "json_bytes" if media_type == JSON else "file_bytes"
    limits.check(limit, int(headers.get(b"content-length", 0)))
    return media_type, charset, limit


async def _receive(
    request: Request, service: Service, limits: Limits, model: type[Options], tables: Sequence[str]
) -> Call[Options]:
    headers = request.scope[HEADERS]
    media_type, charset, limit = stated_body(request, limits, tables)
    data = await _body(request, service, limit, headers)
    packed = is_gzip(data)
    if not packed and headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise InvalidInput("Content-Encoding says gzip, but the body is not. Compress it, or leave the header out.")
    large = len(data) > (_LARGE // 8 if packed or is_zip(data) or media_type in (media.XLSX, *media.TYPED) else _LARGE)
    if media_type in FILES:
        options = parse_options(model, query(request))
        return Call(options, [_file(data, media_type, charset, options, limits)], media_type, large=large)
    if media_type == FORM:
        # The parser is a coroutine, but would keep the event loop for as long as it runs.
        call = await service.read(lambda: asyncio.run(_form(request, limits, model, tables, data)), large)
        call.large |= large
        return call
    if packed or len(data) > _PARSED_INLINE:
        call = await service.read(lambda: _json(request, limits, model, tables, expand(data, limits, limit)), large)
    else:
        call = _json(request, limits, model, tables, data)
        call.tiny = len(data) <= _TINY_BYTES and data.count(b"{") <= _TINY_ROWS
    call.large = large
    return call


@lru_cache(32)
def _content_type(header: bytes) -> tuple[str, str | None]:
    name, parameters = parse_options_header(header)
    media_type, charset = name.decode("latin-1").lower(), parameters.get(b"charset")
    return _ALIASES.get(media_type, media_type), charset.decode("latin-1") if charset else None


async def _body(request: Request, service: Service, limit: str, headers: dict[bytes, bytes]) -> Buffer:
    data, stated = bytearray(), int(headers.get(b"content-length", 0))
    if stated <= _TINY_BYTES and b"transfer-encoding" not in headers:
        # So little is not worth a claim or a timer.
        while (message := await request.receive())["type"] == "http.request":
            data += message.get("body", b"")
            if not message.get("more_body"):
                return data
        raise ClientDisconnect
    claim = service.threads.claim()
    claim.try_out(stated)
    async for piece in body_pieces(request, service.limits):
        service.limits.check(limit, len(data) + len(piece))
        claim.need("body", len(data) + len(piece))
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


def _file(data: Buffer, form: str, charset: str | None, options: object, limits: Limits) -> Upload:
    assert isinstance(options, FileInput)
    return open_file(data, form, options, limits, charset)


def _json(request: Request, limits: Limits, model: type[Options], tables: Sequence[str], data: Buffer) -> Call[Options]:
    values, undecoded = split_body(data, tables, limits)
    for name in tables:
        if name not in undecoded:
            found = ", ".join(repr(field[:100]) for field in list(values)[:20]) or "no other field"
            raise InvalidInput(f'The body needs the field {name!r}, as in {{"{name}": […]}}. It has {found}.')
    uploads = [(JsonPairs if name == "pairs" else JsonRows)(undecoded[name], limits, name) for name in tables]
    return Call(parse_options(model, query(request), values), uploads, JSON)


async def _form(
    request: Request, limits: Limits, model: type[Options], tables: Sequence[str], data: Buffer
) -> Call[Options]:
    async def pieces() -> AsyncGenerator[bytes, None]:
        for at in range(0, len(data), _LARGE):
            still_wanted()
            yield bytes(data[at : at + _LARGE])

    data = expand(data, limits)
    # The parser's copy of the files, and ours.
    need("reading", 2 * len(data))
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary", b"")
    if data.rfind(b"--%b--" % boundary) < 0:
        raise Malformed("The form is cut off, or its boundary is not the one in Content-Type. Send it again.")
    parser = MultiPartParser(request.headers, pieces(), max_files=16, max_fields=64, max_part_size=len(data))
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
    options = parse_options(model, [*query(request), *((name, text.decode(errors="replace")) for name, text in fields)])
    uploads = [_file(*files[name], options, limits) for name in tables]
    return Call(options, uploads, files["rows"][1], large=len(data) > _LARGE // 8)
