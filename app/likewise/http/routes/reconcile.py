"""The Reconciliation API. Pages of other origins call it, so an index's token stands in for the API key."""

import hmac
from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import wraps
from typing import TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlencode

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from likewise.errors import Forbidden, Malformed, NotFound, TooLarge, UnsupportedFormat, status_of
from likewise.formats.json_reader import check_at_once
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint, Handler
from likewise.http.problem import problem
from likewise.http.reconciliation import Extension, Query, Reconciler
from likewise.http.request import body_pieces
from likewise.jobs.answer_store import Answer
from likewise.limits.caps import Limits
from likewise.options import NoOptions
from likewise.service.metrics import count_decisions
from likewise.service.service import Service
from likewise_engine.errors import InvalidInput, LikewiseError

Value = TypeVar("Value")

_FORM = "application/x-www-form-urlencoded"
_MOST_BYTES = 16 << 20
_HEADERS = {"Access-Control-Allow-Origin": "*", "Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}


def _with_token(handler: Callable[..., Awaitable[Answer | Response]]) -> Handler:
    @wraps(handler)
    async def checked(call: Call[NoOptions], service: Service, request: Request) -> Answer | Response:
        try:
            response = await handler(call, service, request, _reconciler(call, service))
        except LikewiseError as error:
            response = problem(status_of(error), str(error))
        response.headers.update(_HEADERS)
        return response

    return checked


def _reconciler(call: Call[NoOptions], service: Service) -> Reconciler:
    name, catalog = call.name, service.catalog
    entry = None if name in catalog.failed else catalog.find(name)
    token = entry.record.definition.reconcile_token if entry else None
    who, given = call.head.who, dict(call.head.query()).get("token", "")
    # Others must not learn which indexes there are.
    if not token and who and who.sees(name):
        raise NotFound("There is no such index, or its definition has no `reconcile_token`.")
    if not entry or not token or not hmac.compare_digest(given.encode(), token.encode()):
        raise Forbidden(
            "The token is missing or not right, or no index of this name has one. "
            "Add the index's `reconcile_token` to the URL as ?token=…."
        )
    return Reconciler(entry, catalog.decisions.verdicts(entry.record, entry.index), service.limits)


async def _fields(call: Call[NoOptions], request: Request) -> dict[str, str]:
    body = bytearray()
    async for piece in body_pieces(request, call.limits):
        body += piece
        call.claim.need("body", len(body))
        if len(body) > _MOST_BYTES:
            raise TooLarge(f"A batch has at most {_MOST_BYTES:,} bytes. Send it in parts.")
    if body and not request.headers.get("content-type", "").lower().startswith(_FORM):
        raise UnsupportedFormat(f"Send `queries` or `extend` as a field of a form, with Content-Type {_FORM}.")
    try:
        return dict(call.head.query()) | dict(parse_qsl(body.decode(), errors="strict", max_num_fields=16))
    except ValueError:
        raise Malformed("The form is not UTF-8, or has too many fields. Percent-encode each field's JSON.") from None


def _decode(fields: dict[str, str], name: str, kind: type[Value], limits: Limits) -> Value:
    text = fields[name].encode()
    check_at_once(memoryview(text), limits, f"The field `{name}` is too long. ")
    try:
        return msgspec.json.Decoder(kind, float_hook=Decimal).decode(text)
    except (msgspec.DecodeError, RecursionError, ArithmeticError) as error:
        raise InvalidInput(f"The field `{name}` is not as the Reconciliation API describes it: {error}.") from None


@_with_token
async def reconcile(
    call: Call[NoOptions], service: Service, request: Request, reconciler: Reconciler
) -> Answer | Response:
    """Answer `queries` or `extend`, or give the manifest"""
    fields, reply, limits = await _fields(call, request), call.reply, service.limits

    def answer_queries() -> Answer:
        answer, decided = reconciler.reconcile(_decode(fields, "queries", dict[str, Query], limits))
        response = reply.json(answer)
        # Last, since a call that is refused will be sent again.
        for decisions in decided:
            count_decisions("reconcile", call.name, decisions)
        return response

    if "queries" in fields:
        return await call.read(answer_queries)
    if "extend" in fields:
        return await call.read(lambda: reply.json(reconciler.extend(_decode(fields, "extend", Extension, limits))))
    if request.method == "POST":
        raise InvalidInput("The form needs the field `queries` or `extend`.")
    # Behind a proxy with TLS, the caller's own scheme is the one that its further calls need.
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.url.scheme
    url = f"{scheme}://{request.url.netloc}{quote(request.scope['path'])}"
    return reply.json(reconciler.manifest(url, urlencode({"token": fields["token"]})))


@_with_token
async def suggest(
    call: Call[NoOptions], service: Service, request: Request, reconciler: Reconciler
) -> Answer | Response:
    """Complete the name of a row, a column or the type"""
    fields, kind = dict(call.head.query()), call.head.names["kind"]
    cursor = fields.get("cursor") or "0"
    if not cursor.isdecimal() or len(cursor) > 9:
        raise InvalidInput("`cursor` is the number of suggestions to skip.")
    return call.reply.json(await call.read(lambda: reconciler.suggest(kind, fields.get("prefix", ""), int(cursor))))


@_with_token
async def propose_properties(
    call: Call[NoOptions], service: Service, request: Request, reconciler: Reconciler
) -> Answer | Response:
    """List the columns that can be fetched"""
    return call.reply.json(reconciler.propose())


@_with_token
async def preview(
    call: Call[NoOptions], service: Service, request: Request, reconciler: Reconciler
) -> Answer | Response:
    """Show a row as a page"""
    # OpenRefine leaves an id's `&` and `+` as they are, so the id is all the rest of the URL.
    key = unquote(request.scope["query_string"].decode().partition("&id=")[2])
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(reconciler.preview(key), headers=policy)


async def preflight(call: Call[NoOptions], service: Service, request: Request) -> Response:
    """Let a page of another origin call"""
    allowed = {"Methods": "GET, POST", "Headers": "*", "Private-Network": "true"}
    return Response(None, 204, _HEADERS | {f"Access-Control-Allow-{name}": value for name, value in allowed.items()})


_PATH = "/v1/indexes/{name}/reconcile"
_HANDLERS = {"": reconcile, "/suggest/{kind}": suggest, "/properties": propose_properties, "/preview": preview}

ENDPOINTS = (
    Endpoint("POST", _PATH, reconcile, raw=True),
    *(Endpoint("GET", _PATH + path, handler, raw=True) for path, handler in _HANDLERS.items()),
    *(Endpoint("OPTIONS", _PATH + path, preflight, raw=True) for path in _HANDLERS),
)
