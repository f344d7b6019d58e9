"""SGLang's sound, which it decodes with PyAV or libsndfile. Its frames need nothing but the drop-ins."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import VideoError
from ..compat._streams import Sound, container_of, give_each_source_a_worker, streams_of
from . import hooks


def _isolate(audio: ModuleType) -> None:
    hooks.require(audio, "AudioContainerDecodeError", "ByteBudget", "MAX_DECODED_BYTES")

    def decode_audio_container(source: Any, *, target_sr: int, mono: bool) -> NDArray[np.float32]:
        if isinstance(source, str) and source.startswith(("http://", "https://")):
            # Only SGLang knows which hosts its operator allows.
            from sglang.srt.multimodal.media_io import download_remote_media, media_url_timeout

            source = download_remote_media(source, timeout=media_url_timeout(5))
        try:
            container = container_of(source)
            stream = streams_of(container, "audio")[0]
            channels = 1 if mono else stream.channels or 1
            sound = Sound(container, stream, target_sr, 1 if mono else None)
            samples = sound.samples(0, audio.MAX_DECODED_BYTES // (4 * channels) + 1)
        except (VideoError, IndexError, TypeError, ValueError) as error:
            raise audio.AudioContainerDecodeError() from error
        audio.ByteBudget(audio.MAX_DECODED_BYTES).charge(samples.nbytes)
        if not samples.size:
            raise audio.AudioContainerDecodeError()
        return np.ascontiguousarray(samples[0] if mono else samples.T)

    hooks.replace(audio, "decode_audio_container", decode_audio_container)
    # Anything else would go to torchcodec, and if that failed, to libsndfile in the server.
    hooks.replace(audio, "is_audio_container", lambda data: True)
    give_each_source_a_worker()


HOOKS = {
    "srt.multimodal.audio_from_video": _isolate,
    "srt.utils.video_decoder": lambda _: give_each_source_a_worker(),
}
