"""`Prefer: respond-async` and `Idempotency-Key`. The body goes to disk, and a job performs the operation on it."""

import asyncio
import hashlib
import re
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from likewise.errors import Conflict, Malformed, NotFound, Overloaded, Unavailable
from likewise.formats.compression import compress_pieces
from likewise.formats.media import FILES, JSON
from likewise.http.access import named_pipeline
from likewise.http.auth import Caller
from likewise.http.call import Call, Head
from likewise.http.endpoint import Endpoint
from likewise.http.problem import problem
from likewise.http.reply import wants_gzip
from likewise.http.request import body_pieces, parse, parse_head, stated_body
from likewise.jobs.answer_store import Answer
from likewise.jobs.records import Effect, Job, State
from likewise.jobs.running import Running
from likewise.limits.claims import Claim
from likewise.pipelines.run_state import Count
from likewise.pipelines.steps import Insert
from likewise.service.service import Service
from likewise.state.store import new_id
from likewise_engine.errors import InvalidInput, LikewiseError

RETRY_KEY = b"idempotency-key"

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
    steps: Annotated[list[Count], Meta(description="Those of a pipeline's run, once it is done.")] | UnsetType = UNSET

    @classmethod
    def of(cls, job: Job, progress: float) -> "JobStatus":
        created, finished = datetime.fromtimestamp(job.created, UTC), job.finished
        ended = None if finished is None else datetime.fromtimestamp(finished, UTC)
        steps = msgspec.json.decode(job.headers or "{}").get("likewise-steps")
        counts = msgspec.json.decode(steps, type=list[Count]) if steps else UNSET
        return cls(job.id, job.call, job.state, progress, created, ended, job.error, counts)


def prefers_async(request: Request) -> bool:
    return any(name == b"prefer" and _ASYNC.search(value.decode("latin-1")) for name, value in request.scope["headers"])


def effects(endpoint: Endpoint, head: Head, service: Service) -> dict[str, Effect]:
    """What the call does to each index whose rows its answer may hold."""
    if "pipeline" in head.names:
        with suppress(NotFound):
            pipeline = service.pipelines.store.get(head.names["pipeline"])
            written: dict[str, Effect] = {
                name: "insert" if isinstance(step, Insert) else "write" for name, step in pipeline.written.items()
            }
            return {name: written.get(name, "read") for name in pipeline.indexes}
    return {head.names["name"][:200]: "write" if endpoint.writes else "read"} if "name" in head.names else {}


async def find_named(endpoint: Endpoint, call: Call[Any], service: Service) -> None:
    """Rows are not worth reading for an index or a pipeline that is not there."""
    head = call.head
    if endpoint.tables and "pipeline" in head.names:
        call.pipeline = await asyncio.to_thread(
            named_pipeline, head.who, head.names["pipeline"], service.pipelines.store
        )
    elif endpoint.tables and "name" in head.names and 404 in endpoint.errors:
        service.catalog.get(call.name)


async def defer(
    endpoint: Endpoint, call: Call[Any], service: Service, request: Request, in_background: bool
) -> Response:
    jobs, head, label = service.jobs, call.head, f"{request.method} {request.scope['path']}"
    key = head.headers.get(RETRY_KEY) if endpoint.retryable else None
    if key is not None and not 0 < len(key.strip()) <= 255:
        raise Malformed("An Idempotency-Key has from 1 to 255 characters.")
    # A retry gets its first answer even when what it names has gone since.
    if key is None:
        await asyncio.to_thread(_check_ahead, endpoint, head, service)
    media_type, _, limit = stated_body(head, service.limits, endpoint)
    retry_key = key and await _retry_key(service, head.who, f"{label} {key.decode('latin-1').strip()}")
    own, call.gone = new_id(), None
    upload, job = jobs.records.upload(own), None
    try:
        digest = await _spool(request, call, upload, limit)
        # Wrong options are an error now and no failed job later, unless they are within a large body.
        with suppress(Overloaded):
            if upload.stat().st_size <= _PIECE:
                await parse(endpoint, call, _read(upload))
            elif media_type in FILES:
                parse_head(endpoint, call, media_type)
        # The answer is saved uncompressed, since whoever fetches it may not take gzip.
        kept = replace(head, headers={**head.headers, b"accept-encoding": b""})
        new = Job(own, label, "queued", time.time(), None, retry_key or None, digest, owner=head.who.id)
        running = Running(new, partial(_perform, endpoint, kept, service), upload, in_background)
        job = await jobs.start(running, await asyncio.to_thread(effects, endpoint, head, service))
    finally:
        if job is None or job.id != own:
            upload.unlink(missing_ok=True)
    if job.request != digest:
        raise InvalidInput("This Idempotency-Key was used for other rows or options. Use a new key for a new request.")
    if in_background:
        headers = {"Location": f"/v1/jobs/{job.id}", "Preference-Applied": "respond-async"}
        return Response(msgspec.json.encode(JobStatus.of(*await jobs.get(job.id))), 202, headers, JSON)
    call.claim.keep_only(0)
    try:
        ended = await jobs.ended(job.id)
    except NotFound:
        raise Unavailable("The first call with this Idempotency-Key has left no answer. Send it again.") from None
    if ended.state == "failed" and job.id == own:
        with suppress(LikewiseError):
            if not await asyncio.to_thread(jobs.records.receipt, own):
                await jobs.delete(own)
    return await result_of(ended, head, service)


def _check_ahead(endpoint: Endpoint, head: Head, service: Service) -> None:
    """An index need not be there yet, if a job is about to make it."""
    if "pipeline" in head.names:
        named_pipeline(head.who, head.names["pipeline"], service.pipelines.store)
    elif 404 in endpoint.errors and not service.jobs.records.writers([name := head.names["name"]]):
        if service.shared:
            service.catalog.catch_up(name)
        service.catalog.get(name)
    service.jobs.records.check_room()


async def _perform(endpoint: Endpoint, head: Head, service: Service, running: Running, claim: Claim) -> Answer:
    """A job's operation."""
    limits = service.limits.model_copy(update={"exhaustive_pairs": 2**63}) if running.in_background else service.limits
    call: Call[Any] = Call(head, limits, service.queues, claim, attempt=running.attempt)
    if "pipeline" in head.names:
        # It may have been given other steps while the job was waiting.
        await asyncio.to_thread(lambda: service.jobs.records.link(running.job.id, effects(endpoint, head, service)))
    elif service.shared and "name" in head.names:
        await service.replica.catch_up(call.name)
    await find_named(endpoint, call, service)
    claim.need("body", running.upload.stat().st_size)
    await parse(endpoint, call, await asyncio.to_thread(_read, running.upload))
    answer = await endpoint.handler(call, service)
    assert isinstance(answer, Answer)
    return answer


def _read(upload: Path) -> bytearray:
    with upload.open("rb") as file:
        file.readinto(data := bytearray(upload.stat().st_size))
    return data


async def _retry_key(service: Service, who: Caller, text: str) -> str:
    if who.is_operator:
        # Jobs from before an upgrade have no owner, and the upgrade's restart is a likely reason for a retry.
        ownerless = hashlib.sha256(text.encode()).hexdigest()
        if await asyncio.to_thread(service.jobs.records.retried, ownerless):
            return ownerless
    return hashlib.sha256(f"{who.id} {text}".encode()).hexdigest()


async def _spool(request: Request, call: Call[Any], path: Path, limit: str) -> str:
    digest, size, held = hashlib.sha256(repr(sorted(call.head.query())).encode()), 0, bytearray()

    def write(file: BinaryIO) -> None:
        digest.update(held)
        file.write(held)
        held.clear()

    try:
        with path.open("wb") as file:
            async for piece in body_pieces(request, call.limits):
                size += len(piece)
                call.limits.check(limit, size)
                held += piece
                if len(held) >= _PIECE:
                    await asyncio.to_thread(write, file)
            write(file)
    except OSError as error:
        raise Unavailable(f"The body cannot be saved: {error.strerror}. Check the data directory's disk.") from None
    return digest.hexdigest()


async def result_of(job: Job, head: Head, service: Service) -> Response:
    """What the call would have answered."""
    if job.state == "failed":
        return problem(job.status or 500, job.error or "")
    if job.state != "done":
        raise Conflict(f"The job is {job.state}. Ask again when GET /v1/jobs/{job.id} says that it is done.")
    headers = msgspec.json.decode(job.headers or "{}", type=dict[str, str])
    size, pieces = await asyncio.to_thread(service.jobs.records.answers.read, job.id)
    if wants_gzip(head.headers, headers["content-type"]) and size >= _PIECE:
        return StreamingResponse(compress_pieces(pieces), headers=headers | {"content-encoding": "gzip"})
    return StreamingResponse(pieces, headers=headers | {"content-length": str(size)})
