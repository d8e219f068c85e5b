"""What a route is.

Routes are no FastAPI routes, since rows must not pass through pydantic, and FastAPI's parameter handling would cost a
one-row lookup as much as the matching does. Each declares here what it takes, which is also what
`likewise.http.openapi` says about it.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from starlette.responses import Response

from likewise.http.access import RULES, Rule
from likewise.jobs.answer_store import Answer
from likewise.options import NoOptions
from likewise_engine.definition import Model

Handler = Callable[..., Awaitable[Answer | Response | None]]
"""Takes the `Call` and the `Service`. None is a 204. One that can be a job gives an `Answer`."""


@dataclass(frozen=True)
class Endpoint:
    """The handler's name is the operation's id, and its docstring the summary and description."""

    method: str
    path: str
    handler: Handler
    options: type[Model] = NoOptions
    tables: tuple[str, ...] = ()
    """The body's fields that hold rows."""
    answer: object = None
    """The type of the JSON answer; without one the answer is 204."""
    flat: bool = False
    """Whether the answer can be a file."""
    form: bool = False
    """Whether its one table may come in a form, beside options that are too long for a URL."""
    in_parts: tuple[str, ...] = ()
    """Options that are long lists, whose items come to the handler undecoded."""
    own_rows: bool = False
    """Whether what the path names may have rows of its own, so that the body needs none."""
    download: str | None = None
    """The media type of an answer that is never JSON."""
    example: Mapping[str, Any] | None = None
    answer_example: Mapping[str, object] | None = None
    errors: tuple[int, ...] = ()
    waits: bool = True
    """Whether a request waits until the service has started."""
    long: bool = False
    """Whether it can be a job although it takes no rows."""
    retryable: bool = False
    """Whether it heeds `Idempotency-Key`."""
    writes: bool = False
    """Whether it changes the index in its path, and so comes after the jobs that were accepted to do so."""
    raw: bool = False
    """Whether the handler reads the query and the body itself, for which it also gets the `Request`."""

    @cached_property
    def can_be_job(self) -> bool:
        return self.long or bool(self.tables)

    @cached_property
    def route(self) -> str:
        """Its name in the rules, the metrics and the log."""
        return f"{self.method} {re.sub(r':[a-z]+}', '}', self.path)}"

    @cached_property
    def rule(self) -> Rule | None:
        return RULES.get(self.route)
