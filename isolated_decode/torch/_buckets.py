"""Batching videos of many shapes and lengths.

The dataset puts each sample in a bucket when it is made, and reads it at that bucket's shape and length
whatever the video turns out to be. An index therefore stays a plain integer, which passes through `Subset`
and `ConcatDataset`, and a size that the list has wrong costs only a tighter crop. The sampler and
`SkipErrors` look through those layers for the table of buckets.

Each rank probes for itself, and a probe may fail on one alone. Ranks with different tables would get
different numbers of batches, so all take the table that first reaches the process group's store. Unlike a
collective operation, that makes no rank wait for another.
"""

import contextlib
import functools
import hashlib
import itertools
import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeAlias, cast

import numpy as np
import torch.distributed
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Sampler, Subset

from .. import Client, ClipAt, Cover, RandomClip, Segment, VideoError, View, internal
from ..common import arguments
from ..common.interruptions import suppress
from ..corpus import lists
from ..sources import SourceLike, name_of
from ._order import Listener, Progress, Shard, seed_of
from ._replacements import Positions, as_array, layers_of

Bucket: TypeAlias = tuple[int, int, int]  # Length, height and width.
# A row for each sample: its bucket, and 1 if it is long enough for that.
Table: TypeAlias = NDArray[np.int32]
BatchSize: TypeAlias = int | Mapping[Any, int] | Callable[[int, int, int], int]
Facts: TypeAlias = Iterable[Sequence[Any]]  # What is said of each sample's height, width and duration.

_log = logging.getLogger(__package__)
_PRINTING_ERROR_SECONDS = 1e-3
_PROBES_AT_A_TIME = 1024
_ROWS_IN_A_VALUE = 1 << 18  # The store takes at most 8 MiB at a time.
# The bucket that a replacement must fit, and whether it may repeat its last frame for that.
_replacing: ContextVar[tuple[Bucket, bool] | None] = ContextVar("replacing", default=None)


class Buckets:
    """A `ClipDataset`'s `frames` that gives each sample the nearest shape and the longest length that fits.

    A video is resized to cover its shape, and cropped in the centre. The sizes and durations come from the
    dataset's list or scan, and a video is probed for any that are missing. `sampler` makes the batches.

    Args:
        shapes: Each is (height, width). The nearest is that with the nearest ratio, and then the nearest
            area.
        lengths: Numbers of frames, such as `range(17, 82, 4)`. A length fits if `length / fps` seconds do.
        fps: The rate at which frames are taken.
        batch_size: One for all buckets, or a function of (length, height, width), or a dict whose keys are
            such triples, shapes or lengths.
        position: Where a clip lies in its video, from 0 to 1 as in `ClipAt`. With None, it is at a random
            place.
    """

    def __init__(
        self,
        shapes: Iterable[tuple[int, int]],
        lengths: Iterable[int],
        *,
        fps: float,
        batch_size: BatchSize = 1,
        position: float | None = None,
    ) -> None:
        covers = [
            Cover(*shape) if isinstance(shape, tuple | list) and len(shape) == 2 else None for shape in shapes
        ]
        self._shapes = [(cover.height, cover.width) for cover in covers if cover]
        self._lengths = sorted({arguments.count("a length", length) for length in lengths})
        if not (covers and all(covers) and self._lengths):
            raise ValueError(
                "shapes must be a list of (height, width), and lengths one of numbers; neither may be empty"
            )
        self._fps, self._position = arguments.positive("fps", fps), position
        buckets = [(length, *shape) for length in self._lengths for shape in self._shapes]
        self._batch_sizes = {bucket: _batch_size(batch_size, bucket) for bucket in buckets}
        self._view_of(buckets[0])  # It checks the position.

    def sampler(
        self,
        dataset: Any,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> "BucketSampler":
        """Return the `batch_sampler` for a loader of `dataset`. Each of its batches is from one bucket.

        `dataset` may be any nesting of `SkipErrors`, `Subset` and `ConcatDataset`. Samples that are too short
        for every length are left out. `rank` and `world_size` default to those of `torch.distributed`, and
        all ranks get the same number of batches: a few are repeated for that, or with `drop_last` dropped, as
        short batches are.
        """
        if (table := table_of(dataset)) is None or not _buckets_in(table) <= self._batch_sizes.keys():
            raise ValueError(
                "the dataset's frames are not these buckets; pass them to ClipDataset as its frames"
            )
        shard, seed = Shard.given(rank, world_size), arguments.integer("seed", seed)
        return BucketSampler(dataset, self._batch_sizes, shard, seed if shuffle else None, bool(drop_last))

    def _view_of(self, bucket: Bucket) -> View:
        (length, height, width), is_padded = _replacing.get() or (bucket, False)
        short: Any = "repeat" if is_padded else "raise"
        frames: RandomClip | ClipAt = RandomClip(length, fps=self._fps, short=short)
        if self._position is not None:
            frames = ClipAt(self._position, length, fps=self._fps, short=short)
        return View(frames, size=Cover(height, width), crop=(height, width))

    def _table(self, sources: Iterable[SourceLike], said: Facts, client: Client) -> tuple[Table, str | None]:
        """Also return the table's name among the ranks, or None if nothing was probed."""
        facts, key = _facts(sources, said, client, (self._shapes, self._lengths, self._fps))
        heights, widths, durations = np.nan_to_num(facts, nan=1e-9).T
        ratios, areas = np.log(heights / widths), np.log(heights * widths)
        shapes, least = np.zeros((len(facts), 2), np.int32), np.full(len(facts), math.inf)
        for height, width in self._shapes:  # The area only chooses between shapes of one ratio.
            distance = abs(ratios - math.log(height / width)) + 1e-6 * abs(areas - math.log(height * width))
            shapes[distance < least], least = (height, width), np.minimum(least, distance)
        # The frame that this leaves to spare makes up for a segment that starts between two frames.
        fitting = np.searchsorted(self._lengths, (durations + _PRINTING_ERROR_SECONDS) * self._fps, "right")
        if unfit := int((fitting == 0).sum()):
            unknown, seconds = int(np.isnan(facts).any(1).sum()), self._lengths[0] / self._fps
            message = "%d of %d samples are in no bucket: %d are shorter than %g s, and %d cannot be opened"
            _log.warning(message, unfit, len(facts), unfit - unknown, seconds, unknown)
        lengths = np.array(self._lengths)[np.maximum(fitting - 1, 0)]
        return np.column_stack([lengths, shapes, fitting > 0]).astype(np.int32), key


def _buckets_in(table: Table) -> set[Bucket]:
    return set(map(tuple, np.unique(table[:, :3], axis=0).tolist()))


def _batch_size(sizes: BatchSize, bucket: Bucket) -> int:
    if not isinstance(sizes, Mapping):
        return arguments.count("batch_size", sizes(*bucket) if callable(sizes) else sizes)
    for key in (bucket, bucket[1:], bucket[0]):
        if key in sizes:
            return arguments.count("batch_size", sizes[key])
    raise ValueError(f"batch_size has no key for the bucket {bucket}, its shape or its length")


def _facts(
    sources: Iterable[SourceLike], said: Facts, client: Client, salt: object
) -> tuple[NDArray[Any], str | None]:
    """Return each sample's height, width and duration. All three are NaN if its video cannot be opened.

    If any was probed, also return a digest of what was known before.
    """

    def listed(source: SourceLike, cells: Sequence[Any]) -> list[float]:
        height, width, duration = map(_positive, cells)
        # The list's duration may be the whole file's.
        if isinstance(source, Segment) and source.frames is None:
            duration = math.nan if source.end is None else max(source.end - max(source.start, 0), 1e-9)
        return [height, width, duration]

    def probed(source: SourceLike, known: list[float]) -> list[float]:
        with suppress(VideoError):
            info = client.probe(source, exact=math.isnan(known[2]))
            return [info.height, info.width, _positive(info.duration) if math.isnan(known[2]) else known[2]]
        return [math.nan] * 3

    rows = zip(sources, said, strict=False)
    found, digest, has_probed = [np.empty((0, 3))], hashlib.sha256(repr(salt).encode()), False
    with ThreadPoolExecutor(internal.capacity_of(client).workers) as pool:
        while some := [(row[0], listed(*row)) for row in itertools.islice(rows, _PROBES_AT_A_TIME)]:
            jobs = [pool.submit(probed, *row) if math.isnan(sum(row[1])) else row[1] for row in some]
            found.append(np.array([job if isinstance(job, list) else job.result() for job in jobs]))
            unknown = [source for source, known in some if math.isnan(sum(known))]
            digest.update(ascii(list(map(name_of, unknown))).encode())
            digest.update(np.array([known for _, known in some]).tobytes())
            has_probed |= bool(unknown)
    return np.concatenate(found), digest.hexdigest() if has_probed else None


def _agree_with_other_ranks(dataset: Any) -> None:
    store = torch.distributed.distributed_c10d._get_default_store()
    for layer in layers_of(dataset):
        if key := getattr(layer, "__dict__", {}).get("_probes_key"):
            for at in range(0, len(layer._bucket_table), _ROWS_IN_A_VALUE):
                rows = layer._bucket_table[at : at + _ROWS_IN_A_VALUE]
                first = store.compare_set(f"isolated_decode/buckets/{key}/{at}", "", rows.tobytes())
                rows[:] = np.frombuffer(first, np.int32).reshape(rows.shape)


def facts_in(file: str | os.PathLike[str], has_frames: bool, **arguments: Any) -> Iterator[Sequence[Any]]:
    """Read a list's columns of sizes, whether or not the dataset keeps them."""
    read = functools.partial(lists.read_rows, file, label_column=False, **arguments)
    header = {name.strip().casefold(): name for name in next(read()).header}
    names = [name for name in ("height", "width", "duration", "start", "end") if name in header]
    for row in read(keep=[header[name] for name in names]):
        cells = dict(zip(names, row.kept, strict=True))
        duration = cells.get("duration")
        if has_frames:  # Frame numbers cut the videos, but the times beside them say how long those are.
            with suppress(KeyError, TypeError, ValueError):
                duration = float(cells["end"]) - float(cells["start"])
        yield cells.get("height"), cells.get("width"), duration


def _positive(cell: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 < float(cell) < 1e9:
            return float(cell)
    return math.nan


class BucketSampler(Sampler[list[int]]):
    """Its order depends only on the seed, the epoch and the number of ranks. Each loop is a new epoch."""

    def __init__(
        self,
        dataset: Any,
        batch_sizes: dict[Bucket, int],
        shard: Shard | None,
        seed: int | None,
        drop_last: bool,
    ) -> None:
        self._dataset, self._batch_sizes = dataset, batch_sizes
        self._shard, self._seed, self.drop_last = shard, seed, drop_last
        self._found: dict[bool, list[tuple[NDArray[np.intp], int]]] = {}
        self._progress = Progress([])
        self.sampler = Listener(range(len(dataset)), self._progress)  # Lightning tells the epoch to this.

    @property
    def epoch(self) -> int:
        """That of the next loop."""
        return self._progress.place.epoch + self._progress.place.has_begun

    @property
    def _ranks(self) -> int:
        return (self._shard or Shard.of_this_process()).ranks

    def _members(self) -> list[tuple[NDArray[np.intp], int]]:
        """Return each bucket's samples and batch size. The process group may be made after the sampler."""
        if (has_group := Shard.of_this_process().ranks > 1) not in self._found:
            if has_group:
                _agree_with_other_ranks(self._dataset)
            table = cast(Table, table_of(self._dataset))
            self._found[has_group] = [
                (np.flatnonzero((table == (*bucket, 1)).all(1)), self._batch_sizes[bucket])
                for bucket in sorted(_buckets_in(table))
            ]
        return self._found[has_group]

    def set_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self._progress.place.epoch, "batches": self._progress.place.batches}

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Make the next loop go on after that many `"batches"` of that `"epoch"`."""
        self._progress.set_epoch(state_dict["epoch"])
        self._progress.skip_to(arguments.count("batches", state_dict["batches"], least=0))

    def __len__(self) -> int:
        rounded = math.floor if self.drop_last else math.ceil
        return rounded(sum(rounded(len(members) / size) for members, size in self._members()) / self._ranks)

    def __iter__(self) -> Iterator[list[int]]:
        self._members()  # A DataLoader starts its workers next, and they need the table that the ranks share.
        return self._loop()

    def _loop(self) -> Iterator[list[int]]:
        place = self._progress.begin()
        for batch in self._batches(place.epoch)[place.batches :]:
            place.batches += 1
            yield batch.tolist()
        self._progress.finish(place)

    def _batches(self, epoch: int) -> list[NDArray[np.intp]]:
        """As far as they can, the ranks get the same bucket in each step, so that none waits for another."""
        ranks, rank = self._shard or Shard.of_this_process()
        # NumPy never changes this one.
        generator = np.random.RandomState(seed_of(self._seed, epoch) % (1 << 32))
        order = np.arange if self._seed is None else generator.permutation
        even: list[NDArray[np.intp]] = []
        rest: list[NDArray[np.intp]] = []
        for members, size in self._members():
            mixed = members[order(len(members))]
            batches = [
                mixed[at : at + size] for at in range(0, len(mixed) - (size - 1) * self.drop_last, size)
            ]
            whole = len(batches) // ranks * ranks
            even, rest = even + batches[:whole], rest + batches[whole:]
        own = list(
            itertools.islice(itertools.chain(even, itertools.cycle(rest)), rank, len(self) * ranks, ranks)
        )
        return [own[step] for step in order(len(own))]


def table_of(dataset: Any) -> Table | None:
    """Return None unless all its samples have buckets."""
    if isinstance(dataset, ConcatDataset):
        tables = [own for own in map(table_of, dataset.datasets) if own is not None]
        return np.concatenate(tables) if len(tables) == len(dataset.datasets) else None
    # A wrapper may forward names.
    table: Table | None = getattr(dataset, "__dict__", {}).get("_bucket_table")
    if table is None and (inner := getattr(dataset, "dataset", dataset)) is not dataset:
        table = table_of(inner)
        if table is not None and isinstance(dataset, Subset):
            return table[np.asarray(dataset.indices, np.int64)]
    return table if table is not None and len(table) == len(dataset) else None


def alike(dataset: Any, index: int, parts: Iterable[Positions]) -> Iterable[Positions]:
    """Keep the samples of one's own bucket. So that a tiny bucket stops no job, those of others follow."""
    if (table := table_of(dataset)) is None:
        return parts
    fits, arrays = table[:, 3] > 0, list(map(as_array, parts))
    tiers = (table[:, :3] == table[index, :3]).all(1), table[:, 0] >= table[index, 0], fits
    return [array[(tier & fits)[array]] for tier in tiers for array in arrays]


@contextlib.contextmanager
def replacing(dataset: Any, index: Any, other: Any, *, is_padded: bool = False) -> Iterator[None]:
    """Inside this, the sample `other` is read so that it fits the batch of `index`."""
    bucket = None
    if (table := table_of(dataset)) is not None:
        length, height, width, _ = table[index].tolist()
        # A shorter one comes only when no sample of that length works, and so the whole batch is replaced.
        bucket = length if table[other, 0] >= length else int(table[:, 0].min()), height, width
    token = _replacing.set(bucket and (bucket, is_padded))
    try:
        yield
    finally:
        _replacing.reset(token)
