"""What is known about each packet of a video stream, in decode order."""

import functools
import itertools
import operator
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

UNKNOWN = -(1 << 63)
_SPARSE = 8
DEEPEST_REORDERING = 16  # How many frames a decoder may hold back.
FARTHEST_REORDERING = 64  # By how many packets a frame may be shown early.
_BIAS = FARTHEST_REORDERING

# Flags. Plain ints, because IntFlag arithmetic would be most of the cost of indexing.
ENTRY = 1 << 0  # Decoding can start here.
OPEN = 1 << 1  # An entry whose leading frames (shown before it) need earlier packets.
HIDDEN = 1 << 2  # Shows no frame.
DISPOSABLE = 1 << 3  # Leaving it out changes nothing in how later packets decode.
B_FRAME = 1 << 4
HAS_PARAMETERS = 1 << 5  # Brings its own parameter sets.
NEW_PARAMETERS = 1 << 6  # Brings parameter sets that the stream's header lacks.
IRREGULAR = 1 << 7  # Only decoding can tell what it shows.
BROKEN = 1 << 8
ABSENT = 1 << 9  # The container lists it, but the file does not hold it.
AFTER_LOSS = 1 << 10  # Packets just before it are lost.
MISNUMBERED = 1 << 11  # It is intact, but frames shown just before it are lost.
REPEATED = 1 << 12  # An edit list plays its bytes more than once.
OTHER_COLOURS = 1 << 13  # Its parameter sets have other colour tags than the stream's first.
HEADERS_ONLY = 1 << 14  # It holds no picture, of which a decoder may complain.
LEADING = 1 << 15  # It needs packets before its entry point, which are cut off, hidden or damaged.


@dataclass
class PacketTable:
    """Columns of machine integers: a long video must not cost a Python object for each packet."""

    position: "array[int]" = field(default_factory=partial(array, "q"))
    size: "array[int]" = field(default_factory=partial(array, "i"))
    pts: Sequence[int] = field(default_factory=partial(array, "q"))
    dts: Sequence[int] = field(default_factory=partial(array, "q"))
    flags: "array[int]" = field(default_factory=partial(array, "H"))
    # Whether a packet is just the bytes at its position. Then no seek is needed, and so no dts.
    is_direct: bool = False

    @classmethod
    def direct(cls, position: "array[int]", size: "array[int]", pts: Sequence[int]) -> "PacketTable":
        return cls(position, size, pts, flags=array("H", [0]) * len(size), is_direct=True)

    def __len__(self) -> int:
        return len(self.flags)

    def append(self, position: int | None, size: int, pts: int | None, dts: int | None, flags: int) -> None:
        assert isinstance(self.pts, array)
        assert isinstance(self.dts, array)
        self.position.append(UNKNOWN if position is None else position)
        self.size.append(size)
        self.pts.append(UNKNOWN if pts is None else pts)
        self.dts.append(UNKNOWN if dts is None else dts)
        self.flags.append(flags)

    def mark_broken(self, number: int) -> None:
        """What its bytes seemed to say no longer counts."""
        said = HIDDEN | HEADERS_ONLY if self.flags[number] & HEADERS_ONLY else 0
        self.flags[number] = self.flags[number] & ~(said | IRREGULAR) | BROKEN

    def doubt_numbers(self, first: int) -> None:
        """Flag all from this packet on, and those before it that may be shown after it."""
        for number in range(max(first - DEEPEST_REORDERING, 0), len(self)):
            self.flags[number] |= MISNUMBERED

    def ranks_by_type(self) -> list[int]:
        """Return each packet's place in the display order of a codec that `orders_by_type`."""
        ranks, following = list(range(len(self))), len(self)
        for number in reversed(range(len(self))):
            if not self.flags[number] & B_FRAME:
                ranks[number], following = following, number
        return ranks

    def has(self, flag: int) -> bool:
        data = self.flags.tobytes()
        return any(1 in data[at::2].translate(table) for at, table in _tests_for(flag))

    def having(self, flag: int) -> list[int]:
        marks = self._marks(flag)
        if marks.count(1) * _SPARSE < len(marks):
            return list(map(re.Match.start, re.finditer(b"\1", marks)))
        return list(itertools.compress(itertools.count(), marks))

    def _marks(self, flag: int) -> bytes:
        """Return a byte for each packet that says whether it has any of these flags, with no Python loop."""
        data = self.flags.tobytes()
        first, *second = (data[at::2].translate(table) for at, table in _tests_for(flag))
        if not second or 1 not in second[0]:
            return first
        return (int.from_bytes(first) | int.from_bytes(second[0])).to_bytes(len(first))

    def columns(self) -> list[Sequence[int]]:
        return [self.position, self.size, self.pts, self.dts, self.flags]


@functools.cache
def _tests_for(flag: int) -> list[tuple[int, bytes]]:
    """Return the bytes of a packet's flags that hold any of these, each with a table that tests it."""
    masks = enumerate(array("H", [flag]).tobytes())
    return [(at, bytes(bool(value & mask) for value in range(256))) for at, mask in masks if mask]


_ALL_SHIFTS = bytes(range(256))


@dataclass
class Coded(Sequence[int]):
    """Numbers of which few differ, at a byte each. `bytes.translate` can then work on all of them at once."""

    codes: bytes
    values: list[int]

    @classmethod
    def of(cls, numbers: Sequence[int]) -> "Coded | None":
        if isinstance(numbers, Coded):
            return numbers
        codes = dict(zip(set(numbers), itertools.count()))
        return cls(bytes(map(codes.__getitem__, numbers)), list(codes)) if len(codes) <= 256 else None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, n: Any) -> Any:
        return Coded(self.codes[n], self.values) if type(n) is slice else self.values[self.codes[n]]

    def __iter__(self) -> Iterator[int]:
        return map(self.values.__getitem__, self.codes)


@dataclass
class CompactOrder(Sequence[int]):
    """The display order of a stream at a constant rate, at a byte for each frame and without sorting.

    It holds the numbers `start + step * (n + shift)`, where each `n` has a small shift of its own.
    """

    shifts: bytes  # Each plus `_BIAS`.
    start: int = 0
    step: int = 1
    _undone: bytes = field(default=b"", compare=False)  # The inverse's shifts, if they are known.

    @classmethod
    def of(cls, dts: range, delays: Coded) -> "CompactOrder | None":
        """Return the sums of the two, or None unless the delays are small whole numbers of steps."""
        first, step, shifts = delays[0], dts.step, bytearray(256)
        for code, delay in enumerate(delays.values):
            shift, rest = divmod(delay - first, step)
            if rest or abs(shift) > _BIAS:
                return None
            shifts[code] = shift + _BIAS
        return cls(delays.codes.translate(shifts), dts.start + first, step)

    def __len__(self) -> int:
        return len(self.shifts)

    def __getitem__(self, n: Any) -> Any:
        if type(n) is slice:
            return list(self._values(range(len(self.shifts))[n], self.shifts[n]))
        return self.start + self.step * (n % len(self.shifts) + self.shifts[n] - _BIAS)

    def __iter__(self) -> Iterator[int]:
        return self._values(range(len(self.shifts)), self.shifts)

    def _values(self, places: range, shifts: bytes) -> Iterator[int]:
        step, origin = self.step, self.start - self.step * _BIAS
        unshifted = range(origin + step * places.start, origin + step * places.stop, step * places.step)
        return map(
            operator.add,
            unshifted,
            shifts if step == 1 else map(operator.mul, shifts, itertools.repeat(step)),
        )

    def inverse(self) -> "CompactOrder | None":
        """Return which `n` lands on each place, or None unless they land on 0, 1, 2... once each.

        A long integer holds a byte for each `n`, so all that have the same shift move in one operation.
        """
        if self._undone:
            return CompactOrder(self._undone)
        count, landed, back = len(self), 0, 0
        for shift in _ALL_SHIFTS.translate(
            None, _ALL_SHIFTS.translate(None, self.shifts)
        ):  # Those that occur.
            marks = self.shifts.translate(bytes(shift) + b"\1" + bytes(255 - shift))
            moved = int.from_bytes(marks, "little") << 8 * shift
            landed, back = landed + moved, back + moved * (2 * _BIAS - shift)
        if landed != int.from_bytes(b"\1" * count, "little") << 8 * _BIAS:
            return None
        return CompactOrder((back >> 8 * _BIAS).to_bytes(count, "little"), _undone=self.shifts)

    def stays_between(self, bounds: Sequence[int]) -> bool:
        """Whether no `n` moves past one of these rising places. The shifts before such a place cancel out."""
        spans = itertools.pairwise([0, *bounds])
        return all(sum(self.shifts[start:stop]) == _BIAS * (stop - start) for start, stop in spans)
