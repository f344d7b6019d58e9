"""Messages to msgpack and back. `decode` checks every field against its annotation."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgpack

from .messages import Message

_MESSAGE_TYPES: dict[str, type] = {kind.__name__: kind for kind in get_args(Message)}
# A byte of msgpack can become a Python object of 50 bytes, so the count needs a bound of its own.
_MAX_VALUES = 1 << 16

_VALUES = operator.attrgetter("_values")  # See `fields.sendable`.

_Refine = Callable[[Any], Any]


class ProtocolError(Exception):
    """The other side sent something that the protocol does not allow."""


def encode(request_id: int, message: Message) -> bytes:
    return msgpack.packb([request_id, type(message).__name__, message], default=_VALUES)


def decode(payload: bytes | bytearray) -> tuple[int, Message]:
    request_id, name, fields = unpack(payload)
    return request_id, build(name, fields)


def unpack(payload: bytes | bytearray) -> tuple[int, Any, Any]:
    """Return a message's id, and its name and fields, which `build` has yet to check."""
    values_left = _MAX_VALUES

    def count(values: list[Any]) -> list[Any]:
        nonlocal values_left
        values_left -= len(values) + 1
        if values_left < 0:
            raise ValueError("too many values")
        return values

    try:
        hook = count if len(payload) > _MAX_VALUES // 2 else None  # Each value takes at least a byte.
        request_id, name, fields = msgpack.unpackb(
            payload, list_hook=hook, max_array_len=4096, max_map_len=0, max_ext_len=0, max_str_len=1 << 16
        )
        return operator.index(request_id), name, fields
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise ProtocolError(f"a malformed message ({type(error).__name__})") from None


def build(name: Any, fields: Any) -> Message:
    try:
        message: Message = _builder(_MESSAGE_TYPES[name])(fields)
    except (ValueError, TypeError, KeyError) as error:
        raise ProtocolError(f"a malformed message ({type(error).__name__})") from None
    return message


def decode_trusted(payload: bytes | bytearray) -> tuple[int, Message]:
    """For the parent's messages, which need no checks."""
    request_id, name, fields = msgpack.unpackb(payload)
    return request_id, _plain_builder(_MESSAGE_TYPES[name])(fields)


@functools.cache
def _plain_builder(kind: type) -> _Refine:
    nested = []
    for place, field in enumerate(dataclasses.fields(kind)):
        is_list = get_origin(field.type) is list
        part = get_args(field.type)[0] if is_list or get_origin(field.type) is UnionType else field.type
        if isinstance(part, type) and dataclasses.is_dataclass(part):
            nested.append((place, _plain_builder(part), is_list))

    def build(values: list[Any]) -> Any:
        for place, build_part, is_list in nested:
            if (value := values[place]) is not None:
                values[place] = list(map(build_part, value)) if is_list else build_part(value)
        return kind(*values)

    return build


@functools.cache
def _builder(kind: type) -> _Refine:
    """Return a function that makes a dataclass from its fields' values, or raises ValueError."""
    fields = dataclasses.fields(kind)
    rules = [_rule(field.type) for field in fields]
    allowed = [types for types, _ in rules]
    refinements = [(place, refine) for place, (_, refine) in enumerate(rules) if refine]
    keywords = [field.name for field in fields if field.kw_only]

    def build(values: Any) -> Any:
        is_whole = type(values) is list and len(values) == len(fields)
        if not (is_whole and all(map(operator.contains, allowed, map(type, values)))):
            raise ValueError("fields of the wrong types")
        for place, refine in refinements:
            if values[place] is not None:
                values[place] = refine(values[place])
        return kind(**dict(zip(keywords, values, strict=True))) if keywords else kind(*values)

    return build


def _rule(annotation: Any) -> tuple[set[type], _Refine | None]:
    """Return the types that msgpack may give for a field, and any further check or conversion."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return {list}, _builder(annotation)
    if origin in (UnionType, Union):  # Always `X | None`.
        types, refine = _rule(arguments[0])
        return types | {NoneType}, refine
    if origin is list:
        types, refine = _rule(arguments[0])
        is_allowed = _checking(lambda value: type(value) in types)
        return {list}, lambda values: list(map(refine or is_allowed, values))
    if origin is Literal:
        return {str}, _checking(arguments.__contains__)
    return {annotation}, _checking(math.isfinite) if annotation is float else None


def _checking(is_valid: Callable[[Any], bool]) -> _Refine:
    def check(value: Any) -> Any:
        if not is_valid(value):
            raise ValueError("a field with a wrong value")
        return value

    return check
