"""Makes a segment a video of its own. The worker knows only the whole stream."""

import dataclasses
import math

import numpy as np

from isolated_decode_worker.wire.messages import FramesListed, FramesRead

from ..common import times
from ..errors import FrameOutOfRangeError
from ..timeline import TOLERANCE_SECONDS, duration_of, end_of, frames_between
from .video import Video


def reach(video: Video) -> tuple[float, float]:
    """Return times in the stream between which all the segment's frames lie."""
    start, end = video.spans[0]
    end = math.inf if end is None else end
    return start - times.allowance(start) - TOLERANCE_SECONDS, end + times.allowance(end)


def narrow(video: Video, listed: FramesListed) -> None:
    """Cut a video down to its spans. `listed` has the frames within `reach`, and one at each side."""
    keyframes = np.frombuffer(listed.keyframes, np.int64) - listed.first
    video.first_frame, video.first_time = listed.first, 0.0
    video.listing = listed.timestamps, keyframes.tobytes()
    video.info = dataclasses.replace(video.info, num_frames=len(video.timestamps))
    for start, end in video.spans:
        if not (frames := frames_between(video, start, end)):
            until = "on" if end is None else f"to {end:g} s"
            lasts = f"the video lasts {duration_of(video):g} s"
            raise FrameOutOfRangeError(f"there is no frame from {start:g} s {until}; {lasts}")
        _keep(video, frames)


def _keep(video: Video, frames: range) -> None:
    stream, origin = video.stream_info, float(video.timestamps[frames.start])
    # Frames may share a timestamp, and a video must last for some time.
    duration = max(end_of(video, frames[-1]) - origin, TOLERANCE_SECONDS)
    keyframes = video.keyframes[(video.keyframes > frames.start) & (video.keyframes < frames.stop)]
    timestamps = video.timestamps[frames.start : frames.stop] - origin
    video.listing = timestamps.tobytes(), np.append(0, keyframes - frames.start).tobytes()
    video.first_frame, video.first_time = video.first_frame + frames.start, video.first_time + origin
    is_at_end = video.first_frame + len(frames) == stream.num_frames
    if stream.truncated and not is_at_end:
        video.lost_frames = False
    audio = stream.audio
    if audio and audio.duration:
        left = max(audio.duration - video.first_time, 0.0)
        audio = dataclasses.replace(audio, duration=min(left, duration))
    video.info = dataclasses.replace(
        stream,
        num_frames=len(frames),
        fps=len(frames) / duration,
        duration=duration,
        start_time=(stream.start_time or 0) + video.first_time,
        truncated=stream.truncated and is_at_end,
        audio=audio,
    )


def into_stream(video: Video, frames: bytes) -> bytes:
    return (np.frombuffer(frames, np.int64) + video.first_frame).tobytes()


def out_of_stream(video: Video, frames: list[bytes], reply: FramesRead) -> FramesRead:
    """`frames` are those of each output, as the segment numbers them."""
    damaged = np.clip(np.frombuffer(reply.damaged, np.int64) - video.first_frame, 0, len(video))
    return dataclasses.replace(
        reply,
        timestamps=video.timestamps[np.frombuffer(b"".join(frames), np.int64)].tobytes(),
        damaged=damaged.tobytes(),
        missing=(np.frombuffer(reply.missing, np.int64) - video.first_frame).tobytes(),
    )
