"""The service's own errors, beside the engine's. Each knows its HTTP status."""

import re
import traceback

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from likewise_engine.errors import InvalidInput, LikewiseError

_TRIED_TYPE = re.compile(r"(constrained-)?(str|bool|int|float)|(tuple|literal)\[.*")
"""In the place of a fault, pydantic names which type of a union it has tried."""


class ServiceError(LikewiseError):
    status = 500


class Malformed(ServiceError):
    status = 400


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class NotAcceptable(ServiceError):
    status = 406


class Stalled(ServiceError):
    status = 408


class Conflict(ServiceError):
    status = 409


class TooLarge(ServiceError):
    status = 413


class UnsupportedFormat(ServiceError):
    status = 415


class Overloaded(ServiceError):
    status = 429


class Gone(ServiceError):
    """Only the log and the metrics see this."""

    status = 499


class Unavailable(ServiceError):
    status = 503


class CannotStart(LikewiseError):
    """The settings, the address or the data directory cannot be used."""


def status_of(error: LikewiseError) -> int:
    return 422 if isinstance(error, InvalidInput) else getattr(error, "status", 500)


def explain(error: ValidationError, noun: str, known: list[str], within: int = 0) -> str:
    """Say what is wrong with options or settings. Their values are left out, since one may be a key.

    So many steps `within` the value are known to the reader already.
    """
    if error.error_count() > 1000:
        # Listing them would take a kilobyte for each.
        return f"The {noun}s have {error.error_count():,} faults. Send a small part of them to see which."
    by_place: dict[tuple[str, ...], list[ErrorDetails]] = {}
    for fault in error.errors():
        parts = list(map(str, fault["loc"][within:]))
        place = (*parts[:1], *(part for part in parts[1:] if not _TRIED_TYPE.fullmatch(part)))
        by_place.setdefault(place, []).append(fault)
    # A list whose item is faulty also counts as too short, or as none of the other types that it could have.
    outer = {place[:at] for place in by_place for at in range(len(place))}
    told = []
    for place in [place for place in by_place if place not in outer][:5]:
        name, first = ".".join(place), by_place[place][0]
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            advice = f"Use one of: {', '.join(known)}." if known else "This call takes none."
            told.append(f"There is no {noun} {name!r}. {advice if len(first['loc']) == 1 else 'Leave it out.'}")
        elif first["type"] == "missing":
            told.append(f"The {noun} {name!r} is required.")
        else:
            cause = _cause(by_place[place])
            told.append(f"The {noun} {name!r} is not valid: {cause}." if name else f"Not valid: {cause}.")
    return " ".join(told)


def _cause(faults: list[ErrorDetails]) -> str:
    """A value has a fault for each type that it could have. One that is not about the type says which was meant."""
    meant = [fault for fault in faults if not fault["type"].endswith(("_type", "_parsing", "literal_error"))]
    first, *others = (fault["msg"].removeprefix("Value error, ") for fault in meant[:1] or faults)
    text = ", or ".join([first, *(other.removeprefix("Input should be ") for other in others)])
    return text.replace("tuple", "list").replace("Tuple", "List").replace(" after validation", "")


def trace(error: BaseException) -> str:
    """An unexpected error for the log: where it arose, but not its message, which may quote a row."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    reason = f": {error.strerror}" if isinstance(error, OSError) else ""
    return f"{type(error).__name__}{reason}\n{frames.rstrip()}"
