"""The further keys that `keep=` gives each sample."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .. import Clip
from ..common import arguments
from ..corpus.lists import Column
from ..sources import ByteRange, Inside, SourceLike, name_of, unwrapped
from ._packing import PackedList

_BUILT_IN = ("indices", "timestamps", "box", "flipped", "source")


def split(keep: Iterable[Column]) -> tuple[list[str], list[Column]]:
    """Return the keys that the dataset fills in, and those that must be columns of a list."""
    if isinstance(keep, str | bytes | dict) or not isinstance(keep, Iterable):
        raise TypeError(f'keep must be a list of names, such as ["timestamps"], not {type(keep).__name__}')
    keys = dict.fromkeys(
        key if isinstance(key, str) else arguments.count("keep", key, least=0) for key in keep
    )
    return [key for key in _BUILT_IN if key in keys], [key for key in keys if key not in _BUILT_IN]


class Kept:
    """Each of the `columns` has a cell for each sample."""

    def __init__(self, built_in: Sequence[str], columns: Mapping[Column, Iterable[Any]]) -> None:
        self._built_in = built_in
        self.columns = {column: PackedList(cells) for column, cells in columns.items()}

    @classmethod
    def checked(cls, keep: "Iterable[Column] | Kept") -> "Kept":
        if isinstance(keep, Kept):
            return keep
        built_in, columns = split(keep)
        if columns:
            raise ValueError(
                f"cannot keep {columns[0]!r}; the choices are {', '.join(_BUILT_IN)}, "
                "and with from_list, the list's columns"
            )
        return cls(built_in, {})

    def only(self, indices: Sequence[int]) -> "Kept":
        columns = {column: map(cells.__getitem__, indices) for column, cells in self.columns.items()}
        return Kept(self._built_in, columns)

    def of(
        self,
        index: int,
        sources: Sequence[SourceLike],
        clips: list[Clip],
        join: Callable[[str, list[Any]], Any],
    ) -> dict[Any, Any]:
        """`join` makes one value of those of all views."""
        kept = {column: cells[index] for column, cells in self.columns.items()}
        for key in self._built_in:
            if key == "source":
                kept[key] = _name_of(sources[index])
            else:
                kept[key] = join(key, [torch.from_numpy(np.array(getattr(clip, key))) for clip in clips])
        return kept


def _name_of(source: SourceLike) -> str:
    """A DataLoader can batch strings, but no other kind of source."""
    whole, _ = unwrapped(source)
    if isinstance(whole, str):
        return whole
    if isinstance(whole, Inside):
        return whole.label
    if isinstance(whole, ByteRange):
        return f"{os.fsdecode(whole.path)}[{whole.offset}:{whole.offset + whole.size}]"
    return os.fsdecode(whole) if isinstance(whole, os.PathLike) else name_of(whole)
