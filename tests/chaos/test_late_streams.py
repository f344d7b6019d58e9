"""A broadcast may add streams on the way. PyAV's `demux` then reads past its table of streams."""

import io

import av
import numpy as np

_SECONDS = 12  # FFmpeg looks for streams in the first few, and at the end.
_STUFFING = (b"\x47\x1f\xff\x10" + b"\xff" * 184) * 4000


def _transport_stream(seconds, videos, first_pid):
    saved = io.BytesIO()
    with av.open(saved, "w", format="mpegts", options={"mpegts_start_pid": str(first_pid)}) as container:
        streams = [container.add_stream("mpeg2video", 25, width=32, height=32) for _ in range(videos)]
        audio = container.add_stream("mp2", 48000, layout="mono")
        for number in range(25 * seconds):
            for stream in streams:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 99, np.uint8))))
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 1920), np.int16), layout="mono")
            samples.sample_rate, samples.pts = 48000, number * 1920
            container.mux(audio.encode(samples))
        for stream in [*streams, audio]:
            container.mux(stream.encode())
    return saved.getvalue()


def test_streams_that_begin_late_are_passed_over(client):
    main = _transport_stream(_SECONDS, 1, 256)
    data = main + _STUFFING + _transport_stream(1, 8, 512) + _STUFFING
    assert np.array_equal(client.read(data).data, client.read(main).data)
    assert np.array_equal(client.read_audio(data).data, client.read_audio(main).data)
