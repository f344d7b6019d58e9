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
from ..corpus.entries import Entry, source_in
from ..corpus.journal import Journal
from ..corpus.key_table import KeyTable
from ..corpus.records import DEPTHS, STATUSES, ScanRecord, Status, is_lasting, stamp_in
from ..default_client import default_client
from ..frames import Frames
from ..geometry import Size
from ..internal import Depth, capacity_of
from ..sources import Stamp, is_url
from .checks import Measure, checked_names
from .cluster import Cluster
from .inputs import Input, Lister
from .local import Local, Outcome, Runner
from .unpacking import Unpacker
from .verdicts import Job, Method, can_stand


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
    """Yield a record for each video in files, folders, globs, lists, tars, Parquet files and URLs.

    Records come lazily, in the order they finish. With `output` they are appended to that scan file, whose
    records are reused unless their status is in `retry`. `column` is the one that holds the videos in a
    Parquet file or a list, and `root` is where their relative paths start. `shard=(i, n)` takes the i-th of
    n parts, counted from 0. `ray` is a cluster's address; `client` then only lends its settings.
    `encoding` names the encoding of lists, which is otherwise detected. `downloads` is how many remote videos
    are fetched at once.

    `checks` is "all", or any of "audio", "picture" and "duplicates". `measure` gets the clip that `frames`
    and `size` describe, as in `read`, and what it returns is the record's `measured`. Both share the scan's
    one decode.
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
    """Listing and checking are apart, so that the command can count the videos first."""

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
        self._storage = capacity_of(self._client).storage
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
            self._seen = stack.enter_context(contextlib.closing(KeyTable()))
            self._listed = stack.enter_context(contextlib.closing(KeyTable()))
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def entries(self, inputs: Iterable[Input]) -> Iterator[Entry]:
        """Yield each video of this shard once."""
        for entry in self.lister.entries(inputs):
            if self._is_in_shard(entry) and self._seen.add(entry.key):
                yield entry

    def records(self, entries: Iterable[Entry]) -> Iterator[ScanRecord]:
        failures: list[Exception] = []
        with (
            contextlib.closing(self._runner()) as runner,
            contextlib.closing(Unpacker(self._storage)) as loader,
        ):
            for entry in _until_failure(entries, failures):
                earlier = self._earlier(entry)
                if earlier and entry.archive and entry.archive.vouches_for(stamp_in(earlier)):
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

    def _is_in_shard(self, entry: Entry) -> bool:
        """A tar or a row group goes whole to one shard, so that it is read once."""
        index, count = self._shard
        if count == 1:
            return True
        name = f"{entry.public_source}\0{entry.row_group or 0}".encode(errors="surrogatepass")
        return int.from_bytes(hashlib.sha256(name).digest()[:8]) % count == index

    def _earlier(self, entry: Entry) -> ScanRecord | None:
        record = self._journal.latest(entry.key) if self._journal else None
        if not record or not can_stand(record, self._method) or record.status in self._retry:
            return None
        # Version 0.1 called an archive that it could not look into invalid.
        return None if entry.failure and record.error_type != type(entry.failure).__name__ else record

    def _settled(self, outcome: Outcome) -> ScanRecord:
        (entry, earlier), record = outcome
        if record is None:
            assert earlier is not None
            self.reused += 1
            return earlier
        if self._journal and not _is_outage(record, self._journal, entry.key):
            record = _with_earlier_findings(record, self._journal.latest(entry.key))
            self._journal.append(entry.key, record)
        return record

    def _note_listed(self, source: str) -> None:
        self._listed.add(Entry(source.rstrip("/")).key)

    def _is_gone(self, key: bytes) -> bool:
        """Say whether this scan has proof that a video which it did not meet is no more."""
        assert self._journal is not None
        source = source_in(key)
        places = (source.rstrip("/"), os.path.dirname(source))
        is_listed, is_folder_listed = (Entry(place).key in self._listed for place in places)
        if not (is_listed or is_folder_listed) or not (record := self._journal.latest(key)):
            return False
        try:
            stamp = self._storage.stamp_of(source)
        except SourceError as error:
            return isinstance(error, SourceNotFoundError)
        # Version 0.1 took a zip or a compressed tar for a video.
        is_mistaken = record.status == "invalid" and record.member is None and record.row is None
        # Any other record of an unchanged archive is another shard's, or another column's.
        return is_listed and (is_mistaken or not stamp.vouches_for(stamp_in(record)))


def _is_outage(record: ScanRecord, journal: Journal, key: bytes) -> bool:
    """Say whether a record would wipe out a verdict with no sign that the file has changed or gone."""
    known = None if is_lasting(record.status, record.error) else journal.latest(key)
    if not known or not is_lasting(known.status, known.error):
        return False
    if record.error_type == SourceNotFoundError.__name__:  # Without its folder, a disk may not be mounted.
        return not is_url(record.source) and not os.path.isdir(os.path.dirname(record.source))
    stamp = stamp_in(record)
    return stamp in (stamp_in(known), Stamp(None, None)) or stamp.vouches_for(stamp_in(known))


def _with_earlier_findings(record: ScanRecord, earlier: ScanRecord | None) -> ScanRecord:
    """What another scan has checked or measured still holds, if the video is the same."""
    if not earlier or earlier.status != record.status or not stamp_in(record).vouches_for(stamp_in(earlier)):
        return record
    source = record if record.measure else earlier
    checks = (earlier.checks or {}) | (record.checks or {})
    return dataclasses.replace(
        record, checks=checks or None, measure=source.measure, measured=source.measured
    )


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
