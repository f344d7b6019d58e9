"""The shots that a scan finds, and the list that `report --shots` makes of them."""

import csv
import json
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.torch import Buckets, ClipDataset

from ..support.faults import with_fault
from .scenes import SIZE, black, pan, still, tone, write
from .support import ERROR_PAGE, lines_of, name_of, tar_of, write_files
from .test_cleaning import report


def mixed(one, other):
    shares = np.linspace(0, 1, len(one) + 2)[1:-1]
    return [(a * (1 - t) + b * t).astype(np.uint8) for a, b, t in zip(one, other, shares, strict=True)]


def white(count):
    return [picture + 255 for picture in black(count)]


def dissolve(frames, speed=1):
    one, other = pan(1, 25 + frames, speed), pan(2, 25 + frames, speed)
    return one[:25] + mixed(one[25:], other[:frames]) + other[frames:]


def fade(blank):
    one, other = pan(1, 37), pan(2, 37)
    return one[:25] + mixed(one[25:], blank(12)) + blank(3) + mixed(blank(12), other[:12]) + other[12:]


def painted(pictures, rows, columns, level):
    pictures = np.array(pictures)
    pictures[:, rows, columns] = level
    return list(pictures)


def flashed(pictures, *strengths):
    for place, strength in enumerate(strengths, 20):
        pictures[place] = (pictures[place] * (1 - strength) + 255 * strength).astype(np.uint8)
    return pictures


def whip(speed, before=()):
    strip = np.hstack([*before, *(still(seed, 1)[0] for seed in range(1, 8))])
    lefts = [0] * 15 + list(range(0, 15 * speed, speed)) + [15 * speed] * 15
    return [strip[:, left : left + SIZE[0]] for left in lefts]


# Each one's pictures, and the frames of its transitions.
EDITS = {
    "cuts": lambda: (pan(1, 15) + pan(2, 4) + pan(3, 15), [(15, 15), (19, 19)]),
    "cut_in_fast_pans": lambda: (pan(1, 20, 12) + pan(2, 20, 12), [(20, 20)]),
    "short_dissolve": lambda: (dissolve(12), [(25, 37)]),
    "long_dissolve": lambda: (dissolve(50, speed=0), [(25, 75)]),
    "dark_dissolve": lambda: ([picture // 5 for picture in dissolve(25)], [(25, 50)]),
    "boxed_dissolve": lambda: (painted(dissolve(25), np.r_[:16, -16:0], slice(None), 0), [(25, 50)]),
    "dissolve_with_logo": lambda: (painted(dissolve(25), slice(70, 82), slice(10, 70), 255), [(25, 50)]),
    "fade_to_black": lambda: (fade(black), [(25, 52)]),
    "fade_to_white": lambda: (fade(white), [(25, 52)]),
    "fades_at_the_ends": lambda: (fade(black)[39:] + fade(black)[:38], [(0, 13), (38, 38), (63, 76)]),
    "flash": lambda: (flashed(pan(1), 1), []),
    "dying_flash": lambda: (flashed(pan(1), 0.9, 0.6, 0.3, 0.1), []),
    "flash_between_scenes": lambda: (flashed(pan(1, 21) + pan(2, 21), 1, 1), [(20, 22)]),
    "fast_pan": lambda: (whip(16), []),
    "faster_pan": lambda: (whip(40), []),
    "pan_from_a_blank_wall": lambda: (whip(10, white(1)), []),
    "repeated_frames": lambda: ([picture for picture in pan(1, 16, 10) for _ in range(3)], []),
    "dimming": lambda: (still(1, 15) + mixed(still(1, 25), still(1, 25, 0.4)) + still(1, 15, 0.4), []),
    "one_frame": lambda: (pan(1, 1), []),
}


@pytest.fixture(scope="module")
def found(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edits")
    for name, make in EDITS.items():
        write(folder / f"{name}.mp4", make()[0])
    return {name_of(record)[:-4]: record for record in iso.scan(folder, client=client, checks="picture")}


def gaps_of(record):
    bounds = [shot[side] for shot in record.checks["shots"] for side in ("start_frame", "end_frame")]
    count = record.info.num_frames
    gaps = zip([0, *bounds[1::2]], [*bounds[::2], count], strict=True)
    return [gap for gap in gaps if gap not in ((0, 0), (count, count))]


@pytest.mark.parametrize("name", EDITS)
def test_transitions_are_found_and_their_frames_are_in_no_shot(found, name):
    gaps, expected = gaps_of(found[name]), EDITS[name]()[1]
    assert len(gaps) == len(expected), gaps
    for (start, stop), (first, after) in zip(gaps, expected, strict=True):
        spare = (after - first) // 3
        assert first - spare <= start <= first, gaps
        assert after <= stop <= after + spare, gaps


def write_at(path, pictures, milliseconds):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=64, height=48)
        stream.codec_context.time_base, stream.thread_count = Fraction(1, 1000), 1
        for picture, time in zip(pictures, milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture[::2, :128:2]))
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.slow
def test_a_long_video_has_no_seams(client, tmp_path):
    """It is searched two minutes at a time."""
    pictures = [picture for seed in range(60) for picture in still(seed, 1) * 20]
    pictures[570:590] = mixed(pictures[570:571] * 20, pictures[590:591] * 20)
    (record,) = iso.scan(
        write_at(tmp_path / "a.mp4", pictures, range(0, 240_000, 200)), client=client, checks="picture"
    )
    gaps = gaps_of(record)
    start, stop = gaps.pop(28)
    assert 565 <= start <= 570 < 590 <= stop <= 595
    assert gaps == [(frame, frame) for frame in range(20, 1200, 20) if frame != 580]


@pytest.mark.parametrize("lie", [{"shots": "0123456789abcdef"}, {"marks": "x"}, {"timestamps": ""}])
@pytest.mark.one_in(2)
def test_a_lie_about_shots_is_not_stored(faulty, tmp_path, lie):
    video = write(tmp_path / "a.mp4", pan(1, 10))
    video.write_bytes(with_fault("describe_by", "lie_about_watching", lie, video=video))
    (record,) = iso.scan(video, client=faulty(), checks="picture")
    assert (record.status, record.checks) == ("ok", None)


@pytest.fixture(scope="module")
def corpus(client, tmp_path_factory):
    """The film's shots are: 2 s with sound, 1 s of black, and 4 s that are silent and freeze halfway."""
    folder = write_files(tmp_path_factory.mktemp("corpus"), {"page.mp4": ERROR_PAGE})
    film = pan(1) + black(25) + pan(2, 50, 4) + pan(2, 51, 4)[-1:] * 50
    write(folder / "film.mp4", film, np.concatenate([tone(3), tone(4, 0)]))
    times = np.cumsum(np.random.default_rng(0).integers(20, 90, 60)).tolist()
    uneven = write_at(tmp_path_factory.mktemp("member") / "a.mkv", pan(3, 30) + pan(4, 30), times)
    write_files(folder, {"shard.tar": tar_of(("uneven.mkv", uneven.read_bytes()))})
    list(iso.scan(folder, client=client, output=folder / "scan.jsonl", checks="all"))
    return folder


@pytest.fixture
def shots(corpus, tmp_path):
    def rows(*options, scan=corpus / "scan.jsonl"):
        report(scan, "--shots", tmp_path / "shots.csv", "--force", *options)
        with (tmp_path / "shots.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    return rows


def numbers(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows])


def test_each_shot_has_its_measures(shots):
    rows = shots()
    assert [Path(row["path"]).name for row in rows] == ["film.mp4"] * 3 + ["shard.tar::uneven.mkv"] * 2
    bounds = numbers(rows[:3], "start", "end", "start_frame", "end_frame", "width", "height")
    assert bounds.tolist() == [[0, 2, 0, 50, *SIZE], [2, 3, 50, 75, *SIZE], [3, 7, 75, 175, *SIZE]]
    shares = numbers(rows[:3], "black", "frozen", "silent")
    assert shares == pytest.approx(np.array([[0, 0, 0], [1, 1, 0], [0, 0.5, 1]]), abs=0.05)
    assert rows[3]["silent"] == ""


def test_a_piece_has_measures_of_its_own(shots):
    pieces = shots("--max-duration", 2, "--where", "path like '%film.mp4'")
    assert numbers(pieces, "start_frame", "shot").tolist() == [[0, 0], [50, 1], [75, 2], [125, 2]]
    (slow, _, fast, stopped), frozen = numbers(pieces, "motion", "frozen").T
    assert fast > 1.5 * slow > 20 * stopped
    assert frozen == pytest.approx([0, 1, 0, 1], abs=0.05)


@pytest.mark.parametrize(
    ("where", "starts"),
    [
        ("duration >= 2", [0, 75]),
        ("black < 0.5 and silent < 0.5", [0]),
        ("(end > 2 and codec = 'h264') and container like '%mp4%'", [50, 75]),
        ("num_frames = (select max(num_frames) from videos)", [75]),
        ("motion > 100", []),
    ],
)
def test_where_judges_shots(shots, where, starts):
    assert [int(row["start_frame"]) for row in shots("--where", where)] == starts


@pytest.mark.parametrize("columns", [{}, {"start_column": "start", "end_column": "end"}])
def test_the_list_reads_back_to_exactly_its_frames(client, shots, tmp_path, columns):
    rows = shots("--max-duration", 0.7)
    assert numbers(rows, "duration").max() <= 0.7
    assert numbers(rows, "duration").min() > 0.3
    assert numbers(rows, "num_frames").sum() == 175 + 60
    dataset = ClipDataset.from_list(tmp_path / "shots.csv", slice(None), client=client, **columns)
    for place, row in enumerate(rows):
        whole = client.read(row["path"], slice(int(row["start_frame"]), int(row["end_frame"])))
        assert whole.timestamps[0] == pytest.approx(float(row["start"]), abs=1e-6)
        assert np.array_equal(dataset[place]["video"], whole.data)


def test_buckets_take_the_list(client, shots, tmp_path):
    shots("--where", "black < 0.5 and width > 100")
    buckets = Buckets([(32, 48)], [9, 17, 33], fps=8, batch_size=1)
    dataset = ClipDataset.from_list(tmp_path / "shots.csv", buckets, client=client)
    assert [len(dataset[place]["video"]) for place in range(2)] == [9, 17]


def test_join_carries_captions_over_as_text(client, corpus, shots, tmp_path):
    captions = ['=1+1, "quoted"\nand more', "'- déjà"]
    with (tmp_path / "own.csv").open("w", newline="") as file:
        rows = [["film.mp4", caption, -7] for caption in captions] + [["unseen.mp4", "x", 1]]
        csv.writer(file).writerows([["video", "caption", "duration"], *rows])
    rows = shots("--join", tmp_path / "own.csv", "--root", corpus, "--where", "duration >= 2")
    assert [(row["caption"][0], row["list_duration"]) for row in rows] == [("'", "-7")] * 4
    dataset = ClipDataset.from_list(tmp_path / "shots.csv", 0, keep=["caption"], client=client)
    assert list(dataset.columns["caption"]) == [captions[0]] * 2 + [captions[1]] * 2


def test_a_caption_of_a_segment_goes_only_to_its_frames(corpus, shots, tmp_path):
    (own := tmp_path / "own.csv").write_text(f"path,start,end,caption\n{corpus}/film.mp4,1,2.4,walks\n")
    refused = report(corpus / "scan.jsonl", "--shots", tmp_path / "x.csv", "--join", own, exit_code=2)
    assert "--segments start,end" in refused.output
    rows = shots("--join", own, "--segments", "start,end")
    assert numbers(rows, "start_frame", "end_frame").tolist() == [[25, 50], [50, 60]]
    assert len(shots("--join", own, "--segments", "none")) == 3


def test_unique_keeps_the_shots_of_one_copy(client, corpus, shots, tmp_path):
    copies = [shutil.copy(corpus / "film.mp4", tmp_path / name) for name in ("a.mp4", "b.mp4")]
    list(iso.scan(copies, client=client, output=(scan := tmp_path / "scan.jsonl"), checks="all"))
    assert len(shots("--unique", scan=scan)) == 3
    for copy in copies:
        assert len(shots("--unique", "--where", f"path = '{copy}'", scan=scan)) == 3


def test_an_older_scan_says_how_to_add_shots(client, corpus, shots, tmp_path):
    lines = lines_of(corpus / "scan.jsonl")
    for line in lines:
        del line["checks"]["shots"], line["checks"]["frame_log"]
    (scan := tmp_path / "old.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert "scan again with --check picture" in report(scan, "--shots", "-", exit_code=2).output
    list(iso.scan(corpus, client=client, output=scan, checks="picture"))
    assert shots(scan=scan) == shots()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-duration", "2"], "goes with --shots"),
        (["--shots", "-", "--max-duration", "0"], "above 0"),
        (["--shots", "a.parquet"], "writes CSV"),
        (["--where", "motion > 1"], "needs --shots"),
    ],
)
def test_bad_options(corpus, options, message):
    assert message in report(corpus / "scan.jsonl", *options, exit_code=2).output


def test_the_page_shows_strips(corpus, tmp_path):
    report(corpus / "scan.jsonl", "--html", page := tmp_path / "page.html")
    section = page.read_text().partition('<section id="shots">')[2].partition("</section>")[0]
    assert section.count("<img") == 5
    assert "3.0 to 7.0 s" in section
