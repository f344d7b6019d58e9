"""Timestamps near the ends of 64 bits, as a corrupt header gives them."""

import io
import itertools
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

import isolated_decode as iso

from ..corpus import MORE
from ..support.videos import full_decode

_VP9 = MORE / "vp9.mp4"


@pytest.mark.parametrize("time_base", [(25, 1), (1, 2**31 - 1)])
@pytest.mark.parametrize("times", [[2**60], [2**60] * 3, [2**63 - 1] * 3, [2**63 - 1, 5, 1 - 2**63]])
def test_frames_are_read_whatever_their_times(client, times, time_base):
    with av.open(str(_VP9)) as container:
        packets = list(map(bytes, itertools.islice(container.demux(video=0), len(times))))
    ivf = struct.pack("<4sHH4sHHIIII", b"DKIF", 0, 32, b"VP90", 192, 128, *time_base, len(times), 0)
    for packet, time in zip(packets, times, strict=True):
        ivf += struct.pack("<Iq", len(packet), time) + packet
    clip = client.read(ivf)
    assert np.array_equal(clip.data, full_decode(_VP9)[: len(times)])
    assert clip.timestamps[0] == 0
    assert clip.timestamps[-1] <= clip.info.duration


def test_audio_that_jumps_years_ahead_is_damaged(client):
    saved = io.BytesIO()
    with av.open(saved, "w", format="matroska") as container:
        stream = container.add_stream("pcm_s16le", 48000, layout="mono")
        for time in (0, 2**60):
            packet = av.Packet(bytes(960))
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, 1000), time, time
            container.mux(packet)
    with pytest.raises(iso.DamagedVideoError, match="timestamp"):
        client.read_audio(saved.getvalue())
    assert client.read_audio(saved.getvalue(), end=0.01).data.shape == (1, 480)
