import pickle
import sys
import types

import pytest

import isolated_decode as iso
from isolated_decode.compat import decord, torchcodec, torchvision

from ..corpus import FILES, PLAIN
from .videos import WITH_AUDIO, raises_all


@pytest.mark.parametrize(
    "reader", [decord.VideoReader, torchcodec.decoders.VideoDecoder, torchvision.io.VideoReader]
)
def test_an_error_and_its_class_pickle_and_it_can_be_made_from_a_message(reader):
    with raises_all(iso.SourceNotFoundError, RuntimeError) as caught:
        reader("absent.mp4")
    kind, copy = pickle.loads(pickle.dumps((caught.type, caught.value)))
    assert type(copy) is kind is caught.type
    assert (str(copy), copy.source, copy.errno) == ("absent.mp4: no such file", "absent.mp4", 2)
    assert (str(kind("again")), kind("again").source) == ("again", None)


def test_a_program_that_has_loaded_another_decord_can_catch_that_ones_error(monkeypatch):
    other = types.ModuleType("decord")
    other.DECORDError = type("DECORDError", (Exception,), {})
    monkeypatch.setitem(sys.modules, "decord", other)
    with raises_all(other.DECORDError, decord.DECORDError, iso.InvalidVideoError):
        decord.VideoReader(b"not a video")


@pytest.mark.parametrize(
    ("read", "theirs"),
    [
        (decord.AudioReader, decord.DECORDError),
        (decord.AVReader, decord.DECORDError),
        (torchcodec.decoders.AudioDecoder, ValueError),
        (lambda path: torchcodec.decoders.AudioDecoder(path, stream_index=0), ValueError),
        (lambda path: next(torchvision.io.VideoReader(path, "audio")), IndexError),
    ],
)
def test_a_video_without_sound_is_a_no_audio_error(read, theirs):
    with raises_all(iso.NoAudioError, theirs):
        read(PLAIN)


def test_a_wrong_stream_of_a_video_with_sound_is_not():
    with pytest.raises(iso.InvalidVideoError) as caught:
        torchcodec.decoders.AudioDecoder(WITH_AUDIO, stream_index=0)
    assert not isinstance(caught.value, iso.NoAudioError)


def test_damage_is_reported_without_advice_that_a_drop_in_cannot_take():
    with pytest.raises(iso.DamagedVideoError, match=r"frame 60 is damaged \([^;]*\)$"):
        torchcodec.decoders.VideoDecoder(FILES / "zeroed_middle.mp4")[60]
