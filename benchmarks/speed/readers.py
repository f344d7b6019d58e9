"""One reader of video, in a process of its own, timing the reads that it is told to do.

Each opens the file and returns one array of RGB frames, in the quickest way that it offers, on one thread.
"""

import json
import os
import sys
import time
import zlib
from pathlib import Path

import numpy as np


def ours():
    import isolated_decode as iso

    client = iso.Client(1, threads=1)
    return lambda path, frames, size: client.read(path, frames, size=size).data


def ours_snapped():
    import isolated_decode as iso

    client = iso.Client(1, threads=1)
    return lambda path, frames, size: client.read(path, iso.Uniform(len(frames), snap=True), size=size).data


def torchcodec(seek_mode):
    import torch
    from torchcodec.decoders import VideoDecoder

    torch.set_num_threads(1)

    def read(path, frames, size):
        data = VideoDecoder(path, seek_mode=seek_mode).get_frames_at(frames).data
        if size:  # On one core this is far quicker than torchcodec's own Resize transform.
            data = torch.nn.functional.interpolate(data, size, mode="bilinear", antialias=True)
        return data.permute(0, 2, 3, 1).numpy()

    return read


def decord():
    import decord

    def read(path, frames, size):
        height, width = size or (-1, -1)
        # Not `asnumpy`, which copies: users of the torch bridge do not pay for that.
        return decord.VideoReader(path, width=width, height=height, num_threads=1).get_batch(frames)

    return read


def opencv():
    import cv2

    cv2.setNumThreads(1)

    def read(path, frames, size):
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

    return read


def pyav():
    import av

    def read(path, frames, size):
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

    return read


READERS = {
    "ours": ours,
    "torchcodec exact": lambda: torchcodec("exact"),
    "torchcodec approx.": lambda: torchcodec("approximate"),
    "decord": decord,
    "decord2": decord,
    "OpenCV": opencv,
    "PyAV": pyav,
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


def serve(name):
    read = ours_snapped() if name == "snap" else READERS[name]()
    for line in sys.stdin:
        path, frames, size, is_checked = json.loads(line)
        try:
            started = time.perf_counter()
            result = read(path, frames, size and tuple(size))
            answer = {"seconds": time.perf_counter() - started}
            if is_checked:
                answer["frames"] = list(
                    map(fingerprint, result.asnumpy() if hasattr(result, "asnumpy") else result)
                )
            del result
        except Exception as error:  # noqa: BLE001  A peer may fail in any way, which is a result.
            answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
