from ._arguments import (
    CpuFallbackStatus,
    get_nvdec_cache_capacity,
    set_cuda_backend,
    set_nvdec_cache_capacity,
)
from ._audio_decoder import AudioDecoder, WavDecoder
from ._metadata import AudioStreamMetadata, StreamMetadata, VideoStreamMetadata
from ._video_decoder import VideoDecoder

SimpleVideoDecoder = VideoDecoder

__all__ = [
    "AudioDecoder", "AudioStreamMetadata", "CpuFallbackStatus", "SimpleVideoDecoder", "StreamMetadata",
    "VideoDecoder", "VideoStreamMetadata", "WavDecoder", "get_nvdec_cache_capacity", "set_cuda_backend",
    "set_nvdec_cache_capacity",
]  # fmt: skip
