"""One call of an operation, as its handler sees it. A job makes one too, so nothing here is a request."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl

from likewise.errors import Malformed
from likewise.formats.upload import Upload
from likewise.http.auth import Caller
from likewise.http.reply import Reply
from likewise.limits.caps import Limits
from likewise.limits.claims import Claim
from likewise.options import Options
from likewise.pipelines.steps import Pipeline
from likewise.service.work_queues import WorkQueues
from likewise.state.receipts import Attempt

Result = TypeVar("Result")


@dataclass(slots=True)
class Head:
    """What was asked, apart from the body."""

    who: Caller
    """None on a route that needs no key."""
    names: Mapping[str, str]
    """The parameters in the path."""
    query_string: bytes
    headers: Mapping[bytes, bytes]

    def query(self) -> list[tuple[str, str]]:
        text = self.query_string
        try:
            return parse_qsl(text.decode(), keep_blank_values=True, errors="strict") if text else []
        except UnicodeDecodeError:
            raise Malformed("The query string is not UTF-8. Percent-encode its UTF-8 bytes.") from None


@dataclass(slots=True)
class Call(Generic[Options]):
    head: Head
    limits: Limits
    queues: WorkQueues
    claim: Claim
    """The call's one claim on memory. As the work's progress, `claim.check` stops what nobody waits for any more."""
    gone: Callable[[], Coroutine[Any, Any, None]] | None = None
    """Returns when the client has gone. A job has none."""
    attempt: Attempt | None = None
    """Given with an `Idempotency-Key`."""

    pipeline: Pipeline = field(init=False)
    """The one that the path names, for a call that has rows."""

    # These come from the body, by `likewise.http.request.parse`.
    options: Options = field(init=False)
    reply: Reply = field(init=False)
    uploads: Sequence[Upload] = ()
    """One for each field that holds rows."""
    large: bool = False
    short_json: bytes | bytearray | None = None
    """The body, if it is JSON that was not worth a thread."""

    @property
    def name(self) -> str:
        """The index's."""
        return self.head.names["name"]

    @property
    def id(self) -> int:
        return self.number("id")

    def number(self, parameter: str) -> int:
        """An id in the path, or 0, which nothing has, if that is no id."""
        text = self.head.names[parameter]
        return int(text) if text.isdecimal() and len(text) < 19 else 0

    async def read(self, work: Callable[[], Result], large: bool = False) -> Result:
        """Do the work in a thread."""
        return await self.queues.run(work, self.claim, large or self.large, self.gone)

    async def write(self, work: Callable[[], Result], large: bool = False) -> Result:
        self.claim.writes = True
        return await self.read(work, large)
