"""Programs are written against these names. Only add to them."""

import importlib
import pkgutil

import pytest

from isolated_decode import compat

PUBLIC = {
    "": "install",
    ".decord": """AVReader AudioReader DECORDError DECORDLimitReachedError VideoLoader VideoReader _ffi base
        bridge cpu gpu logging nd ndarray""",
    ".decord._ffi": "base ndarray",
    ".decord._ffi.base": "DECORDError DECORDLimitReachedError",
    ".decord._ffi.ndarray": "DECORDContext",
    ".decord.audio_reader": "AudioReader",
    ".decord.av_reader": "AVReader",
    ".decord.base": "DECORDError",
    ".decord.logging": "CRITICAL DEBUG ERROR FATAL INFO PANIC QUIET TRACE VERBOSE WARNING set_level",
    ".decord.video_loader": "VideoLoader",
    ".decord.video_reader": "VideoReader",
    ".decord.bridge": "bridge_in bridge_out reset_bridge set_bridge use_torch",
    ".decord.ndarray": "DECORDContext NDArray array cpu empty gpu",
    ".torchvision": "get_video_backend io set_video_backend",
    ".torchvision.io": "VideoReader read_video read_video_timestamps",
    ".torchvision.io.video": "read_video read_video_timestamps",
    ".torchvision.io.video_reader": "VideoReader",
    ".torchcodec": "AudioSamples Frame FrameBatch decoders samplers transforms",
    ".torchcodec.decoders": """AudioDecoder AudioStreamMetadata CpuFallbackStatus SimpleVideoDecoder
        StreamMetadata VideoDecoder VideoStreamMetadata WavDecoder get_nvdec_cache_capacity set_cuda_backend
        set_nvdec_cache_capacity""",
    ".torchcodec.samplers": """clips_at_random_indices clips_at_random_timestamps clips_at_regular_indices
        clips_at_regular_timestamps""",
    ".torchcodec.transforms": "CenterCrop DecoderTransform RandomCrop Resize",
}


@pytest.mark.parametrize("suffix", PUBLIC)
def test_public_names_are_pinned(suffix):
    module = importlib.import_module("isolated_decode.compat" + suffix)
    assert sorted(name for name in module.__all__ if hasattr(module, name)) == PUBLIC[suffix].split()


def test_every_other_module_is_private():
    found = pkgutil.walk_packages(compat.__path__, "isolated_decode.compat.")
    suffixes = {module.name.removeprefix("isolated_decode.compat") for module in found}
    assert {suffix for suffix in suffixes if "._" not in suffix} <= set(PUBLIC)
