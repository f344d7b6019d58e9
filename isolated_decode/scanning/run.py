"""One scan: lists the inputs, reuses what it can, has the rest checked, and writes it down."""

import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from typing import Any, Self

from .. import Client, Clip, SourceError, SourceNotFoundError, View, devices
from ..common import arguments
from ..common.interruptions import raise_if_interruption
from ..corpus import format1
from ..corpus.known_bad import Snapshot
from ..corpus.lists import VIDEO_EXTENSIONS
from ..corpus.records import (
    DEPTHS,
    STATUSES,
    ScanRecord,
    Status,
    is_verdict,
    readable_at,
    snapshot_in,
    stamp_in,
)
from ..corpus.scan_file import Journal, KeyTable
from ..default_client import default_client
from ..frames import Frames
from ..geometry import Size
from ..internal import Depth, capacity_of
from ..sources import Location, Stamp, is_url
from .inputs import Input, Lister
from .measures import Measure
from .runners import Cluster, Local, Outcome, Runner
from .unpacking import Entry, Unpacker
from .verdicts import Job, Method, can_stand, checked_names


def scan(
    inputs: Input | Iterable[Input],
    *,
    client: Client | None = None,
    depth: Depth = "decode",
    device: str = "cpu",
    output: str | os.PathLike[str] | None = None,
    retry: Collection[Status] = (),
    column: str | None = None,
    root: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    ray: str | None = None,
    encoding: str | None = None,
    downloads: int | None = None,
    checks: str | Iterable[str] = (),
    measure: Callable[[Clip], Any] | None = None,
    frames: Frames = None,
    size: Size = None,
) -> Generator[ScanRecord, None, None]:
    """Check every video in `inputs`, and yield a `ScanRecord` for each, lazily, as the checks finish.

    A bad video raises nothing: its record has a status other than "ok", and says why.

    Args:
        inputs: Files, folders, globs, lists, archives, Parquet files or URLs; "-" for standard input.
        client: Whose workers, limits and storage options to use. One with `threads=1` is fastest.
        depth: How much of each video to check: "header", "packets" or "decode".
        device: "cpu", "cuda" or "cuda:N". A GPU reports no errors in the bitstream.
        output: A scan file to append the records to. Its records of unchanged videos are reused.
        retry: The statuses whose records are not reused.
        column: The column that holds the videos, in a list or a Parquet file.
        root: Where their relative paths start.
        shard: `(i, n)` takes the i-th of n parts of the corpus, counted from 0.
        ray: The address of a Ray cluster to run on. `client` then only lends its settings.
        encoding: The encoding of lists, which is otherwise detected.
        downloads: How many remote videos are fetched at once.
        checks: "all", or any of "audio", "picture" and "duplicates". They share the scan's one decode.
        measure: A function of a clip. What it returns is stored as JSON, in the record's `measured`.
        frames: With `size`, describes the clip that `measure` gets, as in `read`.

    Raises:
        ValueError: An argument is wrong, a list is unclear, or `output` is not a scan file.
        SourceError: A folder or a list cannot be read, or a glob matches nothing.
        OSError: `output` cannot be written, or another scan is writing to it.
        SetupError: No worker can start, or an extra or the Ray cluster is missing.
        Exception: Whatever `measure` raises, with a note that names the video.
    """
    if measure is None and (frames is not None or size is not None):
        raise ValueError("frames and size describe the clip for measure, which is not given")
    if measure is not None and not callable(measure):
        raise TypeError(f"measure must be callable, not {type(measure).__name__}")
    run = Scan(
        client,
        depth,
        device,
        output=output,
        retry=retry,
        column=column,
        root=root,
        encoding=encoding,
        shard=shard,
        ray=ray,
        downloads=downloads,
        checks=checks,
        measure=None if measure is None else Measure(measure, View(frames, size=size)),
    )
    given = iter([inputs] if isinstance(inputs, str | bytes | os.PathLike) else inputs)

    def records() -> Generator[ScanRecord, None, None]:
        with run:
            yield from run.records(run.entries(given))

    return records()


class Scan:
    """`entries` lists and `records` checks. They are apart so that the command can count the videos first."""

    def __init__(
        self,
        client: Client | None,
        depth: Depth,
        device: str,
        *,
        output: str | os.PathLike[str] | None,
        retry: Collection[Status],
        column: str | None,
        root: str | os.PathLike[str] | None,
        encoding: str | None,
        shard: tuple[int, int] | None,
        ray: str | None,
        downloads: int | None,
        checks: str | Iterable[str],
        measure: Measure | None = None,
    ) -> None:
        if not isinstance(client, Client | None):
            raise TypeError(f"client must be a Client, not {type(client).__name__}")
        arguments.choice("depth", depth, DEPTHS)
        self._retry = [retry] if isinstance(retry, str) else list(retry)
        for status in self._retry:
            arguments.choice("retry", status, STATUSES)
        self._client = client or default_client()
        self._method = Method(depth, devices.checked(device), checked_names(checks), measure)
        if depth != "decode" and (self._method.checks or measure):
            raise ValueError(f"checks and measures need every frame, and so the depth decode, not {depth}")
        self._output = (
            None if output is None else os.path.realpath(arguments.local_path("the scan file", output))
        )
        self._shard = _checked_shard((0, 1) if shard is None else shard)
        self._ray = ray
        self._downloads = None if downloads is None else arguments.count("downloads", downloads, most=1024)
        capacity = capacity_of(self._client)
        self._storage, self._limits = capacity.storage, capacity.limits
        self.reused = 0
        self.lister = Lister(
            self._storage,
            column=column,
            root=None if root is None else os.fspath(root),
            encoding=encoding,
            output=self._output,
            on_listed=self._note_listed,
        )

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._journal = None
            if self._output:
                self._journal = stack.enter_context(contextlib.closing(Journal(self._output)))
                if self._method.measure:
                    self._method = self._method._replace(measure=(measure := self._method.measure.keyed()))
                    stack.callback(measure.note_use)
            self._seen = stack.enter_context(contextlib.closing(KeyTable()))
            self._listed = stack.enter_context(contextlib.closing(KeyTable()))
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def entries(self, inputs: Iterable[Input]) -> Iterator[Entry]:
        """Yield each video of this shard once."""
        for entry in self.lister.entries(inputs):
            if self._is_in_shard(entry.location, entry.row_group) and self._seen.add(entry.location.key):
                yield entry

    def records(self, entries: Iterable[Entry]) -> Iterator[ScanRecord]:
        failures: list[Exception] = []
        with (
            contextlib.closing(self._runner()) as runner,
            contextlib.closing(Unpacker(self._storage)) as loader,
        ):
            for entry in _until_failure(entries, failures):
                earlier, location = self._earlier(entry), entry.location
                if earlier and location.stamp and snapshot_in(vars(earlier)).holds(location, location.stamp):
                    yield self._settled((Job(entry, earlier), None))
                    continue
                runner.submit(Job(loader.loaded(entry), earlier))
                while outcomes := runner.finished(wait=runner.is_full):
                    yield from list(map(self._settled, outcomes))
            while outcomes := runner.finished(wait=True):
                yield from list(map(self._settled, outcomes))
        if failures:
            raise failures[0]
        if self._journal:
            self._journal.compact(lambda key: key in self._seen or not self._is_gone(key))

    def _runner(self) -> Runner:
        if self._ray is None:
            return Local(self._client, self._method, self._downloads)
        return Cluster(self._ray, self._client, self._method)

    def _is_in_shard(self, location: Location, row_group: int | None = None) -> bool:
        """A tar or a row group goes whole to one shard, so that it is read once."""
        index, count = self._shard
        if count == 1:
            return True
        name = Location(location.file).key + b"\0%d" % (row_group or 0)
        return int.from_bytes(hashlib.sha256(name).digest()[:8]) % count == index

    def _earlier(self, entry: Entry) -> ScanRecord | None:
        record = self._journal.latest(entry.location.key) if self._journal else None
        if not record or not can_stand(record, self._method, self._limits) or record.status in self._retry:
            return None
        # A download into space set aside moves only the ctime, and may mend what the checksum does not cover.
        now = Snapshot.of(entry.location) if record.status != "ok" else None
        if now and now.ctime_ns != record.ctime_ns and not entry.failure:
            return None
        # What the listing has just found out about an archive overrules what was known.
        return None if entry.failure and record.error_type != type(entry.failure).__name__ else record

    def _settled(self, outcome: Outcome) -> ScanRecord:
        """Return a job's record, new or reused, and write it to the scan file if it is news."""
        (entry, earlier), record = outcome
        location, journal = entry.location, self._journal
        if record is None:
            assert earlier is not None
            assert journal is not None
            self.reused += 1
            record = dataclasses.replace(earlier, source=Location(location.file).label)
            if record.source != earlier.source:  # It was stored with its secrets.
                journal.append(location.key, record)
        elif journal:
            known = journal.latest(location.key)
            if not (known and _is_outage(record, known)):
                record = self._with_earlier_findings(record, known)
                journal.append(location.key, record)
        return readable_at(record, location.file)

    def _with_earlier_findings(self, record: ScanRecord, earlier: ScanRecord | None) -> ScanRecord:
        """What another scan has checked or measured still holds, if the video is the same."""
        if not earlier or earlier.status != record.status or not _is_same_video(record, earlier):
            return record
        checks = format1.reusable_checks(vars(earlier)) | (record.checks or {})
        latest = record if self._method.measure else earlier
        measure = {name: getattr(latest, name) for name in ("measure", "measure_key", "measured")}
        return dataclasses.replace(record, checks=checks or None, **measure)

    def _note_listed(self, source: str) -> None:
        self._listed.add(Location(source.rstrip("/")).key)

    def _is_gone(self, key: bytes) -> bool:
        """Say whether this scan has proof that a video which it did not meet is no more."""
        assert self._journal is not None
        source = key.partition(b"\0")[0].decode(errors="surrogatepass")
        places = (source.rstrip("/"), os.path.dirname(source))
        is_listed, is_folder_listed = (Location(place).key in self._listed for place in places)
        if not (is_listed or is_folder_listed) or not (record := self._journal.latest(key)):
            return False
        # A tar or a zip goes whole to one shard, which meets every member that is named like a video.
        is_met_if_there = record.member is None or record.member.lower().endswith(VIDEO_EXTENSIONS)
        if is_listed and record.row is None and is_met_if_there and self._is_in_shard(Location(source)):
            return True
        try:
            stamp = self._storage.stamp_of(record.source)  # A masked URL cannot be asked, and so stays.
        except SourceError as error:
            return isinstance(error, SourceNotFoundError)
        # Any other record of an unchanged archive is another shard's, or another column's.
        return is_listed and not stamp.vouches_for(stamp_in(record))


def _is_outage(record: ScanRecord, known: ScanRecord) -> bool:
    """Say whether a record would wipe out a verdict with no sign that the file has changed or gone."""
    if is_verdict(record) or not is_verdict(known):
        return False
    if record.error_type == SourceNotFoundError.__name__:
        return not is_url(record.source) and not os.path.isdir(os.path.dirname(record.source))
    stamp = stamp_in(record)
    says_nothing = stamp == Stamp() or (record.checksum is None and stamp == stamp_in(known))
    return says_nothing or _is_same_video(record, known)


def _is_same_video(record: ScanRecord, earlier: ScanRecord) -> bool:
    checksums = {record.checksum, earlier.checksum} - {None}
    return len(checksums) < 2 and stamp_in(record).vouches_for(stamp_in(earlier))


def _until_failure(entries: Iterable[Entry], failures: list[Exception]) -> Iterator[Entry]:
    try:
        yield from entries
    except Exception as error:  # noqa: BLE001  It is raised in its turn, after the videos before it.
        raise_if_interruption(error)
        failures.append(error)


def _checked_shard(shard: tuple[int, int]) -> tuple[int, int]:
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise TypeError(f"shard must be (index, count), not {shard!r}")
    count = arguments.count("the number of shards", shard[1])
    return arguments.count("a shard's index, counted from 0,", shard[0], least=0, most=count - 1), count
