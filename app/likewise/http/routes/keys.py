"""The caller's own key."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response

from likewise.config.settings import Role
from likewise.http.auth import caller
from likewise.http.endpoint import Endpoint
from likewise.http.reply import Reply
from likewise.http.request import refuse_options
from likewise.service.service import Service


class Access(Struct):
    caller: Annotated[str, Meta(description="What the log calls the key.")]
    role: Role
    indexes: Annotated[list[str] | None, Meta(description="Those that it is limited to, or null.")]


async def get_access(request: Request, service: Service) -> Response:
    """Say what the key that was sent may do"""
    refuse_options(request)
    who = caller(request)
    indexes = None if who.indexes is None else sorted(who.indexes)
    return Reply(request).json(Access(who.name or who.id, who.role, indexes))


_EXAMPLE = {"caller": "local", "role": "admin", "indexes": None}

ENDPOINTS = (Endpoint("GET", "/v1/access", get_access, answer=Access, answer_example=_EXAMPLE, waits=False),)
