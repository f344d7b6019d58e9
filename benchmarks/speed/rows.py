"""The rows of the benchmark, in the groups that are summed up together."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .. import footage
from ..footage import HD, RATE, SMALL
from .readers import APPROXIMATE, DECORD, EXACT, OURS_ON_ONE_FILE, PEERS
from .work import PickFromOpenFiles, Read, ReadAfterAnotherClient, ReadAlsoSnapped, ReadAudio, ReadDraft, Work

RESIZED = (224, 224)


@dataclass(frozen=True)
class Row:
    key: str
    name: str
    work: Work
    peers: tuple = (EXACT, APPROXIMATE, DECORD)


@dataclass(frozen=True)
class Group:
    key: str
    title: str
    rows: list
    shows_decoders_share: bool = False
    is_charted: bool = True


def _video(*arguments, **options):
    return partial(footage.video, *arguments, **options)


def _strided(stride, *starts):
    """The starts are spread evenly over where a random clip may start."""
    return [list(range(start, start + 16 * stride, stride)) for start in starts]


def _uniform(count, frames):
    return [np.linspace(0, frames - 1, count).round().astype(int).tolist()]


_MIDDLE = [list(range(300 * RATE, 300 * RATE + 4))]
_LONG_MKV = _video(HD, 600, "h264_mkv")
_ROBOT = (256, 256)
_EVERYDAY = [
    Row("first", "first frame of a short MP4, 340x256", Read(_video(SMALL), [[0]])),
    Row("ucf101", "16 at stride 2, Xvid AVI, as UCF101", Read(footage.like_ucf101, _strided(2, 24, 71, 119))),
    Row(
        "hmdb51",
        "16 at stride 2, AVI with packed B-frames, as HMDB51",
        Read(footage.like_hmdb51, _strided(2, 9, 28, 47)),
    ),
    Row(
        "h264-avi",
        "16 at stride 2, H.264 in AVI",
        Read(_video((320, 240), kind="h264_avi"), _strided(2, 45, 134, 224)),
    ),
    Row(
        "ssv2",
        "16 of a 4-second VP9 WebM, as Something-Something",
        Read(_video((426, 240), 4, "vp9", rate=12), _uniform(16, 48)),
    ),
    Row("long-mp4", "4 from the middle of a 10-minute 720p MP4", Read(_video(HD, 600), _MIDDLE)),
    Row("long-mkv", "the same in Matroska, against exact readers", Read(_LONG_MKV, _MIDDLE), (EXACT, DECORD)),
    Row(
        "cached-mkv",
        "the same Matroska, after another client has read it",
        ReadAfterAnotherClient(_LONG_MKV, _MIDDLE, _video(HD, kind="h264_mkv")),
    ),
    Row(
        "robot-h264",
        "1 at random from an open file, GOP 2, 256x256, as LeRobot",
        PickFromOpenFiles(_video(_ROBOT, 600, "h264_gop2"), 600 * RATE),
    ),
    Row(
        "robot-av1",
        "1 at random from an open file, GOP 2, 640x480, AV1",
        PickFromOpenFiles(_video((640, 480), 60, "av1_gop2"), 60 * RATE),
    ),
    Row(
        "robot-24",
        "1 at random from 24 open 10-minute files, GOP 2, 256x256",
        PickFromOpenFiles(_video(_ROBOT, 600, "h264_gop2"), 600 * RATE, files=24),
    ),
]

_SHORT_NAMES = {
    "sound": "MP4 with sound",
    "rotated": "rotated MOV with sound",
    "edited": "MP4 trimmed by an edit list",
    "fragments": "fragmented MP4 with sound",
    "hevc": "HEVC in MP4",
    "webm": "VP9 WebM with sound",
    "packed": "AVI with packed B-frames and sound",
}
_EIGHT_AT_STRIDE_2 = [list(range(start, start + 16, 2)) for start in (17, 52, 87)]
_SHORT_FILES = [
    Row(f"short-{kind}", name, Read(partial(footage.short, kind), _EIGHT_AT_STRIDE_2))
    for kind, name in _SHORT_NAMES.items()
]

_STRIDE_4 = _strided(4, 39, 118, 197)
_SHORT_WORK = {
    "stride": ("16 at stride 4", _STRIDE_4, None),
    "resized": ("16 at stride 4 to 224", _STRIDE_4, RESIZED),
    "uniform": ("8 uniform", _uniform(8, 10 * RATE), None),
    "first": ("first frame", [[0]], None),
    "every": ("every frame", [list(range(10 * RATE))], None),
}


def _short(work, size, codec="h264"):
    name, selections, resized = _SHORT_WORK[work]
    label = "720p" if size == HD else "340x256"
    key, name = f"{work}-{label}", f"{name}, {label}"
    if codec != "h264":
        key, name = f"{work}-{codec}", f"{name}, {codec.upper()}"
    return Row(key, name, Read(_video(size, kind=codec), selections, resized), tuple(PEERS))


def _sampling(*codecs):
    return [_short(work, HD, codec) for codec in codecs for work in ("stride", "uniform")]


_H264 = [
    *(_short(work, size) for work in _SHORT_WORK for size in (SMALL, HD)),
    Row(
        "uniform-2min",
        "16 uniform to 224, 720p, 2 min",
        ReadAlsoSnapped(_video(HD, 120), _uniform(16, 120 * RATE), RESIZED),
        tuple(PEERS),
    ),
]
_AUDIO = [
    Row(
        kind,
        f"1 s from 20 minutes into {kind.upper()}",
        ReadAudio(partial(footage.sound, f".{kind}")),
        (EXACT,),
    )
    for kind in ("flac", "wav", "mp3")
]
_DRAFT = Row(
    "draft",
    "16 at stride 4 to 224, 720p, draft=True",
    ReadDraft(_video(HD), _STRIDE_4, RESIZED),
    tuple(PEERS),
)
_MANY_FILES = Row(
    "open-100",
    "1 at random from 100 open 30-minute files, GOP 2, 256x256",
    PickFromOpenFiles(_video(_ROBOT, 1800, "h264_gop2_lean"), 1800 * RATE, files=100),
    (OURS_ON_ONE_FILE,),
)

GROUPS = [
    Group("everyday", "Everyday work", _EVERYDAY),
    Group("short", "Short files, 8 at stride 2", _SHORT_FILES),
    Group("h264", "H.264 in MP4", _H264, shows_decoders_share=True),
    Group("hevc", "HEVC", _sampling("hevc"), shows_decoders_share=True),
    Group("vp9-av1", "VP9 and AV1", _sampling("vp9", "av1"), shows_decoders_share=True),
    Group("audio", "Audio", _AUDIO),
    Group("draft", "Inexact pixels", [_DRAFT]),
    Group("open-100", "Many open files, against one", [_MANY_FILES], is_charted=False),
]
