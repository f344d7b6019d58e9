"""The planner and the reach of damage, on made-up streams whose dependencies are known."""

from array import array
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isolated_decode_worker.decode.damage import Damage
from isolated_decode_worker.decode.plan import plan
from isolated_decode_worker.index import saved
from isolated_decode_worker.index.frame_index import FrameIndex
from isolated_decode_worker.index.timeline import Timestamps, timeline
from isolated_decode_worker.packets import UNKNOWN, Coded, CompactOrder, PacketTable

quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)


@st.composite
def streams(draw):
    """Return an index, and for each frame the packets that it needs. Each anchor is followed by B-frames."""
    packet_of, needs, entries, first_frames = [], [], [0], [0]
    packet, chain = 0, set()
    for is_key, b_frames in [
        (True, 0),
        *draw(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), max_size=12)),
    ]:
        earlier, chain = chain, {packet} if is_key else chain | {packet}
        for b_frame in range(packet + 1, packet + 1 + b_frames):
            packet_of.append(b_frame)
            needs.append(earlier | chain | {b_frame})
        if is_key and packet:
            entries.append(packet)
            first_frames.append(len(packet_of))
        packet_of.append(packet)
        needs.append(chain)
        packet += 1 + b_frames
    packets = PacketTable()
    for _ in packet_of:
        packets.append(None, 1, None, None, 0)
    timestamps = Timestamps(range(len(packet_of)), 1, 25)
    lists = (array("I", each) for each in ([], entries, first_frames))
    return FrameIndex(packets, array("I", packet_of), timestamps, *lists, 0.0, 1.0, False, False), needs


@quick
@given(streams(), st.data())
def test_a_plan_feeds_all_that_the_wanted_frames_need_and_no_more_at_the_end(stream, data):
    index, needs = stream
    wanted = sorted(data.draw(st.sets(st.sampled_from(range(len(index))))))
    barriers = sorted(data.draw(st.sets(st.sampled_from(index.entries))))
    runs = list(plan(index, wanted, barriers))
    assert [frame for run in runs for frame in run.frames] == wanted
    for run in runs:
        needed = set().union(*(needs[frame] for frame in run.frames))
        assert (run.entry, run.last_packet) == (min(needed), max(needed))
        assert not any(run.entry <= barrier < index.entry_for(run.frames[-1]) for barrier in barriers)


@quick
@given(streams(), st.data())
def test_damage_reaches_every_frame_that_depends_on_it_and_no_other_span(stream, data):
    index, needs = stream
    bad = data.draw(st.sampled_from(range(len(index))))
    damage = Damage(index)
    damage.add(bad, "a test", disposable=False)
    for frame, needed in enumerate(needs):
        assert frame in damage or bad not in needed
        assert frame not in damage or min(needed) <= bad <= max(needed)


@quick
@given(streams())
@pytest.mark.slow
def test_an_index_is_the_same_after_being_saved(stream):
    index, _ = stream
    assert saved.load(saved.save(index, b"a file"), b"a file") == index


@quick
@given(streams(), st.data())
def test_a_saved_index_that_is_torn_changed_or_foreign_is_refused(stream, data):
    whole = saved.save(stream[0], b"a file")
    at = data.draw(st.sampled_from(range(len(whole))))
    changed = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for content, identity in [(whole[:at], b"a file"), (changed, b"a file"), (whole, b"another")]:
        with pytest.raises(ValueError, match="saved index"):
            saved.load(content, identity)


def test_missing_and_backward_times_are_mended_and_equal_ones_stay():
    times = [UNKNOWN, 100, 110, 110, UNKNOWN, 130, 0, 10, 40]
    seconds, start, duration = timeline(times, 10, Fraction(1, 10), Fraction(1))
    assert list(seconds) == [0, 1, 2, 2, 3, 4, 5, 6, 9]
    assert (start, duration) == (9, 10)


@quick
@given(st.lists(st.integers(-2, 2), min_size=1, max_size=7), st.integers(-99, 99), st.integers(1, 5))
def test_shifts_are_inverted_just_when_they_put_one_frame_in_each_place(shifts, start, step):
    count, places = len(shifts), [n + shift - shifts[0] for n, shift in enumerate(shifts)]
    delays = Coded.of([shift * step for shift in shifts])
    times = CompactOrder.of(range(start, start + count * step, step), delays)
    assert list(times) == times[:] == [start + (n + shift) * step for n, shift in enumerate(shifts)]
    if sorted(places) != list(range(count)):
        assert times.inverse() is None
        return
    assert list(times.inverse()) == sorted(range(count), key=places.__getitem__)
    for bound in range(1, count):
        assert times.stays_between([bound]) == (max(places[:bound]) < bound)
