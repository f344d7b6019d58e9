from ._audio_decoder import AudioDecoder
from ._devices import CpuFallbackStatus, set_cuda_backend
from ._metadata import AudioStreamMetadata, StreamMetadata, VideoStreamMetadata
from ._video_decoder import VideoDecoder

SimpleVideoDecoder = VideoDecoder

__all__ = [
    "AudioDecoder", "AudioStreamMetadata", "CpuFallbackStatus", "SimpleVideoDecoder", "StreamMetadata",
    "VideoDecoder", "VideoStreamMetadata", "set_cuda_backend",
]  # fmt: skip
