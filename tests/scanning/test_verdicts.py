import itertools
import os
import threading

import pytest

import isolated_decode as iso

from ..corpus import EXPECTED, FILES, HUGE, PLAIN, VALID
from ..support.faults import with_fault
from ..support.long_videos import write_video
from ..support.processes import run_python, wait_for
from .support import SOUND, statuses, write_files


def test_every_file_of_the_corpus_gets_its_status(client):
    found = statuses(iso.scan([FILES / name for name in EXPECTED], client=client))
    assert found == {
        name: truth["status"].replace("unreadable", "invalid") for name, truth in EXPECTED.items()
    }


@pytest.mark.parametrize(("depth", "status_of_damaged"), [("header", "ok"), ("packets", "damaged")])
def test_what_a_shallower_scan_finds(client, depth, status_of_damaged):
    names = {"ok": "ok", "unreadable": "invalid", "damaged": status_of_damaged}
    found = statuses(iso.scan([FILES / name for name in EXPECTED], client=client, depth=depth))
    assert found == {name: names[truth["status"]] for name, truth in EXPECTED.items()}


def test_a_record_says_what_a_read_would_find(client):
    path = FILES / "zeroed_middle.mp4"
    (record,) = iso.scan(path, client=client)
    flagged = client.read(path, on_damage="mask").damaged.nonzero()[0].tolist()
    assert [frame for span in record.damaged for frame in range(*span)] == flagged
    assert (record.source, record.depth, record.info) == (str(path), "decode", client.probe(path))
    assert (record.size, record.mtime_ns) == (path.stat().st_size, path.stat().st_mtime_ns)
    assert (record.error, record.error_type) == ("data is missing or corrupt", "DamagedVideoError")
    assert record.seconds > 0


@pytest.mark.parametrize(
    ("fault", "limits", "status"),
    [
        ("segfault", {}, "crashed"),
        ("hang", {"stall": 0.3}, "timeout"),
        ("allocate_for_ever", {"memory": "256MiB"}, "out_of_memory"),
        ("environment", {}, "unsupported"),
    ],
)
@pytest.mark.one_in(3)
def test_a_workers_end_is_a_status_and_the_scan_goes_on(faulty, tmp_path, fault, limits, status):
    write_files(tmp_path, {"a.mp4": with_fault("describe_by", fault), "b.mp4": SOUND})
    found = statuses(iso.scan(tmp_path, client=faulty(**limits), depth="header"))
    assert found == {"a.mp4": status, "b.mp4": "ok"}


def test_a_crash_counts_only_if_a_fresh_worker_has_it_too(faulty, tmp_path):
    client = faulty(2)
    list(client.map([PLAIN] * 4, 0))
    worn = client.stats().worker_pids
    assert len(worn) == 2
    write_files(tmp_path, {"a.mp4": with_fault("describe_by", "segfault_in_any_of", worn)})
    assert statuses(iso.scan(tmp_path, client=client)) == {"a.mp4": "ok"}
    assert client.stats().crashes == 1


@pytest.mark.slow
def test_the_deadline_grows_with_the_videos_length():
    with iso.Client(1, threads=1, limits=iso.Limits(timeout=0.4)) as client:
        (record,) = iso.scan(HUGE, client=client)
    assert record.status == "timeout"
    assert "within 0.8 s" in record.error  # It lasts a minute.


@pytest.mark.parametrize(("small_bytes", "wasted_tries"), [(1 << 30, 1), (1000, 0)])
@pytest.mark.slow
def test_a_long_video_gets_its_whole_deadline(faulty, tmp_path, monkeypatch, small_bytes, wasted_tries):
    monkeypatch.setattr("isolated_decode.scanning.verdicts._SMALL_FILE_BYTES", small_bytes)
    write_video(path := tmp_path / "a.mp4", 10 * 60 * 25)
    path.write_bytes(with_fault("describe_by", "index_slowly", 0.8, video=path))
    (record,) = iso.scan(path, client=(client := faulty(timeout=0.6)), depth="packets")
    assert (record.status, client.stats().timeouts) == ("ok", wasted_tries)


@pytest.mark.parametrize("depth", ["packets", "decode"])
def test_a_crash_on_a_gpu_is_not_held_against_a_video(client, output, monkeypatch, depth):
    def crash(*arguments, **options):
        raise iso.WorkerCrashedError("the worker was retired after a CUDA error")

    with monkeypatch.context() as patch:
        patch.setattr("isolated_decode.internal.check", crash)
        (record,) = iso.scan(PLAIN, client=client, output=output, device="cuda")
    assert (record.status, record.decoder) == ("crashed", "nvdec")
    assert statuses(iso.scan(PLAIN, client=client, output=output, depth=depth)) == {PLAIN.name: "ok"}


def test_a_short_video_is_opened_once(client):
    before = client.stats().requests
    assert statuses(iso.scan(PLAIN, client=client)) == {PLAIN.name: "ok"}
    assert client.stats().requests == before + 1


def test_a_limit_is_named():
    with iso.Client(1, limits=iso.Limits(max_pixels=1000)) as client:
        (record,) = iso.scan(PLAIN, client=client)
    assert record.status == "limit_exceeded"
    assert "max_pixels" in record.error


def test_a_scan_is_lazy_and_leaves_no_thread_behind(client):
    taken = []
    endless = (taken.append(name) or FILES / name for name in itertools.cycle(VALID))
    records = iso.scan(endless, client=client, depth="header")
    assert not taken
    assert next(records).status == "ok"
    records.close()
    assert len(taken) <= 4
    wait_for(lambda: all(thread.name != "isolated-decode-scan" for thread in threading.enumerate()))


def test_a_fault_of_the_machine_is_raised_and_blames_no_video(monkeypatch, mixed, output):
    monkeypatch.setattr("sys.executable", os.devnull)
    with iso.Client(1) as client, pytest.raises(iso.WorkerStartError):
        list(iso.scan(mixed, client=client, output=output))
    assert iso.load_scan(output) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"depth": "deep"}, "depth must be one of"),
        ({"shard": (2, 2)}, "at most 1"),
        ({"shard": "1/2"}, r"\(index, count\)"),
        ({"retry": ["slow"]}, "retry must be one of"),
        ({"client": 4}, "must be a Client"),
    ],
)
def test_a_bad_argument_is_refused_at_once(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        iso.scan(PLAIN, **options)


def test_a_plain_scan_imports_no_extra():
    program = """
        import sys, isolated_decode as iso
        assert "isolated_decode.scanning" not in sys.modules
        print(next(iso.scan(sys.argv[1])).status)
        print(*{"pyarrow", "jinja2", "ray", "fsspec", "rich", "torch", "av"} & set(sys.modules))
    """
    assert run_python(program, PLAIN) == "ok"
