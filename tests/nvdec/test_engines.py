"""Several runs at once in a worker, and as many workers as the device has room for."""

import functools
import io
from fractions import Fraction

import av
import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.common import machine

from ..corpus import PLAIN
from ..support.encodes import pictures
from ..support.slow import slow
from ..support.uncorrected import written, yuv_frames
from .stand_in import Fault, driver

GOP_ENDS = list(range(9, 60, 10))


@functools.cache
def six_gops():
    frames = yuv_frames(pictures("screen", 1280, 720, 10)) * 6
    return written(frames, "libx264", {"g": "10", "preset": "ultrafast"})


def joined(raw, container):
    file = io.BytesIO()
    with av.open(io.BytesIO(raw)) as source, av.open(file, "w", format=container) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.stream, packet.time_base = stream, Fraction(1, 25)
            packet.pts, packet.dts, packet.duration = number, number, 1
            output.mux(packet)
    return file.getvalue()


@pytest.mark.slow
def test_runs_are_decoded_side_by_side_on_decoders_that_are_kept(reusing_client, monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_MICROSECONDS", "5000")
    apart = [reusing_client.read(six_gops(), [frame], size=64, device="cuda").data[0] for frame in GOP_ENDS]
    before = driver(reusing_client)
    assert before["most_at_once"] == 1
    for _ in range(2):
        clip = reusing_client.read(six_gops(), GOP_ENDS, size=64, device="cuda")
        assert clip.decoder == "nvdec"
        assert np.array_equal(clip.data, apart)
    after = driver(reusing_client)
    assert after["most_at_once"] > 1
    assert after["decoders"] - before["decoders"] <= 3
    assert after["pictures"] - before["pictures"] == 120


@pytest.mark.slow
def test_every_frame_of_open_gops_is_as_in_one_run(reusing_client, monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_MICROSECONDS", "2000")
    frames = yuv_frames(pictures("screen", 640, 480, 90))
    video = written(
        frames, "libx264", {"g": "16", "preset": "superfast", "x264-params": "open-gop=1:b-adapt=0"}
    )
    with reusing_client.open(video, size=32, device="cuda") as reader:
        in_one_run = reader.read()
    assert driver(reusing_client)["most_at_once"] == 1
    clip = reusing_client.read(video, size=32, device="cuda")
    assert (clip.decoder, driver(reusing_client)["most_at_once"] > 1) == ("nvdec", True)
    assert np.array_equal(clip.data, in_one_run.data)


@pytest.mark.parametrize("container", ["mp4", slow("mpegts")])
def test_gops_that_bring_their_own_parameters_do_not_cost_a_decoder_each(reusing_client, container):
    frames = yuv_frames(pictures("screen", 640, 480, 6))
    first, rest = (
        written(
            frames * count,
            "libx264",
            {"g": "6", "bf": "0", "crf": crf, "preset": "ultrafast"},
            container="h264",
        )
        for count, crf in ((1, "20"), (20, "30"))
    )
    video = joined(first + rest, container)
    before = driver(reusing_client)["decoders"]
    assert reusing_client.read(video, size=32, device="cuda").decoder == "nvdec"
    assert driver(reusing_client)["decoders"] - before <= 5


@pytest.mark.parametrize("fault", [Fault.FAIL, slow(Fault.FAIL_TO_DOWNLOAD)])
def test_a_cuda_error_in_a_lane_retires_the_worker(reusing_client, fault):
    driver(reusing_client, fault)
    with pytest.raises(iso.WorkerCrashedError, match="retired after a CUDA error"):
        reusing_client.read(six_gops(), GOP_ENDS, size=64, device="cuda")


@pytest.mark.parametrize("fault", [Fault.DECLINE, slow(Fault.REFUSE_TO_DOWNLOAD)])
def test_lanes_that_fail_leave_the_stream_to_software_and_say_so(reusing_client, fault):
    driver(reusing_client, fault)
    clip = reusing_client.read(six_gops(), GOP_ENDS, size=64, device="cuda")
    assert clip.decoder == "software"
    assert np.array_equal(clip.data, reusing_client.read(six_gops(), GOP_ENDS, size=64).data)


@pytest.mark.parametrize(
    ("gibibytes", "cpus", "workers", "expected"),
    [
        (16, 16, None, 2),
        (80, 16, None, 5),
        slow(80, 3, None, 3),
        slow(192, 16, None, 8),
        (80, 16, 1, 1),
        slow(8, 2, 3, 3),
    ],
)
@pytest.mark.one_in(3)
def test_the_number_of_workers(reusing_client, monkeypatch, gibibytes, cpus, workers, expected):
    monkeypatch.setenv("CUDA_STAND_IN_GIB", str(gibibytes))
    monkeypatch.setattr(machine, "own_cpus", lambda: cpus)
    with iso.Client(workers, threads=1) as client:
        assert len(client.start(device="cuda").stats().worker_pids) == expected
        assert {clip.decoder for clip in client.map([PLAIN] * 8, [0], device="cuda")} == {"nvdec"}
