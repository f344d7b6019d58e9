"""`ClipDataset`, and the keys of its samples."""

import copy
import logging
import os
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, Literal, Self, Unpack

import numpy as np
import torch
from torch.utils.data import Dataset

from .. import Client, Clip
from ..common import arguments as checks
from ..corpus.lists import Column, ListFile
from ..corpus.lists import labels as listings
from ..default_client import default_client
from ..options import OptionKeywords
from ..sources import Location, SourceLike, name_of, unwrapped
from ._buckets import Buckets, Facts, facts_in
from ._order import restore_generators, saved_generators
from ._reading import Camera, Clips, FramesOrViews, Reading, Reads, Sources, cameras_of
from ._sharing import PackedList, packed, position

_log = logging.getLogger(__package__)
_FACTS = ("height", "width", "duration")
_BUILT_IN_KEYS = ("indices", "timestamps", "box", "flipped", "source")


class ClipDataset(Dataset[dict[str, Any]]):
    """A clip from each video. A sample is `{"video": tensor, "index": int}`, with any "label" and "audio".

    Args:
        sources: Whatever `read` takes, one for each sample. A dict from names to sources is a sample with
            several cameras. Its "video" is a dict too, and its cameras share their random draws.
        frames: What `read` takes, or a list of `View`, which gives the tensors a first axis of views, or
            `Buckets`.
        labels: Any value for each sample, such as a number, a tensor or a caption.
        transform: A function of each view's video tensor. torchvision's need `layout="TCHW"`.
        client: The client to read with, in place of the default one.
        scan: A scan file. The videos that it knows to be bad are left out, and the rest are numbered afresh.
        keep: Further keys for each sample: "indices", "timestamps", "box", "flipped" or "source".
        **options: Those of `read`. `size` with `crop` gives every video the same shape. With `seed`, each
            sample has draws of its own that are the same in every epoch; without, they follow torch's
            generator.

    Raises:
        TypeError, ValueError: For a bad argument, at once.
        VideoError: On reading a bad video. `SkipErrors` replaces such samples.
        ValueError: On reading, if `transform` would let torchvision work on the wrong axes.
    """

    sources: Sequence[Sources]
    labels: Sequence[Any] | None
    classes: list[str] | None = None
    """The name of each label, where `from_folder` or `from_list` knows them."""
    columns: Mapping[Column, Sequence[Any]]
    """The cells of each column that `from_list` was told to `keep`, one for each sample."""

    def __init__(
        self,
        sources: Iterable[Sources],
        frames: FramesOrViews,
        *,
        labels: Iterable[Any] | None = None,
        transform: Callable[[torch.Tensor], Any] | None = None,
        client: Client | None = None,
        scan: str | os.PathLike[str] | None = None,
        keep: Iterable[str] = (),
        **options: Unpack[OptionKeywords],
    ) -> None:
        self._reading = Reading(frames, transform, client, options)
        self._kept = _Kept.checked(keep)
        self.sources = packed("sources", sources)
        self.labels = None if labels is None else packed("labels", labels)
        if self.labels is not None and len(self.labels) != len(self.sources):
            raise ValueError(f"there are {len(self.sources)} sources, but {len(self.labels)} labels")
        own = (
            ["video", "index", "replaced"]
            + ["label"] * (labels is not None)
            + ["audio"] * self._reading.has_audio
        )
        if taken := [key for key in own if key in self._kept.columns]:
            raise ValueError(f"samples have their own {taken[0]!r}; keep the list's column by its position")
        if scan is not None:
            good = self._not_known_bad(scan)
            self.sources = packed("sources", (self.sources[index] for index in good))
            self._kept = self._kept.only(good)
            if (every_label := self.labels) is not None:
                self.labels = packed("labels", [every_label[index] for index in good])
        self.columns = self._kept.columns
        self._bucket_table = self._probes_key = None
        if buckets := self._reading.buckets:
            firsts = (
                next(iter(cameras_of(self.sources[index]).values())) for index in range(len(self.sources))
            )
            said = self._kept.take_facts()
            self._bucket_table, self._probes_key = buckets._table(firsts, said, self._reading.client)

    @property
    def transform(self) -> Callable[[torch.Tensor], Any] | None:
        return self._reading.transform

    @transform.setter
    def transform(self, transform: Callable[[torch.Tensor], Any] | None) -> None:
        # A shallow copy of the dataset may get a transform of its own.
        self._reading = copy.copy(self._reading)
        self._reading.transform = transform

    def _not_known_bad(self, scan: str | os.PathLike[str]) -> Sequence[int]:
        from ..corpus.scan_file import known_bad, knows_any  # DataLoader workers need none of that.

        is_bad = known_bad(scan, self._reading.client)

        def videos(index: int) -> Iterable[SourceLike]:
            return cameras_of(self.sources[index]).values()

        good = array("q", (index for index in range(len(self)) if not any(map(is_bad, videos(index)))))
        if 0 < len(good) == len(self) and not knows_any(scan, chain.from_iterable(map(videos, good))):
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
        start_frame_column: Column | Literal[False] | None = None,
        end_frame_column: Column | Literal[False] | None = None,
        keep: Iterable[Column] = (),
        **arguments: Any,
    ) -> Self:
        """Read a "path label" list, a CSV file, JSON lines or a JSON array. It may be gzipped.

        Relative paths start at `root`: by default the list's folder, or the working directory if the files
        are there. Labels that are names are numbered in sorted order, or as in `classes`. A column is a name
        or a position, needed only where the list is unclear; `label_column=False` reads no labels.
        `labels`, one for each video, take the place of the list's. `encoding` names the list's encoding,
        which is otherwise detected.

        With `start_column` or `end_column`, in seconds or as HH:MM:SS.f, each row is a `Segment`. So it is
        with `start_frame_column` or `end_frame_column`, whose end is exclusive. `False` says that such
        columns are not to be used. `keep` may also name columns, whose cells each sample gets.

        A list that is unclear or malformed raises a `ValueError` that names the line and the argument to
        pass.
        """
        labels = arguments.pop("labels", None)
        built_in, columns = _split(keep)
        listing = listings.of_list(
            file,
            root=None if root is None else os.fspath(root),
            classes=classes,
            path_column=path_column,
            label_column=label_column if labels is None else False,
            start_column=start_column,
            end_column=end_column,
            start_frame_column=start_frame_column,
            end_frame_column=end_frame_column,
            keep=columns,
            other_keys=built_in,
            encoding=encoding,
        )
        cells = {column: map(itemgetter(place), listing.kept) for place, column in enumerate(columns)}
        facts = None
        if isinstance(frames, Buckets) and isinstance(file, str | os.PathLike) and os.path.isfile(file):
            has_frames = getattr(listing.sources[0], "frames", None) is not None
            facts = facts_in(file, has_frames, path_column=path_column, encoding=encoding)
        arguments["keep"] = _Kept(built_in, cells, facts)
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
        from ..corpus.query import Query

        condition = "status = 'ok'" if where is None else f"status = 'ok' and ({where}\n)"
        query = Query([scan], condition, arguments.get("client") or default_client(), unique=unique)
        sources, facts = [], []
        for record in query.passing():
            sources.append(record._as_source())
            facts.append([getattr(record.info, name, None) for name in _FACTS])
        if isinstance(frames, Buckets):
            arguments["keep"] = _Kept(_Kept.checked(arguments.get("keep", ())).built_in, {}, facts)
        if not sources:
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
        return self._sample(index, self._reading.read(self._reads(index)))

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the global random generators, for a `StatefulDataLoader`."""
        return {"generators": saved_generators()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Put the global generators of `random`, NumPy and torch's CPU back as they were."""
        restore_generators(state_dict["generators"])

    def _reads(self, index: int, seed: int | None = None) -> Reads:
        reads = self._reading.reads(self.sources[index], index, seed)
        if self._reading.buckets and self._bucket_table is not None:
            view = self._reading.buckets._view_of(self._bucket_table[index, :3].tolist())
            return reads._replace(views=[view])
        return reads

    def _sample(self, index: int, clips: Clips) -> dict[str, Any]:
        cameras = {camera: self._of_camera(index, camera, views) for camera, views in clips.items()}
        keys = next(iter(cameras.values()))
        own = (
            keys if None in cameras else {key: {name: cameras[name][key] for name in cameras} for key in keys}
        )
        sample = {"video": own.pop("video"), "index": index}
        if self.labels is not None:
            sample["label"] = self.labels[index]
        cells: dict[Any, Any] = {column: cells[index] for column, cells in self._kept.columns.items()}
        return sample | own | cells

    def _of_camera(self, index: int, camera: Camera, clips: list[Clip]) -> dict[str, Any]:
        join = self._reading.joined
        values = {"video": self._reading.video(clips)}
        if sounds := [clip.audio.data for clip in clips if clip.audio is not None]:
            values["audio"] = join("audio", sounds)
        for key in self._kept.built_in:
            if key == "source":
                values[key] = _name_of(cameras_of(self.sources[index])[camera])
            else:
                values[key] = join(key, [torch.from_numpy(np.array(getattr(clip, key))) for clip in clips])
        return values


def _split(keep: Iterable[Column]) -> tuple[list[str], list[Column]]:
    """Return the keys that the dataset fills in, and those that must be columns of a list."""
    if isinstance(keep, str | bytes | dict) or not isinstance(keep, Iterable):
        raise TypeError(f'keep must be a list of names, such as ["timestamps"], not {type(keep).__name__}')
    keys = dict.fromkeys(key if isinstance(key, str) else checks.count("keep", key, least=0) for key in keep)
    return [key for key in _BUILT_IN_KEYS if key in keys], [key for key in keys if key not in _BUILT_IN_KEYS]


class _Kept:
    """The further keys that `keep=` gives. Each of the `columns` has a cell for each sample."""

    def __init__(
        self, built_in: Sequence[str], columns: Mapping[Column, Iterable[Any]], facts: Facts | None = None
    ) -> None:
        self.built_in, self._facts = built_in, facts
        self.columns = {column: PackedList(cells) for column, cells in columns.items()}

    @classmethod
    def checked(cls, keep: "Iterable[Column] | _Kept") -> "_Kept":
        if isinstance(keep, _Kept):
            return keep
        built_in, columns = _split(keep)
        if columns:
            raise ValueError(
                f"cannot keep {columns[0]!r}; the choices are {', '.join(_BUILT_IN_KEYS)}, "
                "and with from_list, the list's columns"
            )
        return cls(built_in, {})

    def only(self, indices: Sequence[int]) -> "_Kept":
        columns = {column: map(cells.__getitem__, indices) for column, cells in self.columns.items()}
        facts = None if self._facts is None else map(list(self._facts).__getitem__, indices)
        return _Kept(self.built_in, columns, facts)

    def take_facts(self) -> Facts:
        """Return what the list or the scan says of each sample's size. `Buckets` needs that only once."""
        facts, self._facts = self._facts, None
        return facts or zip(*(self.columns.get(name) or repeat(None) for name in _FACTS), strict=False)


def _name_of(source: SourceLike) -> str:
    """A DataLoader can batch strings, but no other kind of source."""
    whole, _ = unwrapped(source)
    if isinstance(whole, str | os.PathLike):
        return os.fsdecode(whole)
    return location.label if (location := Location.of(whole)) else name_of(whole)
