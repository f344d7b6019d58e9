"""What the checks find in a corpus with known faults, and the user's own measure."""

import hashlib
import threading

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.corpus.scan_file import known_bad

from ..corpus import FILES, PLAIN, VALID
from ..support.faults import counts, with_fault
from ..support.slow import slow
from ..support.videos import numbers
from . import scenes
from .scenes import black, pan, still, tone, write
from .support import MIXED_STATUSES, SOUND, lines_of, name_of, statuses, tar_of, write_files

SOME_FILES = [*sorted(FILES.iterdir())[::5], FILES / "zeroed_middle.mp4"]


def by_name(client, inputs, **options):
    return {name_of(record): record for record in iso.scan(inputs, client=client, **options)}


@pytest.fixture(scope="module")
def found(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    boxed = [np.pad(picture[24:-24], ((24, 24), (0, 0), (0, 0))) for picture in pan(1)]
    videos = {
        "good.mp4": (pan(1), tone(2)),
        "dark.mp4": (pan(1, gain=0.2), tone(2, level=0.01)),
        "visitor.mp4": (scenes.visitor(1), tone(2)),
        "black.mp4": (black(), tone(2)),
        "ends_black.mp4": (pan(1, 30) + black(20), tone(2)),
        "frozen.mp4": (still(1), tone(2)),
        "freezes.mp4": (pan(1, 20) + pan(1, 21)[-1:] * 30, tone(2)),
        "short_frozen.mp4": (still(1, 10), None),
        "boxed.mp4": (boxed, None),
        "cuts.mp4": (pan(1, 15) + pan(2, 20) + pan(3, 15), None),
        "silent.mp4": (pan(1), tone(2, level=0)),
        "pauses.mp4": (pan(1), np.concatenate([tone(0.5), tone(0.5, 0), tone(0.5), tone(0.5, 0)])),
        "ends_early.mp4": (pan(1), tone(0.5)),
    }
    for name, (pictures, sound) in videos.items():
        write(folder / name, pictures, sound)
    for ending, options in scenes.COPIES.items():
        write(folder / f"frozen_{ending}", still(2), g="12", **options)
    scenes.break_audio(write(folder / "broken_audio.mp4", pan(1), tone(2)))
    records = by_name(client, folder, checks="all")
    assert {record.status for record in records.values()} == {"ok"}
    return {name: record.checks for name, record in records.items()}


def column(found, name):
    return {video: checks[name] for video, checks in found.items() if checks[name]}


def test_black_frames(found):
    assert column(found, "black") == {"black.mp4": 1, "ends_black.mp4": 0.4}


def test_frozen_frames(found):
    wholly = [name for name in found if "frozen" in name or name == "black.mp4"]
    expected = dict.fromkeys(wholly, 1) | {"freezes.mp4": 0.6, "ends_black.mp4": 0.4}
    assert column(found, "frozen") == pytest.approx(expected, abs=0.15)


def test_borders_and_cuts(found):
    assert column(found, "borders") == pytest.approx({"boxed.mp4": 0.5, "black.mp4": 1}, abs=0.03)
    assert column(found, "cuts") == {"cuts.mp4": [15, 35], "ends_black.mp4": [30]}


def test_silent_and_broken_audio(found):
    expected = {"silent.mp4": 1, "pauses.mp4": 0.5, "ends_early.mp4": 0.75}
    assert column(found, "silent") == pytest.approx(expected, abs=0.08)
    named = [found[name]["audio_status"] for name in ("good.mp4", "broken_audio.mp4", "cuts.mp4")]
    assert named == ["ok", "damaged", "none"]


@pytest.mark.parametrize("videos", [SOME_FILES, slow(FILES)])
@pytest.mark.slow
def test_checks_change_no_verdict_and_a_measure_gets_what_a_read_would(videos):
    def digest(clip):
        parts = clip.data, clip.indices, clip.timestamps
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    with iso.Client(1, threads=2) as client:
        plain = by_name(client, videos)
        checked = by_name(client, videos, checks="all", measure=digest, frames=[7, 0, 7, -1], size=32)
        for name, record in checked.items():
            assert (record.status, record.damaged) == (plain[name].status, plain[name].damaged), name
            if name in VALID:
                assert record.measured == digest(client.read(record, [7, 0, 7, -1], size=32)), name
                assert record.checks["sha256"] == hashlib.sha256((FILES / name).read_bytes()).hexdigest()
                assert record.checks["black"] == 0, name


def test_a_member_is_hashed_alone(client, tmp_path):
    write_files(tmp_path, {"a.tar": tar_of(("x.txt", b"x"), ("a.mp4", SOUND))})
    (record,) = iso.scan(tmp_path, client=client, checks=["duplicates"])
    assert record.checks["sha256"] == hashlib.sha256(SOUND).hexdigest()


def test_it_is_all_one_decode(faulty):
    client = faulty()
    list(iso.scan(PLAIN, client=client, checks="all", measure=lambda clip: 0, frames=iso.Uniform(8)))
    assert 100 <= counts(client)["packets"] <= 103


def test_a_record_is_reused_only_with_what_is_asked_for_and_keeps_what_it_had(client, mixed, output):
    def requests(**options):
        before = client.stats().requests
        assert statuses(iso.scan(mixed, client=client, output=output, **options)) == MIXED_STATUSES
        return client.stats().requests - before

    def first(clip):
        return numbers(clip.data)

    def other(clip):
        return {"status": "ok", "n": np.float32(2), "nan": float("nan")}

    for options in ({}, {"checks": "audio"}, {"measure": first, "frames": 3}, {"checks": "picture"}):
        assert requests(**options) > 0
        assert requests(**options) == 0
    assert requests(checks="audio,picture", measure=first, frames=3) == 0
    assert [line.get("measured") for line in lines_of(output)] == [[3], [3], None]
    assert requests(measure=other) > 0
    assert iso.load_scan(output)[0].measured == {"status": "ok", "n": 2, "nan": None}
    assert {line["format"] for line in lines_of(output)} == {1}


def test_what_was_measured_cannot_hide_a_bad_video(client, mixed, output):
    list(
        iso.scan(
            mixed, client=client, output=output, measure=lambda _: {"a": 1, "status": "ok", "b": 2}, frames=0
        )
    )
    assert known_bad(output)(mixed / "b.mp4")


@pytest.mark.parametrize("failure", [iso.InvalidVideoError("mine"), ZeroDivisionError()])
def test_an_error_in_measure_is_the_users(client, output, failure):
    def measure(clip):
        assert threading.current_thread() is threading.main_thread()
        raise failure

    with pytest.raises(type(failure)) as caught:
        list(iso.scan(PLAIN, client=client, output=output, measure=measure, frames=0))
    assert caught.value is failure
    assert PLAIN.name in failure.__notes__[0]
    assert iso.load_scan(output) == []


def test_a_video_that_lacks_the_frames_is_ok_and_unmeasured(client, caplog):
    (record,) = iso.scan(PLAIN, client=client, measure=len, frames=500, checks="duplicates")
    assert (record.status, record.measured) == ("ok", None)
    assert record.checks["fingerprint"]
    assert "there is no frame 500" in caplog.text


@pytest.mark.parametrize(
    ("fault", "checks"),
    [
        (["audio_by", "segfault"], {"audio_status": "damaged", "silent": None}),
        (["describe_by", "segfault_when_watching"], None),
        (["describe_by", "lie_about_watching", {"black": 2.0}], None),
        (["describe_by", "send_no_pictures"], None),
    ],
)
@pytest.mark.one_in(4)
def test_a_crash_or_a_lie_in_a_check_leaves_the_status_alone(faulty, tmp_path, fault, checks):
    video = write(tmp_path / "a.mp4", pan(1, 10), tone(0.4))
    video.write_bytes(with_fault(*fault, video=video))
    (record,) = iso.scan(video, client=faulty(), checks="audio" if checks else "all")
    assert (record.status, record.checks) == ("ok", checks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checks": "blck"}, "'picture'"),
        ({"checks": "all", "depth": "header"}, "depth decode"),
        ({"frames": 3}, "measure"),
        ({"output": "s3://bucket/scan.jsonl"}, "cannot be written to s3://"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        iso.scan(PLAIN, **options)
