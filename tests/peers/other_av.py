"""A plug-in for pytest, with which workers import av from the folder that WORKERS_AV names."""

import os

import pytest

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.supervisor import launch

# The tests judge by av 18's FFmpeg. For each other release, the cases in which its FFmpeg does otherwise.
DIFFERENCES = {
    "15": {
        "It rounds the colours of odd-sized and deep video otherwise.": [
            "those_of_a_full_decode[odd_size.webm]",
            "those_of_a_full_decode[hdr_hlg_10bit.mov]",
        ],
        "It treats an uncoded last frame of MPEG-4 otherwise.": [
            "those_of_a_full_decode[xvid_packed.mkv]",
            "counted_by_decoding_it[an uncoded end]",
        ],
        "It refuses a file with an absurd crop.": ["an_absurd_crop_is_ignored"],
        "It keeps the lead-in of AAC in Matroska.": ["wobbling_timestamps*matroska", "small_steps*matroska"],
        "Its view of where the sound ends makes us raise DamagedVideoError.": [
            "joined_follow_each_other[ogg]",
            "a_slice_of_the_whole[vbr mp3]",
        ],
    },
    "19": {
        "It trims the padding at the end of AAC.": ["the_whole_stream_is_what_pyav_decodes"],
        "It can decode an animated WebP.": ["refuses_what_a_read_does[animated.webp]"],
    },
}


def pytest_configure():
    usual = launch._import_root
    launch._import_root = lambda package: os.environ["WORKERS_AV"] if package == "av" else usual(package)


def pytest_collection_modifyitems(items):
    with iso.Client(1) as client:
        release = internal.worker_report(client).av_version.partition(".")[0]
    for reason, cases in DIFFERENCES[release].items():
        for item in items:
            if any(all(part in item.name for part in case.split("*")) for case in cases):
                item.add_marker(pytest.mark.xfail(reason=reason))


def pytest_exception_interact(call, report):
    if stderr := getattr(call.excinfo.value, "stderr", None):
        report.sections.append(("The worker's last words", stderr))
