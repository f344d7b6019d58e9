import contextlib

import av
import numpy as np
import pytest

from ..corpus import FILES

# 100 frames at 29.97 fps, with AAC audio.
WITH_AUDIO = FILES / "h264_bframes.mp4"
ZEROED = FILES / "zeroed_middle.mp4"
CUT = FILES / "truncated.mkv"


def full_audio(path):
    """Return every sample as plain PyAV gives it, and their rate."""
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
        return np.concatenate([frame.to_ndarray() for frame in frames], axis=1), frames[0].sample_rate


def frame_times(path):
    """Return each frame's time on the container's clock, as a Fraction."""
    with av.open(str(path)) as container:
        return [frame.pts * frame.time_base for frame in container.decode(video=0)]


@contextlib.contextmanager
def raises_all(*kinds, match=None):
    """One error must be caught by an `except` clause for any of these."""
    with pytest.raises(kinds[0], match=match) as caught:
        yield caught
    assert [kind for kind in kinds if not isinstance(caught.value, kind)] == []
