"""Whatever a server does, the read ends in time, with the right frames or a SourceError."""

import email.utils
import io
import socket
import tarfile
import threading
import time

import psutil
import pytest

import isolated_decode as iso
from isolated_decode.sources.remote import download
from isolated_decode.torch import ClipDataset, SkipErrors

from ..corpus import PLAIN
from ..support.faults import with_fault
from ..support.processes import wait_for
from ..support.slow import slow
from ..support.videos import numbers

FAR = [9001]


@pytest.mark.parametrize("fault", [429, 500, 503, "hang up", "cut", "cut, with no length"])
@pytest.mark.one_in(3)
def test_a_passing_failure_is_tried_again(client, web, fault):
    web.faults["long.mp4"] = [fault, fault, None] * 4
    assert numbers(client.read(f"{web.url}/long.mp4", FAR).data) == [1]


@pytest.mark.parametrize("fault", ["no ranges", "short ranges"])
def test_a_server_may_send_more_or_less_than_it_is_asked_for(client, web, fault):
    web.faults["long.mp4"] = fault
    assert numbers(client.read(f"{web.url}/long.mp4", FAR).data) == [1]
    assert (len(web.requests) == 1) == (fault == "no ranges")


@pytest.mark.parametrize("after", [slow(0), 2])
@pytest.mark.parametrize("fault", ["silence", "stall", "drip", "cut", "hang up", "wrong range", 403, 503])
@pytest.mark.one_in(2)
def test_a_lasting_failure_ends_in_time_and_costs_no_worker(client, web, fault, after):
    client.probe(f"{web.url}/short.mp4")
    web.faults["long.mp4"] = [None] * after + [fault] * 5000  # Each range is tried five times.
    before, started = client.stats(), time.monotonic()
    with pytest.raises(iso.SourceError, match=r"long\.mp4"):
        client.read(f"{web.url}/long.mp4", FAR, timeout=0.3)
    assert time.monotonic() - started < 5  # Far from the 60 s for which a server may be silent.
    assert (client.stats().restarts, client.stats().timeouts) == (before.restarts, before.timeouts)


def test_probe_and_read_audio_take_a_timeout(client, web):
    web.faults["long.mp4"] = "silence"
    for call in (client.probe, client.read_audio):
        with pytest.raises(iso.SourceError, match=r"within 0\.1 s"):
            call(f"{web.url}/long.mp4", timeout=0.1)


def test_a_refusal_is_final_and_a_closed_port_is_not_a_missing_file(client, web):
    web.faults["long.mp4"] = 403
    with pytest.raises(iso.SourceError, match="403"):
        client.probe(f"{web.url}/long.mp4")
    assert len(web.requests) == 1
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(iso.SourceError) as caught:
            client.probe(f"http://127.0.0.1:{unheard.getsockname()[1]}/a.mp4")
    assert not isinstance(caught.value, FileNotFoundError)


@pytest.mark.parametrize("status", [202, 204, 302, 304])
def test_an_answer_that_is_not_the_file_is_not_the_videos_fault(client, web, status):
    web.faults["short.mp4"] = status
    with pytest.raises(iso.SourceError, match=f"status {status}"):
        client.probe(f"{web.url}/short.mp4")


def test_an_error_that_is_kept_holds_no_copy(client, web):
    web.faults["long.mp4"] = [None, 403]
    error = client.submit(f"{web.url}/long.mp4", FAR).exception()
    assert isinstance(error, iso.SourceError)
    wait_for(lambda: all((kept := held()) is None or kept.label != error.source for held in download._latest))


def test_an_empty_object_is_an_empty_file(client, web):
    web.files["empty.mp4"] = b""
    with pytest.raises(iso.InvalidVideoError, match="empty"):
        client.probe(f"{web.url}/empty.mp4")


def test_retry_after_is_obeyed_unless_it_outlasts_the_timeout(client, web):
    web.faults["short.mp4"] = [(429, {"Retry-After": "1"})]
    assert client.probe(f"{web.url}/short.mp4").num_frames == 100
    assert web.requests[1].time - web.requests[0].time >= 1
    web.faults["short.mp4"] = [(503, {"Retry-After": email.utils.formatdate(time.time() + 3600)})]
    with pytest.raises(iso.SourceError, match="503"):
        client.probe(f"{web.url}/short.mp4")


@pytest.mark.parametrize("told_by", ["etag", "weak etag", "time", "size", "nothing"])
@pytest.mark.one_in(4)
def test_an_object_that_changes_between_ranges_is_never_mixed(client, web, told_by):
    etag = web.etag
    web.etag = {"etag": etag, "weak etag": lambda content: f"W/{etag(content)}"}.get(told_by)
    with client.open(f"{web.url}/long.mp4") as video:
        old = web.files["long.mp4"]
        kept = 0 if told_by == "nothing" else 1 << 20
        web.files["long.mp4"] = old[:kept] + old[kept:][::-1] + b"\0" * (told_by == "size")
        web.modified += told_by == "time"
        with pytest.raises(iso.SourceError, match="has changed"):
            video.read(FAR)
        web.files["long.mp4"] = old[:1000]
        with pytest.raises(iso.SourceError, match="has changed"):
            video.read(FAR)


def test_a_member_of_a_tar_without_an_etag_is_never_mixed(client, web, long_video):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        tar.add(long_video, "a.mp4")
    web.etag, web.files["0.tar"] = None, file.getvalue()
    with client.open(f"{web.url}/0.tar::a.mp4") as video:
        web.files["0.tar"] = file.getvalue()[::-1]
        with pytest.raises(iso.SourceError, match="has changed"):
            video.read(FAR)


def our_threads():
    """The server's threads and asyncio's pool, which resolves names, outlive a read."""
    others = ("process_request_thread", "asyncio_")
    return psutil.Process().num_threads() - sum(
        any(part in thread.name for part in others) for thread in threading.enumerate()
    )


@pytest.mark.parametrize("after", [0, 2])
def test_stalled_urls_hold_up_no_local_read_and_can_be_cancelled(web, after):
    with iso.Client(1) as client:
        client.probe(f"{web.url}/short.mp4")
        threads = our_threads()
        for number in range(3):
            web.files[f"{number}.mp4"], web.faults[f"{number}.mp4"] = (
                web.files["long.mp4"],
                [None] * after + ["stall"],
            )
        stalled = [client.submit(f"{web.url}/{number}.mp4", FAR) for number in range(3)]
        wait_for(lambda: len(web.waiting) == 3)
        assert numbers(client.submit(PLAIN, [4]).result(20).data) == [4]
        assert numbers(client.read(f"{web.url}/short.mp4", [5]).data) == [5]
        assert all(future.cancel() for future in stalled)
        wait_for(lambda: not web.waiting)
        web.is_closing.set()
        wait_for(lambda: our_threads() <= threads)
        assert client.stats().restarts == 0


@pytest.mark.slow
def test_listing_an_archive_ends_with_the_read_that_wanted_it(client, web):
    client.probe(f"{web.url}/short.mp4")
    web.faults["0.tar"] = (503, {"Retry-After": "1"})
    reading = client.submit(f"{web.url}/0.tar::a.mp4", FAR)
    wait_for(lambda: any(request.target == "/0.tar" for request in web.requests))
    assert reading.cancel()
    time.sleep(1.5)
    assert sum(request.target == "/0.tar" for request in web.requests) <= 2  # One try: a HEAD and a GET.


def test_waiting_for_the_network_is_no_stall(web):
    web.faults["long.mp4"] = [None, None, lambda: time.sleep(1.3)]
    with iso.Client(1, limits=iso.Limits(stall=1)) as client:
        assert numbers(client.read(f"{web.url}/long.mp4", FAR).data) == [1]
        assert client.stats().seconds["fetch"] >= 1.3


def test_a_timeout_that_the_network_has_used_up_is_not_the_videos_fault(faulty, web):
    web.files["slow.mp4"], web.latency = with_fault("work_slowly", 0.6), 0.6
    with pytest.raises(iso.SourceError, match="within 1 s"):
        faulty().read(f"{web.url}/slow.mp4", 0, timeout=1)


def test_a_dataset_skips_an_outage_and_does_not_quarantine_it(client, web, tmp_path):
    web.faults["long.mp4"] = 503
    clips = ClipDataset([f"{web.url}/long.mp4", f"{web.url}/short.mp4"], [0], client=client)
    assert SkipErrors(clips, quarantine=tmp_path / "bad.jsonl")[0]["index"] == 1
    web.faults.clear()
    assert SkipErrors(clips, quarantine=tmp_path / "bad.jsonl")[0]["index"] == 0
