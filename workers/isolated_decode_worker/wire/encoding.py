"""Messages to msgpack and back. Decoding checks every field against its annotation."""

import dataclasses
import functools
import math
import types
from collections.abc import Callable
from typing import Any, Literal, Union, get_args, get_origin

import msgpack

from .messages import Message

_MESSAGE_TYPES: dict[str, type] = {kind.__name__: kind for kind in get_args(Message)}
# A byte of msgpack can become a Python object of 50 bytes, so the count needs a bound of its own.
_MAX_VALUES = 1 << 16

_Converter = Callable[[Any], Any]


class ProtocolError(Exception):
    """The other side sent something that the protocol does not allow."""


def encode(request_id: int, message: Message) -> bytes:
    return msgpack.packb([request_id, type(message).__name__, message], default=_field_values)


def decode(payload: bytes | bytearray) -> tuple[int, Message]:
    values_left = _MAX_VALUES

    def count(values: list[Any]) -> list[Any]:
        nonlocal values_left
        values_left -= len(values) + 1
        if values_left < 0:
            raise ValueError("too many values")
        return values

    try:
        request_id, name, fields = msgpack.unpackb(
            payload, list_hook=count, max_array_len=4096, max_map_len=0, max_ext_len=0, max_str_len=1 << 16
        )
        return _converter(int)(request_id), _converter(_MESSAGE_TYPES[name])(fields)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException) as error:
        raise ProtocolError(f"a malformed message ({type(error).__name__})") from None


def _field_values(message: Any) -> list[Any]:
    return [getattr(message, name) for name in message.__slots__]


@functools.cache
def _converter(annotation: Any) -> _Converter:
    """Return a function that gives a value of this type, or raises ValueError."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        fields = list(map(_converter, annotation.__annotations__.values()))
        as_list = _converter(list)
        return lambda value: annotation(*[f(v) for f, v in zip(fields, as_list(value), strict=True)])
    if origin in (types.UnionType, Union):  # Always `X | None`.
        present = _converter(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is list:
        item, as_list = _converter(arguments[0]), _converter(list)
        return lambda value: [item(v) for v in as_list(value)]
    if origin is Literal:
        return _requiring(lambda value: value in arguments)
    if annotation is float:
        return _requiring(lambda value: type(value) is float and math.isfinite(value))
    return _requiring(lambda value: type(value) is annotation)


def _requiring(is_valid: Callable[[Any], bool]) -> _Converter:
    def convert(value: Any) -> Any:
        if not is_valid(value):
            raise ValueError("a field of the wrong type")
        return value

    return convert
