"""The caller's own key."""

from typing import Annotated

from msgspec import Meta, Struct

from likewise.config.settings import Role
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.jobs.answer_store import Answer
from likewise.options import NoOptions
from likewise.service.service import Service


class Access(Struct):
    caller: Annotated[str, Meta(description="What the log calls the key.")]
    role: Role
    indexes: Annotated[list[str] | None, Meta(description="Those that it is limited to, or null.")]


async def get_access(call: Call[NoOptions], service: Service) -> Answer:
    """Say what the key that was sent may do"""
    who = call.head.who
    indexes = None if who.indexes is None else sorted(who.indexes)
    return call.reply.json(Access(who.name or who.id, who.role, indexes))


_EXAMPLE = {"caller": "local", "role": "admin", "indexes": None}

ENDPOINTS = (Endpoint("GET", "/v1/access", get_access, answer=Access, answer_example=_EXAMPLE, waits=False),)
