"""Times and rates as people have them: in a narrow type such as float32, or printed with a few decimals.

As a float32, `7 / 30` is a little off the time of frame 7, and so is 0.233. Both must still mean that frame.
A value shows what it has been through, even as a plain float: few others are exactly a float32, or exactly a
short decimal. This module says how far that can have moved it, and `wire/timeline` applies it to the frames.
"""

import math
from array import array
from typing import Any

from . import arguments

_BITS = {"float32": 24, "float16": 11, "bfloat16": 8}
# No allowance for arithmetic goes beyond this, since a time that is earlier still is clearly earlier.
_MOST_ARITHMETIC_ERROR = 0.0005
_DECIMALS = range(3, 9)
_FLOAT64_ERROR = 1e-9  # Of a sum such as 3600 * hours + 60 * minutes + seconds.
_FINEST_BINARY_STEP = 1 / 512  # Rates such as 7.5 are multiples of this, and so are some times of samples.
_BEYOND_ANY_STREAM_SECONDS = 1e9
_LESS_THAN_A_SAMPLE_SECONDS = 5e-6


class Rounded(float):
    """A float that remembers the precision of the type that it came in."""

    bits: int


def checked(name: str, value: Any, *, within: Any = None) -> float:
    """Take a number, or an array or tensor of no dimensions. `within` is the array that it was taken from."""
    is_wrapped = getattr(value, "ndim", None) == 0 and hasattr(value, "item")
    number = arguments.number(name, value.item() if is_wrapped else value)
    if (bits := _bits(value) or _bits(within)) is None:
        return number
    rounded = Rounded(number)
    rounded.bits = bits
    return rounded


def allowance(time: Any) -> float:
    """Return how far a time may lie from the timestamp that it stands for."""
    if not 0 < abs(seconds := float(time)) < _BEYOND_ANY_STREAM_SECONDS:
        return 0.0
    bits = _bits(time)
    narrowing = _half_step(seconds, bits or _BITS["float32"])
    from_narrow = 0.0 if bits else abs(_as_float32(seconds) - seconds)
    error = 0.0 if from_narrow else narrowing
    for decimals in _DECIMALS:
        if abs(round(seconds, decimals) - seconds) <= error + _FLOAT64_ERROR:
            printing = 0.5 / 10**decimals + _FLOAT64_ERROR
            # It may have been narrowed as well, before it was printed or after.
            return max(printing + (narrowing if from_narrow <= printing else 0), _twice_rounded(error))
    return _twice_rounded(error)


def with_allowance(time: Any) -> tuple[float, float] | None:
    return None if time is None else (float(time), allowance(time))


def rounding_error(value: Any) -> float:
    """Return how far a narrow type has moved a number. Unlike `allowance`, it takes a round one as exact."""
    if not 0 < abs(number := float(value)) < _BEYOND_ANY_STREAM_SECONDS:
        return 0.0
    if bits := _bits(value):
        return _half_step(number, bits)
    was_narrow = number % _FINEST_BINARY_STEP and _as_float32(number) == number
    return _half_step(number, _BITS["float32"]) if was_narrow else 0.0


def arithmetic_error(value: Any) -> float:
    return _twice_rounded(rounding_error(value))


def drift(rate: Any) -> float:
    """Return the relative error of a rate."""
    return 0.0 if float(rate).is_integer() else rounding_error(rate) / float(rate)


def within_reach(time: Any) -> float:
    """Return a time that a worker can count samples to."""
    return math.copysign(min(abs(float(time)), _BEYOND_ANY_STREAM_SECONDS), time)


def for_samples(time: Any) -> float:
    """Return a bound of an audio range.

    A range begins at the first sample from its start on, so a time that was rounded up would miss one.
    """
    seconds, error = within_reach(time), rounding_error(time)
    for decimals in range(4):
        if abs(round(seconds, decimals) - seconds) <= error:
            return round(seconds, decimals)
    if error:
        return seconds - min(_twice_rounded(error), _LESS_THAN_A_SAMPLE_SECONDS)
    return seconds - 0.5e-6 if round(seconds, 6) == seconds else seconds


def _twice_rounded(error: float) -> float:
    """Leave room for a second rounding, as in `torch.arange(n) * (1 / 30)`."""
    return max(error, min(3 * error, _MOST_ARITHMETIC_ERROR))


def _half_step(number: float, bits: int) -> float:
    return math.ldexp(0.5, math.frexp(number)[1] - bits)


def _as_float32(number: float) -> float:
    return array("f", [number])[0]


def _bits(value: Any) -> int | None:
    if isinstance(value, Rounded):
        return value.bits
    if (dtype := getattr(value, "dtype", None)) is None:
        return None
    return _BITS.get(getattr(dtype, "name", None) or str(dtype).removeprefix("torch."))
