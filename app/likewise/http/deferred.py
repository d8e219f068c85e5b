"""`Prefer: respond-async` and `Idempotency-Key`. The body goes to disk, and a job makes the same call from there."""

import asyncio
import hashlib
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Message

from likewise.errors import Conflict, Malformed, NotFound, Overloaded, Unavailable
from likewise.formats.compression import compress_pieces
from likewise.formats.media import FILES, JSON
from likewise.http.auth import Caller, caller
from likewise.http.middleware import HEADERS
from likewise.http.reply import Reply, wants_gzip
from likewise.http.request import JOB, SAVE_AHEAD, body_pieces, query, receive, stated_body
from likewise.jobs.records import Job, State
from likewise.jobs.running import Running
from likewise.options import FileOutput, parse_options
from likewise.responses.problem import problem
from likewise.service.service import Service
from likewise.state.store import new_id
from likewise_engine.definition import Model
from likewise_engine.errors import InvalidInput, LikewiseError

RETRY_KEY = "idempotency-key"

_ASYNC = re.compile(r"(?:^|,)\s*respond-async\s*(?:$|[,;])", re.IGNORECASE)
_PIECE = 1 << 20


class JobStatus(Struct):
    id: str
    call: Annotated[str, Meta(description="The method and path that it stands for.")]
    state: State
    progress: Annotated[float, Meta(description="From 0 to 1.")]
    created_at: datetime
    finished_at: datetime | None
    error: Annotated[str | None, Meta(description="Why it has failed.")]

    @classmethod
    def of(cls, job: Job, progress: float) -> "JobStatus":
        created, finished = datetime.fromtimestamp(job.created, UTC), job.finished
        ended = None if finished is None else datetime.fromtimestamp(finished, UTC)
        return cls(job.id, job.call, job.state, progress, created, ended, job.error)


def prefers_async(request: Request) -> bool:
    return any(name == b"prefer" and _ASYNC.search(value.decode("latin-1")) for name, value in request.scope["headers"])


async def defer(
    request: Request,
    service: Service,
    answer: Callable[[Request], Awaitable[Response]],
    model: type[Model],
    tables: Sequence[str],
    key: str | None,
) -> Response:
    """`answer` makes the call, and gives an error as its response."""
    jobs, call, queued = service.jobs, f"{request.method} {request.scope['path']}", prefers_async(request)
    if key is not None and not 0 < len(key.strip()) <= 255:
        raise Malformed("An Idempotency-Key has from 1 to 255 characters.")
    media_type, _, limit = stated_body(request, service.limits, tables)
    if queued and key is None:
        await asyncio.to_thread(jobs.records.check_room)
    who = caller(request)
    retry_key = None if key is None else await _retry_key(service, who, f"{call} {key.strip()}")
    own = new_id()
    upload, job = jobs.records.upload(own), None

    async def work(running: Running) -> Response:
        if "pipeline" in request.path_params:
            # It may have been given other steps while the job was waiting.
            await asyncio.to_thread(lambda: jobs.records.link(own, _indexes(request, service)))

        async def attempt() -> Response:
            with upload.open("rb") as file:
                return await answer(_replayed(request, file, running))

        return await (service.threads.patiently(attempt, running.report) if queued else attempt())

    try:
        digest = await _spool(request, service, upload, limit)
        # A job is accepted even when there is no room now to look at its body.
        with suppress(Overloaded):
            await _refuse_early(request, service, upload, model, tables, media_type)
        new = Job(own, call, "queued", time.time(), None, retry_key, digest, owner=who.id)
        job = await jobs.start(new, await asyncio.to_thread(_indexes, request, service), work, queued)
    finally:
        if job is None or job.id != own:
            upload.unlink(missing_ok=True)
    if job.request != digest:
        raise InvalidInput("This Idempotency-Key was used for other rows or options. Use a new key for a new request.")
    if queued:
        headers = {"Location": f"/v1/jobs/{job.id}", "Preference-Applied": "respond-async"}
        return Response(msgspec.json.encode(JobStatus.of(*await jobs.get(job.id))), 202, headers, JSON)
    try:
        ended = await jobs.ended(job.id)
    except NotFound:
        raise Unavailable("The first call with this Idempotency-Key has left no answer. Send it again.") from None
    if ended.state == "failed" and job.id == own and not ended.retry_key:
        with suppress(LikewiseError):
            await jobs.delete(own)
    return await result_of(ended, request, service)


async def _retry_key(service: Service, who: Caller, text: str) -> str:
    if who.is_operator:
        # Jobs from before an upgrade have no owner, and the upgrade's restart is a likely reason for a retry.
        ownerless = hashlib.sha256(text.encode()).hexdigest()
        if await asyncio.to_thread(service.jobs.records.retried, ownerless):
            return ownerless
    return hashlib.sha256(f"{who.id} {text}".encode()).hexdigest()


def _indexes(request: Request, service: Service) -> list[str]:
    """Those whose rows the call's answer may hold."""
    named = request.path_params
    if "pipeline" in named:
        with suppress(NotFound):
            return service.pipelines.store.get(named["pipeline"]).indexes
    return [named["name"][:200]] if "name" in named else []


async def _spool(request: Request, service: Service, path: Path, limit: str) -> str:
    digest, size, held = hashlib.sha256(repr(sorted(query(request))).encode()), 0, bytearray()

    def write(file: BinaryIO) -> None:
        digest.update(held)
        file.write(held)
        held.clear()

    try:
        with path.open("wb") as file:
            async for piece in body_pieces(request, service.limits):
                size += len(piece)
                service.limits.check(limit, size)
                held += piece
                if len(held) >= _PIECE:
                    await asyncio.to_thread(write, file)
            write(file)
    except OSError as error:
        raise Unavailable(f"The body cannot be saved: {error.strerror}. Check the data directory's disk.") from None
    return digest.hexdigest()


async def _refuse_early(
    request: Request, service: Service, upload: Path, model: type[Model], tables: Sequence[str], media_type: str
) -> None:
    """Wrong options are an error now and no failed job later, unless they are within a large body."""
    if upload.stat().st_size <= _PIECE:
        with upload.open("rb") as file:
            call = await receive(_replayed(request, file, None), service, model, *tables)
        options, sent = call.options, call.form
    elif media_type in FILES:
        options, sent = parse_options(model, query(request)), media_type
    else:
        return
    if isinstance(options, FileOutput):
        Reply(request, options, sent)


def _replayed(request: Request, body: BinaryIO, running: Running | None) -> Request:
    """The answer is saved uncompressed, since whoever fetches it may not take gzip."""

    async def read() -> Message:
        piece = await asyncio.to_thread(body.read, _PIECE)
        if running:
            running.report(0, 1)
        return {"type": "http.request", "body": piece, "more_body": len(piece) == _PIECE}

    headers = [header for header in request.scope["headers"] if header[0] != b"accept-encoding"]
    in_background = running if prefers_async(request) else None
    save_ahead = running.save_ahead if running and running.job.retry_key else None
    own = {"headers": headers, HEADERS: dict(headers), JOB: in_background, SAVE_AHEAD: save_ahead}
    return Request({**request.scope, **own}, read)


async def result_of(job: Job, request: Request, service: Service) -> Response:
    """What the call would have answered."""
    if job.state == "failed":
        return problem(job.status or 500, job.error or "")
    if job.state != "done":
        raise Conflict(f"The job is {job.state}. Ask again when GET /v1/jobs/{job.id} says that it is done.")
    headers = msgspec.json.decode(job.headers or "{}", type=dict[str, str])
    size, pieces = await asyncio.to_thread(service.jobs.records.shelf.read, job.id, "result")
    if wants_gzip(request.scope[HEADERS], headers["content-type"]) and size >= _PIECE:
        return StreamingResponse(compress_pieces(pieces), headers=headers | {"content-encoding": "gzip"})
    return StreamingResponse(pieces, headers=headers | {"content-length": str(size)})
