"""Times and rates that come in a narrow type, such as torch's default, float32.

As a float32, `7 / 30` is a little off the time of frame 7. It must still mean that frame.
"""

import math
from typing import Any

from . import arguments

_BITS = {"float32": 24, "float16": 11, "bfloat16": 8}
# No allowance for arithmetic goes beyond this, since a time that is earlier still is clearly earlier.
_MOST_ARITHMETIC_ERROR = 0.0005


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


def rounding_error(value: Any) -> float:
    """Return how far rounding to its type can have moved a number. That counts as 0 for a float64."""
    if (bits := _bits(value)) is None or not 0 < abs(float(value)) < math.inf:
        return 0.0
    return math.ldexp(0.5, math.frexp(value)[1] - bits)


def allowance(time: Any) -> float:
    """Like `rounding_error`, with room for a second rounding, as in `torch.arange(n) * (1 / 30)`."""
    if not (error := rounding_error(time)):
        return 0.0
    return max(error, min(3 * error, _MOST_ARITHMETIC_ERROR))


def _bits(value: Any) -> int | None:
    if isinstance(value, Rounded):
        return value.bits
    if (dtype := getattr(value, "dtype", None)) is None:
        return None
    return _BITS.get(getattr(dtype, "name", None) or str(dtype).removeprefix("torch."))
