import dataclasses
import operator
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)


def sendable(kind: _Class) -> _Class:
    """Give a dataclass the list of its fields' values, in a way that lets msgpack pack it all in C."""
    names = [field.name for field in dataclasses.fields(kind)]

    def few(message: Any) -> list[Any]:  # attrgetter makes a tuple only of two or more.
        return [getattr(message, name) for name in names]

    kind._values = property(operator.attrgetter(*names) if len(names) > 1 else few)  # type: ignore[attr-defined]
    return kind
