import io
import json
import multiprocessing
import os
import signal
from pathlib import Path

import pytest
from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.compat import decord
from isolated_decode.compat.torchcodec.decoders import VideoDecoder
from isolated_decode.corpus.jsonl import JsonLines
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..corpus import FILES, PLAIN
from ..support.faults import with_fault
from ..support.slow import slow

FORMAT_1 = Path(__file__).with_name("format_1.jsonl")  # Never changed: every release has to read it.


class OwnDataset:
    def __init__(self, sources, read):
        self.sources, self.read = sources, read

    def __len__(self):
        return len(self.sources)

    def __getitem__(self, index):
        self.read(self.sources[index])
        return index


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run" / "quarantine.jsonl"


@pytest.fixture
def saved(tmp_path):
    def save(name, content=b"<html>Not found</html>"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def records(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def requests_made(client, sources, file):
    """Return the first sample of a new run, and how many reads reached a worker for it."""
    before = client.stats().requests
    sample = SkipErrors(OwnDataset(sources, client.open), quarantine=file)[0]
    return sample, client.stats().requests - before


def test_the_next_run_leaves_a_file_alone_until_it_changes(client, file, saved):
    bad = saved(os.fsdecode(b"bad \xe9\n.mp4"))
    assert [requests_made(client, [bad, PLAIN], file) for _ in range(2)] == [(1, 2), (1, 1)]
    (record,) = records(file)
    assert "HTML" in record.pop("message")
    identity = {"source": str(bad), "byte_range": None, "size": 22, "mtime_ns": bad.stat().st_mtime_ns}
    identity |= {"ctime_ns": bad.stat().st_ctime_ns, "checksum": record["checksum"]}
    assert record == {"format": 1, **identity, "reason": "invalid", "blame": "file"}
    os.utime(bad, ns=(1, 1))
    assert requests_made(client, [bad, PLAIN], file) == (1, 2)
    bad.write_bytes(PLAIN.read_bytes())
    assert requests_made(client, [bad, PLAIN], file) == (0, 1)


def test_a_file_of_format_1_opens_whole(client, saved, tmp_path, caplog):
    file = saved("quarantine.jsonl", FORMAT_1.read_text().replace('"/data/', f'"{tmp_path}/').encode())
    kinds = ["InvalidVideoError", "UnsupportedVideoError", "WorkerCrashedError", "WorkerTimeoutError"]
    for record, kind in zip(records(file), kinds, strict=True):
        path, span = saved(record["source"], bytes(record["size"])), record["byte_range"]
        os.utime(path, ns=(0, record["mtime_ns"]))
        made = requests_made(client, [iso.ByteRange(path, *span) if span else path, PLAIN], file)
        if record["reason"] == "timeout":  # It does not say whether the machine held the worker up.
            assert made == (1, 2)
            continue
        assert made == (1, 1)
        assert f": {kind}: " in caplog.messages[-1]
        assert record["message"] in caplog.messages[-1]


def test_one_member_of_a_tar_does_not_condemn_the_others(client, file, saved):
    tar = saved("shard.tar", bytes(512) + PLAIN.read_bytes())
    sources = [iso.ByteRange(tar, 0, 512), iso.ByteRange(tar, 512, PLAIN.stat().st_size)]
    assert [requests_made(client, sources, file) for _ in range(2)] == [(1, 2), (1, 1)]


def test_a_download_that_ends_just_after_the_read_is_not_blamed(client, file, saved):
    def read_then_finish(source):
        try:
            client.probe(source)
        except iso.InvalidVideoError:
            source.write_bytes(PLAIN.read_bytes())
            raise

    sources = [saved("part.mp4"), PLAIN]
    assert SkipErrors(OwnDataset(sources, read_then_finish), quarantine=file)[0] == 1
    assert requests_made(client, sources, file) == (0, 1)


@pytest.mark.slow
def test_only_what_is_bad_for_good_is_taken(faulty, file, saved, tmp_path):
    client = faulty(memory="200MiB", max_pixels=100_000)
    client.probe(PLAIN)
    sources = [
        saved("crashes once.mp4", with_fault("segfault_in_worker", client.stats().worker_pids[0])),
        saved("crashed.mp4", with_fault("segfault")),
        saved("unsupported.mp4", with_fault("environment")),
        saved("killed.mp4", with_fault("raise_signal", signal.SIGKILL)),
        saved("memory.mp4", with_fault("allocate_for_ever")),
        FILES.parent / "flat_4k_60s.mp4",
        FILES / "zeroed_middle.mp4",
        tmp_path / "absent.mp4",
        tmp_path,
        b"unnamed",
    ]
    dataset = SkipErrors(
        ClipDataset(sources + [PLAIN] * 200, slice(0, 60, 10), size=8, client=client), quarantine=file
    )
    assert [dataset[index]["index"] == index for index in range(len(sources))] == [True] + [False] * 9
    taken = {record["source"]: record["reason"] for record in records(file)}
    assert taken == {f"{tmp_path}/{reason}.mp4": reason for reason in ("crashed", "unsupported")}
    restarts = client.stats().restarts
    assert (dataset[1]["index"] > 9, client.stats().restarts) == (True, restarts)


def test_a_hang_that_repeats_is_taken(faulty, file, saved):
    client, hanging = faulty(stall=0.3), saved("hangs.mp4", with_fault("hang"))
    dataset = OwnDataset([hanging, None], lambda source: source and client.read(source, 0))
    assert SkipErrors(dataset, quarantine=file)[0] == 1
    assert ([record["reason"] for record in records(file)], client.stats().timeouts) == (["timeout"], 2)


@pytest.mark.parametrize("has_limits", [True, slow(False)], ids=["as written", "as version 0.2 wrote it"])
def test_a_stall_is_tried_again_under_a_higher_limit(faulty, file, saved, has_limits):
    hanging = saved("hangs.mp4", with_fault("hang"))

    def timeouts_under(stall):
        client = faulty(stall=stall)
        dataset = OwnDataset([hanging, None], lambda source: source and client.read(source, 0))
        assert SkipErrors(dataset, quarantine=file)[0] == 1
        return client.stats().timeouts

    assert timeouts_under(0.3) == 2
    (record,) = records(file)
    assert record.pop("limits") == {"stall": 0.3}
    if not has_limits:
        del record["blame"]
        record["limits"] = "a note of the user's own"
        file.write_text(json.dumps(record) + "\n")
    assert [timeouts_under(stall) for stall in (0.3, 0.25, 0.35, 0.35)] == [0, 0, 2, 0]
    assert records(file)[-1]["limits"] == {"stall": 0.35}


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTERM, slow(signal.SIGHUP)])
@pytest.mark.one_in(2)
def test_what_the_machine_does_to_a_worker_is_not_taken(faulty, file, saved, number):
    client, path = faulty(stall=0.3), saved("good.mp4", with_fault("raise_signal", number))
    dataset = OwnDataset([path, None], lambda source: source and client.read(source, 0))
    assert SkipErrors(dataset, quarantine=file)[0] == 1
    assert records(file) == []


@pytest.mark.parametrize(
    "read",
    [
        lambda client, path: client.read_audio(path),
        lambda client, path: client.read(path, 0, stream=5),
        lambda client, path: decord.AudioReader(str(path)),
        lambda client, path: VideoDecoder(path, stream_index=5),
    ],
)
def test_a_video_is_not_taken_for_a_stream_that_it_lacks(client, file, saved, read):
    error_page = saved("page.mp4")
    dataset = OwnDataset([PLAIN, error_page, None], lambda source: source and read(client, source))
    assert [SkipErrors(dataset, quarantine=file)[index] for index in (0, 1)] == [2, 2]
    assert [record["source"] for record in records(file)] == [str(error_page)]


@pytest.mark.parametrize(
    ("reason", "message", "stands"),
    [
        ("invalid", "it has no audio stream", False),
        ("invalid", "it has no video stream number 5 (its video streams: [0])", False),
        ("unsupported", "this build of FFmpeg has no decoder for its audio codec", False),
        ("crashed", "the worker was killed by SIGTERM", False),
        ("unsupported", "FFmpeg cannot resize a box of its gray frames from 9x9 to 8x8", False),
        ("invalid", "it has no video stream: it is audio only", True),
    ],
)
def test_an_entry_that_version_0_1_should_not_have_made_is_ignored(client, saved, reason, message, stands):
    status = PLAIN.stat()
    identity = {
        "source": str(PLAIN),
        "byte_range": None,
        "size": status.st_size,
        "mtime_ns": status.st_mtime_ns,
    }
    line = json.dumps({"format": 1, **identity, "reason": reason, "message": message})
    file = saved("quarantine.jsonl", f"{line}\n".encode())
    assert requests_made(client, [PLAIN, FILES / "vfr.mp4"], file) == (stands, 1)


def skipped_and_taken(make_loader, client, file, sources, frames=0, **options):
    """Return which of the sources were replaced, and the names of the files in the quarantine."""
    clips = ClipDataset(sources, frames, client=client, **options)
    given = [int(batch["index"]) for batch in make_loader(SkipErrors(clips, quarantine=file))]
    names = [Path(record["source"]).name for record in records(file)]
    return [index for index in range(len(sources)) if given[index] != index], names


@pytest.mark.parametrize("make_loader", [DataLoader, ClipLoader])
def test_a_bad_file_is_taken_once_for_all_its_segments(client, file, saved, make_loader):
    page = saved("page.mp4")
    sources = [iso.Segment(page, 0, 1), iso.Segment(iso.Segment(page, 1), 1), iso.Segment(PLAIN, 900), PLAIN]
    assert skipped_and_taken(make_loader, client, file, sources) == ([0, 1, 2], ["page.mp4"])
    before = client.stats().requests
    assert skipped_and_taken(make_loader, client, file, [iso.Segment(page, 7, 8), page, PLAIN])[0] == [0, 1]
    assert client.stats().requests - before == 3


@pytest.mark.slow
def test_a_crash_in_a_segments_frames_does_not_condemn_the_file(faulty, file, saved):
    in_frames, in_opening = (
        saved("a.mp4", with_fault("segfault")),
        saved("b.mp4", with_fault("describe_and_crash")),
    )
    sources = [iso.Segment(in_frames, 1), iso.Segment(in_opening, 1), PLAIN]
    assert skipped_and_taken(DataLoader, faulty(), file, sources) == ([0, 1], ["b.mp4"])


def test_a_video_that_is_too_small_is_skipped_by_name_and_not_taken(client, file, caplog):
    sources = [PLAIN, FILES / "odd_size.webm"]
    heights = [client.probe(source).height for source in sources]
    small = heights.index(min(heights))
    crop = iso.RandomCrop((max(heights), 8))
    assert skipped_and_taken(ClipLoader, client, file, sources, crop=crop) == ([small], [])
    assert f"FrameTooSmallError: {sources[small]}: " in caplog.text


@pytest.mark.slow
def test_a_failure_in_a_clips_audio_is_not_taken(faulty, file, saved):
    with_sound = FILES.parent / "more/click_aac.mp4"
    sources = [saved("a.mp4", with_fault("audio_crash", video=with_sound)), PLAIN, with_sound]
    assert skipped_and_taken(DataLoader, faulty(), file, sources, audio=iso.WithAudio()) == ([0, 1], [])


def test_the_loader_confirms_a_crash_on_a_worker_that_has_read_nothing(faulty, file, saved):
    client = faulty(workers=1)
    sources = [saved("crashed.mp4", with_fault("segfault")), PLAIN, PLAIN, PLAIN]
    for _ in range(2):
        loader = ClipLoader(SkipErrors(ClipDataset(sources, 0, client=client), quarantine=file), 4)
        assert [batch["index"].tolist() for batch in loader] == [[3, 1, 2, 3]]
        assert ([record["reason"] for record in records(file)], client.stats().crashes) == (["crashed"], 1)


def test_processes_that_write_at_once_record_each_file_once(file, saved):
    def refuse(source):
        if source:
            raise iso.InvalidVideoError("x" * 10_000, source=str(source))

    bad = [saved(f"{number}.mp4") for number in range(60)]

    def run():
        list(SkipErrors(OwnDataset(bad + [None] * 600, refuse), max_failure_rate=1, quarantine=file))

    processes = [multiprocessing.get_context("fork").Process(target=run) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    assert sorted(record["source"] for record in records(file)) == sorted(map(str, bad))


def test_a_torn_line_costs_nothing_else(client, file, saved):
    first, second = saved("1.mp4"), saved("2.mp4")
    requests_made(client, [first, PLAIN], file)
    file.write_bytes(file.read_bytes() + file.read_bytes()[:30])
    requests_made(client, [second, PLAIN], file)
    assert [requests_made(client, [bad, PLAIN], file) for bad in (first, second)] == [(1, 1), (1, 1)]


def test_a_quarantine_that_can_no_longer_be_written_is_only_a_warning(client, file, saved, caplog):
    dataset = SkipErrors(OwnDataset([saved("bad.mp4"), PLAIN], client.probe), quarantine=file)
    file.unlink()
    file.parent.rmdir()
    assert (dataset[0], dataset[0], caplog.text.count("could not be quarantined")) == (1, 1, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.mp4 3", "not a quarantine file"),
        (b'{"format": 1, "source": "a.mp4", "status": "ok"}\n', "not a quarantine file"),
        (b'{"format": 2}\n', "needs a newer isolated_decode"),
    ],
)
def test_another_kind_of_file_is_refused_and_left_alone(saved, content, message):
    with pytest.raises(ValueError, match=message):
        SkipErrors([1], quarantine=(other := saved("other", content)))
    assert other.read_bytes() == content


def test_a_line_that_is_finished_while_it_is_read_is_found_next_time(tmp_path):
    path, line = tmp_path / "lines.jsonl", b'{"format":1,"source":"a.mp4"}\n'
    path.write_bytes(line + line[:20])
    lines, rest = JsonLines(str(path)), [line[20:]]

    class Growing(io.BufferedReader):
        def readline(self, limit):
            found = super().readline(limit)
            if not found.endswith(b"\n") and rest:
                with path.open("ab") as writer:
                    writer.write(rest.pop())
            return found

    with Growing(io.FileIO(path)) as file:
        assert [len(lines.read_on(file, "quarantine", lambda fields: None)[1]) for _ in range(3)] == [1, 1, 0]
