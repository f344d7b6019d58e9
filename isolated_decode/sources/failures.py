"""Names what went wrong in getting at a source, and whose fault it is."""

import contextlib
import errno
from collections.abc import Iterator
from typing import NoReturn

from ..common.interruptions import raise_if_interruption
from ..common.text import printable
from ..errors import DecodeError, SetupError, SourceError, SourceNotFoundError
from .secrets import holds_secrets, without_secrets

_MACHINE_IS_SHORT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)
_NO_THREAD = "can't start new thread"  # fsspec and aiohttp start threads, and this is a plain RuntimeError.


@contextlib.contextmanager
def as_source_errors(caught: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except DecodeError:
        raise
    except caught as raised:
        raise_source_error(raised)


def raise_source_error(raised: Exception) -> NoReturn:
    raise source_error(raised) from (None if holds_secrets(raised) else raised)


def source_error(raised: Exception) -> DecodeError:
    error = _true_cause(raised)
    raise_if_interruption(raised)
    raise_if_interruption(raised.__cause__ or raised)  # A library may have wrapped it.
    number = getattr(error, "errno", None)
    reason = reason_of(error)
    if number in _MACHINE_IS_SHORT or isinstance(error, MemoryError) or _NO_THREAD in reason:
        return SetupError(f"a source could not be opened: {reason}")
    is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
    is_absent |= getattr(error, "status", None) in (404, 410)
    failure = SourceNotFoundError("no such file") if is_absent else SourceError(reason)
    failure.errno = number if isinstance(number, int) else None
    return failure


def reason_of(raised: BaseException) -> str:
    error = _true_cause(raised)
    if any(kind.__name__ == "InvalidURL" for kind in type(error).__mro__):  # No pattern could mask it.
        return "the URL, or one that it redirects to, is not valid"
    if type(error).__name__ == "ClientResponseError":  # Its own text quotes the URL.
        reason = "the server answered with the status {status} ({message})".format_map(vars(error))
    elif type(error) in (OSError, ConnectionError) and len(error.args) == 1:
        reason = str(error)
    else:
        reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
    return printable(without_secrets(reason))


def _true_cause(error: BaseException) -> BaseException:
    # fsspec's HTTP client says FileNotFoundError whatever went wrong.
    cause = error.__cause__
    if cause and (type(cause).__module__.startswith("aiohttp") or isinstance(cause, TimeoutError)):
        return cause
    return error
