"""A large answer, sent without being joined."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

_AT_ONCE = 1 << 20


class Pieces(Response):
    """It is made whole before any of it is sent, so that an error can still be told."""

    def __init__(self, pieces: list[bytes], media_type: str) -> None:
        self.size = sum(map(len, pieces))
        super().__init__(headers={"content-length": str(self.size)}, media_type=media_type)
        self._pieces = deque(pieces)
        self.patience: float | None = None
        """Seconds. A client that reads nothing must not keep the answer in memory for ever."""

    def drain(self) -> Iterator[bytes]:
        while self._pieces:
            yield self._pieces.popleft()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        # The server closes the connection of an answer that is left unfinished.
        with suppress(TimeoutError):
            for piece in self.drain():
                for at in range(0, len(piece), _AT_ONCE):
                    async with asyncio.timeout(self.patience):
                        await send({"type": "http.response.body", "body": piece[at : at + _AT_ONCE], "more_body": True})
            await send({"type": "http.response.body"})
        self._pieces.clear()
