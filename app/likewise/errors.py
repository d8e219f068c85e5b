"""The service's own errors, beside the engine's. Each knows its HTTP status."""

import traceback

from pydantic import ValidationError

from likewise_engine.errors import InvalidInput, LikewiseError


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


def explain(error: ValidationError, noun: str, known: list[str]) -> str:
    """Say what is wrong with options or settings. Their values are left out, since one may be a key."""
    if error.error_count() > 1000:
        # Listing them would take a kilobyte for each.
        return f"The {noun}s have {error.error_count():,} faults. Send a small part of them to see which."
    faults = []
    for fault in error.errors()[:5]:
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            advice = f"Use one of: {', '.join(known)}." if known else "This call takes none."
            faults.append(f"There is no {noun} {name!r}. {advice if len(fault['loc']) == 1 else 'Leave it out.'}")
        elif fault["type"] == "missing":
            faults.append(f"The {noun} {name!r} is required.")
        elif fault["type"] != "too_short" or not faults:
            message = fault["msg"].removeprefix("Value error, ").replace("tuple", "list").replace("Tuple", "List")
            faults.append(f"The {noun} {name!r} is not valid: {message}." if name else f"Not valid: {message}.")
    return " ".join(faults)


def trace(error: BaseException) -> str:
    """An unexpected error for the log: where it arose, but not its message, which may quote a row."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    reason = f": {error.strerror}" if isinstance(error, OSError) else ""
    return f"{type(error).__name__}{reason}\n{frames.rstrip()}"
