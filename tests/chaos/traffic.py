"""The soak's requests, each checked against a plain start-to-end decode."""

import asyncio
import collections
import concurrent.futures
import contextlib
import dataclasses
import io
import itertools
import pickle
import random
import signal
import tarfile
import time
import traceback
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import isolated_decode as iso

from ..corpus import FILES, MORE
from ..support.damage import KINDS, damaged_copy, lists_its_frames
from ..support.servers import web_server_process
from ..support.videos import full_decode

_SOUND = (
    "open_gop_trim.mp4", "hevc_temporal_layers.mp4", "two_encodes.mp4", "negative_offsets.mp4", "av1.webm",
    "opencv_mp4v.mp4", "click_aac.mp4", "mpeg2.mkv", "hevc_cut.mkv", "one_frame.mp4",
)  # fmt: skip
_TO_DAMAGE = (
    "negative_offsets.mp4",
    "full_range.mp4",
    "opencv_mp4v.mp4",
    "mpeg2.mkv",
    "dash_segments.mp4",
    "mpeg4_bframes.avi",
    "sorenson.flv",
    "click_aac.ts",
)
_NOT_VIDEOS = ("empty.mp4", "html_error.mp4", "missing_moov.mp4")
_WITH_AUDIO = MORE / "click_aac.mp4"
_PASSING_FAULTS = (429, "cut", "hang up", "short ranges", "no ranges")
_LASTING_FAULTS = (403, 503, "silence", "stall", "drip", "wrong range")
_COPIES_OF_EACH = 12
_DAMAGE_ERRORS = (iso.DamagedVideoError, iso.InvalidVideoError, iso.FrameOutOfRangeError)


@dataclass
class Sample:
    path: Path
    frames: np.ndarray | None = None  # Of the undamaged file.
    times: np.ndarray | None = None  # Only for a damaged copy, whose frames may be known only by them.
    errors: tuple = ()  # Those that the file itself may cause.


@dataclass
class Tally:
    outcomes: collections.Counter = field(default_factory=collections.Counter)
    faults: collections.Counter = field(default_factory=collections.Counter)
    failures: list = field(default_factory=list)
    slowest: float = 0.0

    def add(self, other):
        self.outcomes += other.outcomes
        self.faults += other.faults
        self.failures += other.failures
        self.slowest = max(self.slowest, other.slowest)


class Stock:
    """The files and the open readers that all threads and children share."""

    def __init__(self, client, folder, seed):
        self.client = client
        self.sound = [Sample(MORE / name, full_decode(MORE / name)) for name in _SOUND]
        self.not_videos = [Sample(FILES / name, errors=(iso.InvalidVideoError,)) for name in _NOT_VIDEOS]
        self.damaged = []
        for name in _TO_DAMAGE:
            frames = full_decode(MORE / name)
            with client.open(MORE / name) as video:
                times = video.timestamps + video.info.start_time
            for number in range(seed * _COPIES_OF_EACH, (seed + 1) * _COPIES_OF_EACH):
                path = folder / f"{number}_{name}"
                path.write_bytes(damaged_copy((MORE / name).read_bytes(), number, KINDS[number % len(KINDS)]))
                self.damaged.append(Sample(path, frames, times, _DAMAGE_ERRORS))
        self.tar, self.zip = folder / "all.tar", folder / "all.zip"
        with (
            tarfile.open(self.tar, "w") as tar,
            zipfile.ZipFile(self.zip, "w", zipfile.ZIP_DEFLATED) as zipped,
        ):
            for sample in self.sound + self.not_videos + self.damaged:
                tar.add(sample.path, sample.path.name)
                zipped.write(sample.path, sample.path.name)
        self.readers = [(sample, client.open(sample.path)) for sample in self.sound]
        self.audio = client.read_audio(_WITH_AUDIO).data
        self.url = None

    @contextlib.contextmanager
    def served(self):
        """The server is a process of its own, so that its threads and sockets are not taken for leaks."""
        files, faults = {"all.tar": self.tar.read_bytes()}, {}
        for sample in self.sound + self.not_videos + self.damaged:
            content = sample.path.read_bytes()
            for fault in (None, *_PASSING_FAULTS, *_LASTING_FAULTS):
                files[name := f"{fault}/{sample.path.name}"] = content
                faults[name] = _every_other_time(fault) if fault in _PASSING_FAULTS else fault
        with web_server_process(files, faults=faults) as self.url:
            yield


class Traffic:
    """The requests of one thread or task."""

    def __init__(self, stock, seed, cancel_rate):
        self.tally = Tally()
        self._stock, self._client = stock, stock.client
        self._draws = random.Random(seed)
        self._cancel_rate = cancel_rate

    def run(self, count):
        kinds = {
            self._read: 8, self._read_shared: 4, self._submit: 3, self._probe: 2, self._map: 1,
            self._read_chunks: 0.5, self._read_unpickled: 0.5, self._read_audio: 0.5,
            self._read_remote: 1, self._read_from_a_failing_server: 0.1,
        }  # fmt: skip
        for kind in self._draws.choices(list(kinds), list(kinds.values()), k=count):
            kind()

    async def run_async(self, count):
        for _ in range(count):
            sample, source, frames, options = self._draw()
            with self._judging(sample, frames, options):
                task = asyncio.ensure_future(self._client.aread(source, frames, **options))
                if self._is_time_to_cancel():
                    await asyncio.sleep(self._draws.uniform(0, 0.01))
                    task.cancel()
                _check(await task, sample, frames, options)

    def _read(self):
        sample, source, frames, options = self._draw()
        with self._judging(sample, frames, options):
            _check(self._client.read(source, frames, **options), sample, frames, options)

    def _submit(self):
        sample, source, frames, options = self._draw()
        with self._judging(sample, frames, options):
            future = self._client.submit(source, frames, **options)
            if self._is_time_to_cancel():
                time.sleep(self._draws.uniform(0, 0.01))
                future.cancel()
            _check(future.result(), sample, frames, options)

    def _map(self):
        samples = [self._sample(), self._sample()]
        with self._judging(None):
            results = self._client.map([sample.path for sample in samples], [0])
            for sample, result in zip(samples, results, strict=True):
                if not isinstance(result, iso.VideoError):
                    _check(result, sample, [0], {})
                elif not isinstance(result, sample.errors):
                    raise result

    def _read_shared(self, copy=lambda reader: reader):
        sample, reader = self._draws.choice(self._stock.readers)
        frames = self._frames(sample)
        with self._judging(sample, frames):
            _check(copy(reader).read(frames), sample, frames, {})

    def _read_unpickled(self):
        self._read_shared(lambda reader: pickle.loads(pickle.dumps(reader)))

    def _read_remote(self):
        sample, _, frames, options = self._draw()
        fault = self._draws.choice([None, None, *_PASSING_FAULTS])
        # Others take their turns at the server too, so one request can meet the fault at each of its tries.
        excused = dataclasses.replace(sample, errors=(*sample.errors, *[iso.SourceError] * bool(fault)))
        with self._judging(excused, fault, frames, options):
            url = f"{self._stock.url}/{fault}/{sample.path.name}"
            _check(self._client.submit(url, frames, **options).result(), sample, frames, options)

    def _read_from_a_failing_server(self):
        sample, fault = self._draws.choice(self._stock.sound), self._draws.choice(_LASTING_FAULTS)
        with self._judging(dataclasses.replace(sample, errors=(iso.SourceError,)), fault):
            self._client.read(f"{self._stock.url}/{fault}/{sample.path.name}", 0, timeout=0.2)
            raise AssertionError("it gave frames")

    def _read_chunks(self):
        sample = self._draws.choice(self._stock.sound)
        with self._judging(sample), self._client.open(self._source(sample)) as video:
            for start, clip in zip(range(0, 12, 4), video.chunks(4), strict=False):
                _check(clip, sample, list(range(len(sample.frames))[start : start + 4]), {})

    def _probe(self):
        sample = self._draws.choice(self._stock.sound + self._stock.not_videos)
        with self._judging(sample):
            info = self._client.probe(self._source(sample))
            assert (info.num_frames, info.height, info.width) == sample.frames.shape[:3], info

    def _read_audio(self):
        with self._judging(None):
            assert np.array_equal(self._client.read_audio(_WITH_AUDIO).data, self._stock.audio), "wrong audio"

    def _draw(self):
        sample = self._sample()
        options = {
            "on_damage": self._draws.choice(["raise", "mask", "nearest"]),
            "layout": self._draws.choice(["THWC", "THWC", "TCHW", "CTHW"]),
        }
        return sample, self._source(sample), self._frames(sample), options

    def _sample(self):
        stock = self._stock
        (group,) = self._draws.choices([stock.sound, stock.damaged, stock.not_videos], [75, 20, 5])
        return self._draws.choice(group)

    def _source(self, sample):
        stock, name = self._stock, sample.path.name
        if self._draws.random() < 0.2:
            (archive,) = self._draws.choices([stock.tar, stock.zip, f"{stock.url}/all.tar"], [2, 2, 1])
            return f"{archive}::{name}"
        form = self._draws.choice([str, str, str, bytes, io.BytesIO, _on_demand])
        return str(sample.path) if form is str else form(sample.path.read_bytes())

    def _frames(self, sample):
        """Near one another, in any order: the cost of a request should be the library's, not the codec's."""
        length = 1 if sample.frames is None else len(sample.frames)
        start = self._draws.randrange(length)
        return self._draws.choices(range(start, min(start + 6, length)), k=self._draws.randint(1, 3))

    def _is_time_to_cancel(self):
        return self._draws.random() < self._cancel_rate

    @contextlib.contextmanager
    def _judging(self, sample, *details):
        started = time.monotonic()
        try:
            yield
            outcome = "right"
        except (asyncio.CancelledError, concurrent.futures.CancelledError):
            outcome = "cancelled"
        except Exception as error:  # noqa: BLE001  Whatever is not expected is the finding.
            outcome = type(error).__name__
            if not _is_our_doing(error) and not (sample and isinstance(error, sample.errors)):
                outcome = "failed"
                self.tally.failures.append(
                    f"{sample and sample.path.name} {details}\n{traceback.format_exc()}"
                )
        self.tally.outcomes[outcome] += 1
        self.tally.slowest = max(self.tally.slowest, time.monotonic() - started)


def _on_demand(content):
    return iso.OnDemand(io.BytesIO(content))


def _every_other_time(fault):
    return itertools.cycle([fault, None]).__next__


def _is_our_doing(error):
    is_killed = isinstance(error, iso.WorkerCrashedError) and error.signal == signal.SIGKILL
    return is_killed or isinstance(error, iso.WorkerTimeoutError)


def _check(clip, sample, frames, options):
    layout = options.get("layout", "THWC")
    data = clip.data.transpose([layout.index(axis) for axis in "THWC"])
    is_moved = clip.damaged & (options.get("on_damage") == "nearest")
    assert ((clip.indices == frames) | is_moved).all(), f"frames {clip.indices} came for {frames}"
    if sample.times is None:
        assert not clip.damaged.any(), "sound frames are flagged"
        assert np.array_equal(data, sample.frames[frames]), "wrong pixels"
        return
    assert options.get("on_damage", "raise") != "raise" or not clip.damaged.any(), "damage did not raise"
    vouched = ~clip.damaged | is_moved
    at = clip.timestamps[vouched] + clip.info.start_time
    by_time = np.abs(at[:, None] - sample.times).argmin(axis=1)
    originals = sample.frames[clip.indices[vouched] if lists_its_frames(sample.path) else by_time]
    assert np.array_equal(data[vouched], originals), "wrong pixels that are not flagged"
