"""Tells an exception that the caller's signal handler raised from a failure of the code that it interrupted.

A handler can raise anywhere, and its exception can be of any type: `TimeoutError` is even an `OSError`.
Every place that translates or ignores a built-in exception must first let such an interruption through.
"""

import inspect
import itertools
import signal
import traceback
from types import FrameType


def raise_if_interruption(error: BaseException) -> None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(itertools.starmap(_is_handler_call, itertools.pairwise(frames))):
        raise error


class suppress:
    """Like `contextlib.suppress`, but it lets an interruption through."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, self._kinds):
            return False
        raise_if_interruption(error)
        return True


def _is_handler_call(caller: FrameType, callee: FrameType) -> bool:
    """A handler gets the frame that it interrupts. One that deletes its arguments is known by its code."""
    names, rest, _, values = inspect.getargvalues(callee)
    if any(name not in values for name in (*names, rest) if name):
        handlers = map(signal.getsignal, signal.valid_signals())
        return any(getattr(handler, "__code__", None) is callee.f_code for handler in handlers)
    others = values[rest] if rest and isinstance(values[rest], tuple) else ()
    return any(argument is caller for argument in (*map(values.get, names), *others))
