import contextlib
import wave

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


def noise(path, pixel_format, size, *, is_full_range=False, rotation=0, codec="ffv1", options=None):
    """Write two frames of noise, in which any other way to upsample chroma shows."""
    height, width = size
    pictures = np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            codec, 25, options or {}, width=width, height=height, pix_fmt=pixel_format
        )
        stream.codec_context.color_range, stream.codec_context.colorspace = (
            (2, 1) if is_full_range else (1, 9)
        )
        if rotation:
            stream.set_display_rotation(rotation)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    return path


def wav_file(folder, samples):
    """Write (samples, channels) of int16 at 8 kHz."""
    with wave.open(str(folder / "sound.wav"), "wb") as file:
        file.setparams((samples.shape[1], 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return folder / "sound.wav"


@contextlib.contextmanager
def raises_all(*kinds, match=None):
    """One error must be caught by an `except` clause for any of these."""
    with pytest.raises(kinds[0], match=match) as caught:
        yield caught
    assert [kind for kind in kinds if not isinstance(caught.value, kind)] == []
