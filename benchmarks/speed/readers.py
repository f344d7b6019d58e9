"""One reader of video, in a process of its own, timing the calls that it is told to make.

Each returns RGB frames in the quickest way that it offers, on one thread.
"""

import ast
import json
import os
import re
import sys
import time
import zlib
from pathlib import Path

import numpy as np


class Reader:
    """`read` opens a file and returns one array. `pick` takes single frames from those in `keep_open`."""

    def keep_open(self, paths):
        self.videos = [self.open(path) for path in paths]

    def pick(self, picks, keep):
        frames = []
        for video, frame in picks:
            picture = self.frame(self.videos[video], frame)
            if keep:
                frames.append(picture)
        return frames

    def frame(self, video, number):
        return video[number]

    def to_numpy(self, result):
        return result

    def cpu_seconds(self):
        return time.process_time()


class Ours(Reader):
    def __init__(self):
        import isolated_decode

        self.iso, self.client = isolated_decode, None
        self.new_client({})

    def new_client(self, options):
        previous, self.client = self.client, self.iso.Client(1, threads=1, **options)
        if previous:
            previous.close()

    def read(self, path, frames, size):
        return self.client.read(path, frames, size=size).data

    def read_draft(self, path, frames, size):
        return self.client.read(path, frames, size=size, draft=True).data

    def read_snapped(self, path, frames, size):
        return self.client.read(path, self.iso.Uniform(len(frames), snap=True), size=size).data

    def read_audio(self, path, start, end):
        return self.client.read_audio(path, start=start, end=end).data

    def open(self, path):
        return self.client.open(path)

    def draft_error(self, path, frames, size):
        """Return the peak signal-to-noise ratio of a draft against the exact read, in dB."""
        difference = self.read(path, frames, size).astype(float) - self.read_draft(path, frames, size)
        return float(10 * np.log10(255**2 / np.mean(difference**2)))

    def peak_memory(self):
        (pid,) = self.client.stats().worker_pids
        return 1024.0 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    def cpu_seconds(self):
        clocks = (~pid << 3 | 2 for pid in self.client.stats().worker_pids)  # As clock_getcpuclockid does.
        return sum(map(time.clock_gettime, clocks)) + time.process_time()


class Torchcodec(Reader):
    def __init__(self, seek_mode):
        import torch
        from torchcodec import decoders

        torch.set_num_threads(1)
        self.interpolate, self.decoders, self.seek_mode = torch.nn.functional.interpolate, decoders, seek_mode

    def open(self, path):
        return self.decoders.VideoDecoder(path, seek_mode=self.seek_mode)

    def read(self, path, frames, size):
        data = self.open(path).get_frames_at(frames).data
        # On one core this is far quicker than torchcodec's own Resize transform.
        return self.interpolate(data, size, mode="bilinear", antialias=True) if size else data

    def read_audio(self, path, start, end):
        decoder = self.decoders.AudioDecoder(path)
        first = decoder.metadata.begin_stream_seconds_from_header or 0  # An MP3 does not begin at 0.
        return decoder.get_samples_played_in_range(first + start, first + end).data.numpy()

    def to_numpy(self, result):
        return result.movedim(-3, -1).numpy()


class Decord(Reader):
    def __init__(self):
        import decord

        self.decord = decord

    def open(self, path, height=-1, width=-1):
        return self.decord.VideoReader(path, width=width, height=height, num_threads=1)

    def read(self, path, frames, size):
        return self.open(path, *size or ()).get_batch(frames)

    def to_numpy(self, result):
        return result.asnumpy()  # It copies, and is not timed: users of the torch bridge do not pay for it.


class OpenCV(Reader):
    def __init__(self):
        import cv2

        cv2.setNumThreads(1)
        self.cv2 = cv2

    def read(self, path, frames, size):
        cv2 = self.cv2
        capture, at = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), 0
        shape = size or [
            int(capture.get(side)) for side in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
        ]
        result = np.empty((len(frames), *shape, 3), np.uint8)
        for frame, target in zip(frames, result, strict=True):
            if frame - at > 100:
                capture.set(cv2.CAP_PROP_POS_FRAMES, at := frame)
            for _ in range(frame - at + 1):
                capture.grab()
            at, picture = frame + 1, capture.retrieve()[1]
            cv2.cvtColor(cv2.resize(picture, size[::-1]) if size else picture, cv2.COLOR_BGR2RGB, target)
        return result


class PyAV(Reader):
    def __init__(self):
        import av

        self.av = av

    def read(self, path, frames, size):
        av = self.av
        with av.open(path) as container:
            stream, reformatter = container.streams.video[0], av.video.reformatter.VideoReformatter()
            stream.thread_count, step = 1, 1 / (stream.average_rate * stream.time_base)
            decoded, at = container.decode(stream), 0
            height, width = size or (stream.height, stream.width)
            result = np.empty((len(frames), height, width, 3), np.uint8)
            for place, wanted in enumerate(frames):
                if wanted - at > 100:
                    container.seek(round(wanted * step), stream=stream)
                    decoded = container.decode(stream)
                frame, at = next(frame for frame in decoded if round(frame.pts / step) >= wanted), wanted
                result[place] = reformatter.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
        return result


OURS, OURS_ON_ONE_FILE = "ours", "ours, one file"
EXACT, APPROXIMATE, DECORD = "torchcodec exact", "torchcodec approx.", "decord"
PEERS = {
    EXACT: lambda: Torchcodec("exact"),
    APPROXIMATE: lambda: Torchcodec("approximate"),
    DECORD: Decord,
    "decord2": Decord,
    "OpenCV": OpenCV,
    "PyAV": PyAV,
}


def environment_for(name):
    environment, here = dict(os.environ), Path(sys.prefix)
    if name == "decord2":  # It has decord's import name, so it is installed apart.
        environment["PYTHONPATH"] = f"{here / 'decord2'}:{environment.get('PYTHONPATH', '')}"
    if name.startswith("torchcodec"):
        environment["LD_LIBRARY_PATH"] = str(here / "ffmpeg/lib")
    return environment


def fingerprint(frame):
    """Return a checksum, and an 8x8 thumbnail that survives another scaler."""
    rows, columns = (np.linspace(0, side, 9).astype(int) for side in frame.shape[:2])
    sums = np.add.reduceat(np.add.reduceat(frame[..., 1], rows[:-1], 0, np.int64), columns[:-1], 1)
    thumbnail = sums / np.outer(np.diff(rows), np.diff(columns))
    return zlib.crc32(np.ascontiguousarray(frame)), thumbnail.round(2).ravel().tolist()


def _summary(reader, method, result):
    """Return as much of a result as the check of it needs."""
    if method == "read_audio":
        return result.tolist()
    if method == "pick":
        return [fingerprint(reader.to_numpy(frame)) for frame in result]
    return result if isinstance(result, float) else list(map(fingerprint, reader.to_numpy(result)))


def serve(name, clock_name):
    reader = PEERS.get(name, Ours)()
    clock = reader.cpu_seconds if clock_name == "cpu" else time.perf_counter
    for line in sys.stdin:
        method, arguments, wants_result = ast.literal_eval(line)
        try:
            started = clock()
            result = getattr(reader, method)(*arguments)
            answer = {"seconds": clock() - started}
            answer["result"] = _summary(reader, method, result) if wants_result else None
            del result
        except Exception as error:  # noqa: BLE001  A peer may fail in any way, which is a result.
            answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
