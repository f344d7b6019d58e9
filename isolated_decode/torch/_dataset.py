import logging
import os
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from types import MappingProxyType
from typing import Any, Literal, Self, Unpack

import torch
from torch.utils.data import Dataset

from .. import Client, Clip
from ..corpus.lists import Column, ListFile
from ..corpus.lists import labels as listings
from ..options import OptionKeywords
from ..sources import SourceLike
from . import _keeping as keeping
from ._packing import packed, position
from ._reading import FramesOrViews, Reading

_log = logging.getLogger(__package__)


class ClipDataset(Dataset[dict[str, Any]]):
    """Samples are `{"video": tensor, "index": int}`, with `"label"` where there are labels.

    `frames` and the options are those of `read`; `size` with `crop` gives every video the same shape. A list
    of `View` as `frames` gives the tensors a first axis of views. With `audio`, samples have `"audio"`.
    `keep` adds any of "indices", "timestamps", "box", "flipped" and "source". With `seed`, each sample has
    draws of its own, which are the same in every epoch.

    `transform` maps the video tensor of each view. A bad video raises its `VideoError`: see `SkipErrors`.
    The videos that a `scan` file knows to be bad are left out, and the rest are numbered afresh.
    """

    sources: Sequence[SourceLike]
    labels: Sequence[Any] | None
    classes: list[str] | None = None
    """The name of each label, where `from_folder` or `from_list` knows them."""
    columns: Mapping[Column, Sequence[Any]] = MappingProxyType({})
    """The cells of each column that `from_list` was told to `keep`, one for each sample."""
    _kept = keeping.Kept((), {})  # For pickles from a version without it.

    def __init__(
        self,
        sources: Iterable[SourceLike],
        frames: FramesOrViews,
        *,
        labels: Iterable[Any] | None = None,
        transform: Callable[[torch.Tensor], Any] | None = None,
        client: Client | None = None,
        scan: str | os.PathLike[str] | None = None,
        keep: Iterable[str] = (),
        **options: Unpack[OptionKeywords],
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, not {type(transform).__name__}")
        self._reading = Reading(frames, client, options)
        self._kept = keeping.Kept.checked(keep)
        self.transform = transform
        self.sources = packed("sources", sources)
        self.labels = None if labels is None else packed("labels", labels)
        if self.labels is not None and len(self.labels) != len(self.sources):
            raise ValueError(f"there are {len(self.sources)} sources, but {len(self.labels)} labels")
        own = {"video": True, "index": True, "label": labels is not None, "audio": self._reading.has_audio}
        if taken := [key for key, is_there in own.items() if is_there and key in self._kept.columns]:
            raise ValueError(f"samples have their own {taken[0]!r}; keep the list's column by its position")
        if scan is not None:
            good = self._not_known_bad(scan)
            self.sources = packed("sources", (self.sources[index] for index in good))
            self._kept = self._kept.only(good)
            if (every_label := self.labels) is not None:
                self.labels = packed("labels", [every_label[index] for index in good])
        if self._kept.columns:  # Only then, since a subclass may have a use of its own for the name.
            self.columns = self._kept.columns

    def _not_known_bad(self, scan: str | os.PathLike[str]) -> Sequence[int]:
        from ..corpus.known_bad import known_bad, knows_any  # DataLoader workers need none of that.

        is_bad = known_bad(scan, self._reading.client)
        good = array("q", (index for index in range(len(self)) if not is_bad(self.sources[index])))
        if 0 < len(good) == len(self) and not knows_any(scan, map(self.sources.__getitem__, good)):
            cause = "they may have been moved or changed since, or it is of another corpus"
            _log.warning("the scan %r matches none of the %d videos: %s", os.fspath(scan), len(self), cause)
        return good

    @classmethod
    def from_folder(
        cls,
        root: str | os.PathLike[str],
        frames: FramesOrViews,
        *,
        classes: Sequence[str] | None = None,
        **arguments: Any,
    ) -> Self:
        """Take each sub-folder as a class, numbered in sorted order or as in `classes`."""
        return cls._of(listings.of_folder(os.fspath(root), classes), frames, arguments)

    @classmethod
    def from_list(
        cls,
        file: ListFile,
        frames: FramesOrViews,
        *,
        root: str | os.PathLike[str] | None = None,
        classes: Sequence[str] | None = None,
        path_column: Column | None = None,
        label_column: Column | Literal[False] | None = None,
        encoding: str | None = None,
        start_column: Column | Literal[False] | None = None,
        end_column: Column | Literal[False] | None = None,
        keep: Iterable[Column] = (),
        **arguments: Any,
    ) -> Self:
        """Read a "path label" list, a CSV file, JSON lines or a JSON array. It may be gzipped.

        Relative paths start at `root`: by default the list's folder, or the working directory if the files
        are there. Labels that are names are numbered in sorted order, or as in `classes`. A column is a name
        or a position, needed only where the list is unclear; `label_column=False` reads no labels.
        `labels`, one for each video, take the place of the list's. `encoding` names the list's encoding,
        which is otherwise detected.

        With `start_column` or `end_column`, in seconds or as HH:MM:SS.f, each row is a `Segment`. `False`
        says that such columns are not to be used. `keep` may also name columns, whose cells each sample gets.
        """
        labels = arguments.pop("labels", None)
        built_in, columns = keeping.split(keep)
        listing = listings.of_list(
            file,
            root=None if root is None else os.fspath(root),
            classes=classes,
            path_column=path_column,
            label_column=label_column if labels is None else False,
            start_column=start_column,
            end_column=end_column,
            keep=columns,
            other_keys=built_in,
            encoding=encoding,
        )
        if built_in or columns:  # Only then, since a subclass's constructor need not take it.
            cells = {column: map(itemgetter(place), listing.kept) for place, column in enumerate(columns)}
            arguments["keep"] = keeping.Kept(built_in, cells)
        return cls._of(listing if labels is None else listing._replace(labels=labels), frames, arguments)

    @classmethod
    def from_scan(
        cls,
        scan: str | os.PathLike[str],
        frames: FramesOrViews,
        *,
        where: str | None = None,
        unique: bool = False,
        **arguments: Any,
    ) -> Self:
        """Take the videos that are `ok` in a scan file, sorted by name. They may lie in archives.

        `where` and `unique` mean what `--where` and `--unique` do in `isolated-decode report`.
        """
        from ..corpus.query import Sieve

        sieve = Sieve(
            [scan], "status = 'ok'" if where is None else f"status = 'ok' and ({where}\n)", unique=unique
        )
        if not (sources := [record._as_source() for record in sieve.passing()]):
            raise ValueError(f"no video in {os.fspath(scan)!r} is ok{' and passes where' * bool(where)}")
        return cls(sources, frames, **arguments)

    @classmethod
    def _of(cls, listing: listings.Listing, frames: FramesOrViews, arguments: dict[str, Any]) -> Self:
        dataset = cls(listing.sources, frames, labels=listing.labels, **arguments)
        dataset.classes = listing.classes
        return dataset

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = position(index, len(self))
        return self._sample(index, self._reading.clips_of(self.sources[index], index))

    def _sample(self, index: int, clips: list[Clip]) -> dict[str, Any]:
        join = self._reading.joined
        videos = [clip.data if self.transform is None else self.transform(clip.data) for clip in clips]
        sample = {"video": join("video", videos), "index": index}
        if self.labels is not None:
            sample["label"] = self.labels[index]
        if sounds := [clip.audio.data for clip in clips if clip.audio is not None]:
            sample["audio"] = join("audio", sounds)
        return sample | self._kept.of(index, self.sources, clips, join)
