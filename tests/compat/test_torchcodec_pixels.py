"""The torchcodec drop-in converts colours as its peer does. tests/peers compares it with the peer itself."""

import av
import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode.compat.torchcodec.decoders import VideoDecoder

from ..support.videos import full_decode
from .videos import noise

LEFT_SITED = {"chroma_sample_location": "left"}


def filtered(path, pixel_format):
    """Return the frames as a filter graph converts them, which is bicubic and ignores the siting."""
    with av.open(path) as container:
        graph = av.filter.Graph()
        source = graph.add_buffer(template=container.streams.video[0])
        graph.link_nodes(source, graph.add("format", pixel_format), graph.add("buffersink")).configure()
        for frame in container.decode(video=0):
            graph.vpush(frame)
            yield graph.vpull().to_ndarray()


@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize(
    ("pixel_format", "size"),
    [("yuv420p10le", (48, 64)), ("yuv422p12le", (48, 65)), ("yuv420p", (47, 64)), ("yuv422p", (47, 65))],
)
def test_chroma_is_bicubic_and_centred_in_the_drop_in_alone(tmp_path, pixel_format, size, is_full_range):
    path = noise(tmp_path / "noise.mkv", pixel_format, size, is_full_range=is_full_range, options=LEFT_SITED)
    frames = VideoDecoder(path, dimension_order="NHWC")[:]
    assert np.array_equal(frames, list(filtered(path, "rgb24")))
    deep = VideoDecoder(path, dimension_order="NHWC", output_dtype=torch.float32)[:]
    assert np.array_equal((deep * 65535).round(), list(filtered(path, "rgb48")))
    assert np.array_equal(iso.read(path).data, full_decode(path))
    assert not np.array_equal(frames, full_decode(path))


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p", "yuva420p"])
def test_the_last_column_of_an_odd_width_is_converted_too(tmp_path, pixel_format):
    path = noise(tmp_path / "noise.mkv", pixel_format, (48, 65))
    shallow, deep = (iso.read(path, pixel_format=name).data for name in ("rgb24", "rgb48"))
    assert np.array_equal(shallow[:, :, :-1], full_decode(path)[:, :, :-1])
    assert np.array_equal(deep[:, :, :-1], full_decode(path, pixel_format="rgb48")[:, :, :-1])
    assert np.abs(deep / 257 - shallow).max() <= 4
    frames = VideoDecoder(path, dimension_order="NHWC", output_dtype=torch.float32)[:]
    assert np.array_equal((frames * 65535).round(), deep)


@pytest.mark.parametrize("call", [iso.read, iso.open])
def test_the_option_is_not_public(call):
    with pytest.raises(TypeError, match="no option 'bicubic_chroma'; the options are size, ") as caught:
        call("unread.mp4", bicubic_chroma=True)
    assert str(caught.value).count("bicubic_chroma") == 1
