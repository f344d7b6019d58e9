"""Programs are written against these names. Only add to them."""

import importlib

import pytest

PUBLIC = {
    "": "install",
    ".decord": """AVReader AudioReader DECORDError DECORDLimitReachedError VideoLoader VideoReader _ffi base
        bridge cpu gpu logging nd ndarray""",
    ".decord.bridge": "bridge_in bridge_out reset_bridge set_bridge use_torch",
    ".decord.ndarray": "DECORDContext NDArray array cpu empty gpu",
    ".torchvision": "VideoReader get_video_backend io read_video read_video_timestamps set_video_backend",
    ".torchvision.io": "VideoReader read_video read_video_timestamps",
    ".torchcodec": """AudioDecoder AudioSamples AudioStreamMetadata Frame FrameBatch VideoDecoder
        VideoStreamMetadata decoders samplers transforms""",
    ".torchcodec.decoders": """AudioDecoder AudioStreamMetadata CpuFallbackStatus SimpleVideoDecoder
        StreamMetadata VideoDecoder VideoStreamMetadata set_cuda_backend""",
    ".torchcodec.samplers": """clips_at_random_indices clips_at_random_timestamps clips_at_regular_indices
        clips_at_regular_timestamps""",
    ".torchcodec.transforms": "CenterCrop DecoderTransform RandomCrop Resize",
}


@pytest.mark.parametrize("suffix", PUBLIC)
def test_public_names_are_pinned(suffix):
    module = importlib.import_module("isolated_decode.compat" + suffix)
    assert sorted(name for name in module.__all__ if hasattr(module, name)) == PUBLIC[suffix].split()
