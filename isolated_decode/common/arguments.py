"""Checks that turn a bad argument into a TypeError or ValueError that names it."""

import math
import numbers
import operator
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

_LARGEST_INTEGER = (1 << 63) - 1


def is_bool(value: Any) -> bool:
    """True for Python's, numpy's and torch's, each of which can pass for an int."""
    return isinstance(value, bool) or "bool" in str(getattr(value, "dtype", ""))


def integer(name: str, value: Any) -> int:
    if not is_bool(value):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} must be an int, not {type(value).__name__}")


def count(name: str, value: Any, *, least: int = 1, most: int = _LARGEST_INTEGER) -> int:
    whole = integer(name, value)
    if not least <= whole <= most:
        bound = f"at least {least}" if whole < least else f"at most {most}"
        raise ValueError(f"{name} must be {bound}, not {whole}")
    return whole


def number(name: str, value: Any) -> float:
    if is_bool(value) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if math.isnan(value):
        raise ValueError(f"{name} must not be NaN")
    return float(value)


def positive(name: str, value: Any) -> float:
    if (amount := number(name, value)) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return amount


def fraction(name: str, value: Any) -> float:
    if not 0 <= (amount := number(name, value)) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return amount


def flag(name: str, value: Any) -> bool:
    if not is_bool(value):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def keywords(name: str, value: Any) -> dict[str, Any]:
    """The message never shows the value, which may hold credentials."""
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise TypeError(f"{name} must be a dict whose keys are strings, not {type(value).__name__}")
    return dict(value)


def local_path(name: str, value: str | os.PathLike[str]) -> str:
    """Writing to a URL would make a folder named "s3:". A `Path` keeps only one of its slashes."""
    if scheme := re.match(r"[a-zA-Z][\w+.-]*:(?=/)", path := os.fsdecode(value)):
        raise ValueError(
            f"{name} cannot be written to {scheme[0]}//; write it on this machine, and copy it there"
        )
    return path


def folder(name: str, value: Any) -> str:
    """Return an absolute path, since the working directory may change."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be the path of a folder, not {type(value).__name__}")
    path = os.fsdecode(value)
    if not path or "\0" in path or "://" in path:
        raise ValueError(f"{name} must be the path of a folder on this machine, not {path!r}")
    return os.path.abspath(os.path.expanduser(path))
