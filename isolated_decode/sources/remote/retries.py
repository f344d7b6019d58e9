"""Tells which failures of a network may pass, and how long to wait before the next try."""

import random
import time
from collections.abc import Iterator, Mapping
from typing import Any

_TRIES, _FIRST_PAUSE_SECONDS = 5, 0.2
_PASSING_STATUSES = {408, 429, *range(500, 600)} - {501, 505}
# By name, since aiohttp and botocore may not be installed.
_BROKEN = {
    "ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError", "HTTPClientError",
    "IncompleteReadError",
}  # fmt: skip
_UNTRUSTED = {"SSLCertVerificationError", "ServerFingerprintMismatch"}
_jitter = random.SystemRandom()  # It leaves the user's seeded generator alone, and differs between forks.


def pause_after(failure: BaseException, count: int) -> float | None:
    """Return the seconds to wait after a call's `count`-th failure, or None if it is final."""
    status, headers = next(filter(None, map(_answer_in, _causes(failure))), (None, {}))
    kinds = {kind.__name__ for error in _causes(failure) for kind in type(error).__mro__}
    may_pass = status in _PASSING_STATUSES if status else kinds & _BROKEN and not kinds & _UNTRUSTED
    if count >= _TRIES or not may_pass:
        return None
    back_off = _FIRST_PAUSE_SECONDS * 2 ** (count - 1) * _jitter.uniform(0.5, 1)
    return float(max(back_off, _seconds_in(headers.get("retry-after", "0"))))


def status_of(failure: BaseException) -> int | None:
    return next((answer[0] for answer in map(_answer_in, _causes(failure)) if answer), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _answer_in(error: BaseException) -> tuple[int, Mapping[str, str]] | None:
    """Return the status and the headers that an error of aiohttp or botocore holds."""
    response: Any = getattr(error, "response", None)
    if isinstance(response, dict) and (answer := response.get("ResponseMetadata", {})).get("HTTPStatusCode"):
        return answer["HTTPStatusCode"], answer.get("HTTPHeaders", {})
    status = getattr(error, "status", None)
    return (status, getattr(error, "headers", None) or {}) if isinstance(status, int) else None


def _seconds_in(retry_after: str) -> float:
    import email.utils  # Slow to import.

    try:
        return float(retry_after)
    except ValueError:
        fields = email.utils.parsedate_tz(retry_after)
        return email.utils.mktime_tz(fields) - time.time() if fields else 0
