import fcntl
import os
from array import array

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.supervisor.replies import ReplyChecker
from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.arena import ARENA_BYTES, HEADER_BYTES
from isolated_decode_worker.wire.encoding import ProtocolError, encode

from ..corpus import PLAIN
from ..support.faults import report, with_fault
from ..support.slow import one_in

LIES = [
    ("send_rows", {"offset": ARENA_BYTES - 100}),
    ("send_rows", {"offset": -4096}),
    ("send_rows", {"offset": 0}),
    ("send_rows", {"stride": 1 << 40}),
    ("send_rows", {"stride": -576}),
    ("send_rows", {"count": 129}),
    ("send_rows", {"count": 127}),
    ("send_rows", {"count": -1}),
    ("send_rows", {"items": 2}),
    ("send_rows", {"items": 0}),
    ("send_rows", {"items": 1 << 40}),
    ("send_rows", {"first": 1}),
    ("send_rows", {"row_bytes": 3}),
    ("send_rows", {"item": 1}),
    ("send_rows", {"plane": 1}),
    ("send_rows", {"plane": -1}),
    ("send_rows", {"item": -1}),
    ("send_rows", {"item": "0"}),
    ("send_bytes", "c1c1c1"),
    ("send_bytes", "93"),
    ("send_bytes", "ddffffffff"),
    ("send_bytes", "00", 1 << 62),
    ("send_nested_lists",),
    ("answer_another_request",),
    ("send_no_frames",),
    ("send_wrong_kind",),
    ("ask_for_index",),
    ("ask_for_ranges", 0, 1),
    ("blame_the_caller",),
    ("change_reply", "timestamps", "00"),
    ("change_reply", "timestamps", "ff" * 8),
    ("change_reply", "damaged", "00" * 8 + "7f" * 8),
    ("change_reply", "missing", "00" * 8),
    ("describe_falsely", {"width": -192}),
    ("describe_falsely", {"height": 1 << 40}),
    ("describe_falsely", {"num_frames": 1 << 60}),
    ("describe_falsely", {"num_frames": None}),
    ("describe_falsely", {"rotation": 45}),
    ("describe_falsely", {"duration": float("nan")}),
    ("describe_falsely", {"codec": "\x1b[2J"}),
    ("describe_otherwise", "reading", [1]),
    ("describe_otherwise", "reading", [0, 0]),
    ("describe_otherwise", "reading", []),
    ("describe_otherwise", "listed", [0.0] * 100),
    ("describe_otherwise", "seconds", float("nan")),
]


@pytest.mark.parametrize("lies", one_in(4, [LIES[first::4] for first in range(4)]))
def test_no_lie_gets_past_the_parent(faulty, plain_frames, lies):
    client = faulty()
    earlier = client.read(PLAIN, [1, 2])
    for lie in lies:
        with pytest.raises(iso.WorkerCrashedError, match="broke the protocol"):
            client.read(with_fault(*lie), 0)
    assert client.stats().restarts == len(lies)
    assert np.array_equal(earlier.data, plain_frames[1:3])
    assert np.array_equal(client.read(PLAIN, 3).data[0], plain_frames[3])


@pytest.mark.parametrize(
    "times", [None, [], [0.0] * 99, [0.0] * 101, [1.0] + [0.0] * 99, [float("inf")] * 100]
)
def test_the_times_that_come_with_a_description_are_checked(client, times):
    read = messages.FirstRead([], 0, False, False, True, False, None)
    request = messages.Describe(messages.VideoHandle(messages.Window("", 0, 0)), True, False, read)

    def check(times):
        listed = None if times is None else messages.FramesListed(array("d", times).tobytes(), b"")
        reply = messages.Described(client.probe(PLAIN), False, None, listed=listed)
        return ReplyChecker(1, request, messages.Setup(1, None, None, None, False)).check(encode(1, reply))

    assert check(range(100))
    with pytest.raises(ProtocolError):
        check(times)


def test_absurdly_wide_samples_are_a_lie_and_cost_no_memory():
    checker = ReplyChecker(1, messages.ReadAudio(messages.Window("", 0, 0), *[None] * 5), None)
    rows = messages.Rows(0, 0, 0, 1, 12 << 20, HEADER_BYTES, 12 << 20)
    with pytest.raises(ProtocolError, match="too many channels"):
        checker.check(encode(1, messages.Chunk([rows])))


def test_a_frame_comes_whole_as_a_picture_or_as_nv12_and_not_as_both():
    def check(*parts):
        part = messages.Nv12Part(0, 0, 4, 4, "nv12", 4, 4, 2, False)
        output = messages.Output(
            bytes(8), messages.PictureFormat(2, 2, 0, 0, 2, 2, "rgb24", "area", nv12=part)
        )
        request = messages.ReadFrames(
            messages.VideoHandle(messages.Window("", 0, 0)), 1, [output], False, False
        )
        rows = [messages.Rows(plane, 0, 0, count, width, HEADER_BYTES, 8) for plane, count, width in parts]
        return ReplyChecker(1, request, None).check(
            encode(1, messages.FramesRead(bytes(8), b"", None, rows=rows))
        )

    picture, nv12, luma = (0, 2, 6), (1, 6, 4), (1, 4, 4)
    assert check(picture)
    assert check(nv12)
    for lie in [(), (luma,), (picture, nv12), (picture, luma), ((1, 7, 4),), ((1, 6, 6),), ((2, 2, 6),)]:
        with pytest.raises(ProtocolError):
            check(*lie)


@pytest.mark.parametrize("parts", [[(0, 1), (1, 1)], [(0, 2)]], ids=["in turn", "at once"])
def test_a_frame_must_be_whole_before_the_next_begins(parts):
    output = messages.Output(
        array("q", [0, 1]).tobytes(), messages.PictureFormat(2, 2, 0, 0, 2, 2, "gray", None)
    )
    request = messages.ReadFrames(messages.VideoHandle(messages.Window("", 0, 0)), 2, [output], False, False)
    halves = [messages.Rows(0, item, 0, 1, 2, HEADER_BYTES, 2, items) for item, items in parts]
    with pytest.raises(ProtocolError, match=r"in the middle of another|parts of several"):
        ReplyChecker(1, request, None).check(encode(1, messages.Chunk(halves)))


@pytest.mark.parametrize(
    "bounds",
    [[], [60], [70, 60], [60, 60], [-1, 60], [60, 101], [60, 80, 70, 90], [10, 50], range(60, 20_000)],
)
def test_a_call_for_ranges_must_be_for_new_bytes_of_the_source(bounds):
    def check(size, *bounds):
        window = messages.Window("", 0, size, array("q", [0, 50]).tobytes())
        checker = ReplyChecker(1, messages.ListStreams(window), None)
        return checker.check(encode(1, messages.Needs(array("q", bounds).tobytes())))

    assert check(100, 40, 60, 70, 100)
    with pytest.raises(ProtocolError):
        check(100 if len(bounds) < 10 else 1 << 20, *bounds)


def test_the_lying_worker_is_believed_when_its_rows_are_in_order(faulty):
    assert faulty().read(with_fault("send_rows", {}), 0).data.shape == (1, 128, 192, 3)


def test_a_worker_that_hangs_up_and_lives_on_is_killed(faulty):
    with pytest.raises(iso.WorkerCrashedError, match="hung up"):
        faulty().read(with_fault("hang_up"), 0)


def test_a_worker_cannot_change_a_result_already_returned(faulty, plain_frames):
    client = faulty()
    earlier = client.read(PLAIN)
    client.read(with_fault("scribble"), 0)
    assert np.array_equal(earlier.data, plain_frames)


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_worker_cannot_shrink_the_arena_or_its_input(faulty, plain_frames, sandbox):
    client = faulty(sandbox=sandbox)
    assert "allowed" not in report(client, "shrink_arena")
    assert np.array_equal(client.read(PLAIN).data, plain_frames)


def test_the_arena_is_sealed_even_where_python_has_no_memfd(faulty, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.delattr(fcntl, "F_ADD_SEALS", raising=False)
    outcomes = report(faulty(sandbox="off"), "shrink_arena")
    assert "allowed" not in outcomes
    assert outcomes.count("EPERM") == 2  # The arena and the input.
