"""The kinds of work that are timed. Each checks the answers of its first round."""

import itertools
import os
import random
import shutil
import statistics
import time
from pathlib import Path

from .. import footage
from . import truth
from .readers import OURS, OURS_ON_ONE_FILE

_names = itertools.count()


class Work:
    """`make_file` returns the path of the video. `notes` may follow the rounds."""

    def __init__(self, make_file):
        self.make_file = make_file

    def make_files(self):
        self.path = self.make_file()

    def begin(self, folder):
        self._copy = Path(shutil.copy(self.path, folder))

    def prepare(self, reader):
        """Do what is not timed. A small read loads what a reader loads on first use."""
        reader.time("read", str(footage.video(footage.SMALL)), [0], None)

    def seconds(self, reader, turn):
        """Return the seconds that one read took in this round."""
        raise NotImplementedError

    def notes(self, ours, best_peer_seconds):
        return []

    def end(self, reader):
        """Leave the reader as the next work expects it."""

    def unseen_file(self):
        """Return the copy under a new name and time, so that no reader can take it for one that it knows."""
        self._copy = self._copy.rename(self._copy.with_stem(str(next(_names))))
        os.utime(self._copy, ns=(time.time_ns(),) * 2)
        return str(self._copy)


class Read(Work):
    """Open a file and read some frames, once for each selection."""

    our_method = "read"

    def __init__(self, make_file, selections, size=None):
        super().__init__(make_file)
        self.selections, self.size = selections, size

    def seconds(self, reader, turn):
        return statistics.mean(
            self._read(reader, self.unseen_file(), frames, is_checked=turn == 0) for frames in self.selections
        )

    def _read(self, reader, path, frames, *, is_checked):
        is_ours = reader.name == OURS
        method = self.our_method if is_ours else "read"
        seconds, result = reader.time(method, path, frames, self.size, wants_result=is_checked)
        if is_checked:
            truth.check_frames(self.path, frames, result, bit_for_bit=is_ours and not self.size)
        return seconds


class ReadAlsoSnapped(Read):
    def notes(self, ours, best_peer_seconds):
        runs = [
            ours.time("read_snapped", self.unseen_file(), *self.selections, self.size)[0] for _ in range(5)
        ]
        return [f"with snap=True, {best_peer_seconds / statistics.median(runs):.1f} times the best peer"]


class ReadDraft(Read):
    our_method = "read_draft"

    def notes(self, ours, best_peer_seconds):
        errors = [ours.ask("draft_error", str(self.path), frames, self.size) for frames in self.selections]
        return [f"{min(errors):.1f} to {max(errors):.1f} dB (PSNR) against our exact read"]


class ReadAfterAnotherClient(Read):
    """A new client reads a file whose index another client has left in the folder that they share."""

    def __init__(self, make_file, selections, make_other_file):
        super().__init__(make_file, selections)
        self.make_other_file = make_other_file

    def make_files(self):
        super().make_files()
        self._other_path = self.make_other_file()

    def begin(self, folder):
        super().begin(folder)
        self._options = {"index_cache": str(folder / "indexes")}
        (folder / "indexes").mkdir()
        self._known_path = self.unseen_file()

    def prepare(self, reader):
        if reader.name == OURS:
            reader.time("new_client", self._options)
        reader.time("read", self._known_path, self.selections[0], None)

    def seconds(self, reader, turn):
        if reader.name == OURS:  # Its worker starts on another file, as each peer's process has.
            reader.time("new_client", self._options)
            reader.time("read", str(self._other_path), list(range(len(self.selections[0]))), None)
        return self._read(reader, self._known_path, *self.selections, is_checked=turn == 0)

    def end(self, reader):
        if reader.name == OURS:
            reader.time("new_client", {})


class PickFromOpenFiles(Work):
    """Read single frames at random from files that are open, and from which one frame has been read."""

    PICKS = 100

    def __init__(self, make_file, frames, files=1):
        super().__init__(make_file)
        self.frames, self.files = frames, files

    def make_files(self):
        super().make_files()
        self._paths = footage.copies(self.path, self.files) if self.files > 1 else [self.path]

    def begin(self, folder):
        pass

    def prepare(self, reader):
        count = self._files_of(reader)
        if reader.name == OURS:
            reader.time("new_client", {})  # So that the worker's peak of memory is this work's.
        reader.time("keep_open", list(map(str, self._paths[:count])))
        reader.time("pick", [(file, 0) for file in range(count)], False)

    def seconds(self, reader, turn):
        draws, count, is_checked = random.Random(turn), self._files_of(reader), turn == 0
        for path in self._paths[:count] if turn == 0 else ():
            path.read_bytes()  # Into the page cache, or the row would time the disk.
        frames = draws.sample(range(self.frames), self.PICKS)
        picks = [(draws.randrange(count), frame) for frame in frames]
        seconds, result = reader.time("pick", picks, is_checked, wants_result=is_checked)
        if is_checked:
            truth.check_frames(self.path, frames, result, bit_for_bit=reader.name in (OURS, OURS_ON_ONE_FILE))
        return seconds / self.PICKS

    def notes(self, ours, best_peer_seconds):
        return [f"the worker's peak memory is {ours.ask('peak_memory') / 1e6:.0f} MB"] * (self.files > 1)

    def end(self, reader):
        reader.time("keep_open", [])

    def _files_of(self, reader):
        return 1 if reader.name == OURS_ON_ONE_FILE else self.files


class ReadAudio(Work):
    START, END = 1200, 1201

    def prepare(self, reader):
        reader.time("read_audio", str(self.path), 0, 1)

    def seconds(self, reader, turn):
        span = self.START, self.END
        seconds, samples = reader.time("read_audio", self.unseen_file(), *span, wants_result=turn == 0)
        if turn == 0:
            truth.check_samples(self.path, *span, samples)
        return seconds
