from typing import Generic, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Recent(Generic[_Key, _Value]):
    """Keeps what was put last, up to a count and a total weight. The newest stays whatever it weighs."""

    def __init__(self, most_items: int, most_weight: int) -> None:
        self._most_items, self._weight_left = most_items, most_weight
        self._items: dict[_Key, tuple[_Value, int]] = {}

    def get(self, key: _Key) -> _Value | None:
        return self._items.get(key, (None, 0))[0]

    def pop(self, key: _Key) -> _Value | None:
        value, weight = self._items.pop(key, (None, 0))
        self._weight_left += weight
        return value

    def put(self, key: _Key, value: _Value, weight: int) -> list[_Value]:
        """Return what had to go."""
        self.pop(key)
        self._items[key] = value, weight
        self._weight_left -= weight
        evicted = []
        while len(self._items) > 1 and (len(self._items) > self._most_items or self._weight_left < 0):
            oldest = next(iter(self._items))
            evicted.append(self._items[oldest][0])
            self.pop(oldest)
        return evicted
