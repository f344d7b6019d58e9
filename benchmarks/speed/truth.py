"""Whether a reader's answer is the one that a start-to-end decode gives."""

import functools
import itertools

import av
import numpy as np

from .. import footage
from .readers import fingerprint


class WrongAnswerError(Exception):
    pass


def check_frames(path, frames, fingerprints, *, bit_for_bit):
    """A frame is right if no other frame of the video is clearly more like it."""
    checksums, thumbnails = _frames_of(path)
    if len(frames) != len(fingerprints):
        raise WrongAnswerError(f"{len(fingerprints)} frames, not {len(frames)}")
    for frame, (checksum, thumbnail) in zip(frames, fingerprints, strict=True):
        distances, place = (thumbnails - thumbnail).std(axis=1), frame % len(checksums)
        if distances[place] > 1.5 * distances.min() + 0.1:
            raise WrongAnswerError(f"frame {frame} looks like frame {frame - place + distances.argmin()}")
        if bit_for_bit and checksum != checksums[place]:
            raise WrongAnswerError(f"frame {frame} has other pixels")


def check_samples(path, start, end, samples):
    expected, samples = _samples_of(path, start, end), np.array(samples)
    if samples.shape != expected.shape or not np.allclose(samples, expected, rtol=0, atol=1e-4):
        raise WrongAnswerError("other samples")


@functools.cache
def _frames_of(path):
    """Only the first 10 s, which a longer video repeats."""
    with av.open(path) as container:
        frames = itertools.islice(container.decode(video=0), footage.PART_SECONDS * footage.RATE)
        upright = (np.rot90(f.to_ndarray(format="rgb24", threads=1), f.rotation // 90) for f in frames)
        prints = list(map(fingerprint, upright))
    return [checksum for checksum, _ in prints], np.array([thumbnail for _, thumbnail in prints])


@functools.cache
def _samples_of(path, start, end):
    with av.open(path) as container:
        rate, to_float = container.streams.audio[0].rate, av.AudioResampler("fltp")
        passed, kept = 0, []
        for frame in container.decode(audio=0):
            if passed + frame.samples > start * rate:
                (converted,) = to_float.resample(frame)
                kept.append(converted.to_ndarray()[:, max(start * rate - passed, 0) : end * rate - passed])
            passed += frame.samples
            if passed >= end * rate:
                break
    return np.concatenate(kept, axis=1)
