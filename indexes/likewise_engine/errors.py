"""Every error that a user can cause. Its message names the cause and the way out."""

from collections.abc import Sequence


class LikewiseError(Exception):
    """The base of every error whose message is meant for the user."""


class InvalidInput(LikewiseError):
    """The rows or options cannot be used as they are."""


class UnknownColumn(InvalidInput):
    def __init__(self, column: str, known: Sequence[str], owner: str = "The index") -> None:
        super().__init__(f"{owner} has no column {column!r}. Use one of: {', '.join(known)}.")


class UnusableIndexFile(LikewiseError):
    """A saved index is damaged or was written by other code, and has to be built again."""
