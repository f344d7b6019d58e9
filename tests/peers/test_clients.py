"""Unmodified clients give the same results under `isolated-decode run` as with the real packages."""

import pickle
import subprocess
import sys
from pathlib import Path

import av
import pytest

from ..support.processes import run_python
from .side_by_side import WITH_AUDIO, assert_same

CALLS = Path(__file__).with_name("client_calls.py")
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Its audio has the rate that pytorchvideo asks for, because decord resamples wrongly."""
    path = tmp_path_factory.mktemp("clients") / "video.mp4"
    with av.open(WITH_AUDIO) as source, av.open(path, "w") as output:
        pictures = output.add_stream_from_template(source.streams.video[0])
        sound = output.add_stream("aac", 44100, layout="mono")
        for packet in source.demux():
            if packet.stream.type == "audio":
                for frame in packet.decode():
                    output.mux(sound.encode(frame))
            elif packet.size:
                packet.stream = pictures
                output.mux(packet)
        output.mux(sound.encode())
    return path


@pytest.mark.parametrize(
    "client",
    [
        "qwen decord",
        "qwen torchcodec",
        "transformers decord",
        "transformers torchcodec",
        "datasets torchcodec",
        "pytorchvideo decord",
    ],
)
def test_a_client_gets_the_same_results(client, video, tmp_path):
    def outcome(*launcher):
        output = tmp_path / "result"
        subprocess.run([sys.executable, *launcher, CALLS, *client.split(), video, output], check=True)
        return pickle.loads(output.read_bytes())

    theirs, requests_without = outcome()
    ours, requests_with = outcome("-m", "isolated_decode", "run")
    assert requests_without == 0 < requests_with
    assert_same(ours, theirs, tolerance=1e-4)


@pytest.mark.parametrize("earlier", ["", "import decord, torchcodec, torchvision"])
def test_install_replaces_only_the_decoders_of_installed_packages(earlier):
    program = f"""
        import sys
        from isolated_decode import compat
        {earlier}
        compat.install()
        import decord, torchcodec, torchvision
        from torchcodec.encoders import AudioEncoder
        from torchvision.io import decode_image
        from torchvision.io.video import read_video
        from torchvision.io.video_reader import VideoReader

        torchvision.set_video_backend("video_reader")
        decoder = torchcodec.decoders.VideoDecoder(sys.argv[1])
        assert isinstance(decoder.metadata, torchcodec.decoders.VideoStreamMetadata)
        assert isinstance(decoder.get_frames_at([0]), torchcodec.FrameBatch)
        assert isinstance(torchcodec.samplers.clips_at_random_indices(decoder), torchcodec.FrameBatch)
        replaced = decord.VideoReader, type(decoder), torchvision.io.read_video, read_video, VideoReader
        print(*(value.__module__.partition(".")[0] for value in (*replaced, AudioEncoder, decode_image)))
    """
    assert run_python(program, WITH_AUDIO).split() == ["isolated_decode"] * 5 + ["torchcodec", "torchvision"]
