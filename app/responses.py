"""A large answer, sent without being joined."""

from collections import deque
from collections.abc import Iterator

from starlette.responses import Response
from starlette.types import Receive, Scope, Send


class Pieces(Response):
    """It is made whole before any of it is sent, so that an error can still be told."""

    def __init__(self, pieces: list[bytes], media_type: str) -> None:
        super().__init__(headers={"content-length": str(sum(map(len, pieces)))}, media_type=media_type)
        self._pieces = deque(pieces)

    def drain(self) -> Iterator[bytes]:
        while self._pieces:
            yield self._pieces.popleft()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for piece in self.drain():
            await send({"type": "http.response.body", "body": piece, "more_body": bool(self._pieces)})
