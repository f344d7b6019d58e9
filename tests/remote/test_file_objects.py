"""File objects that are read as needed, and those that the event loop must not wait for."""

import asyncio
import gzip
import io
import os
import pickle
import tempfile
import threading

import fsspec
import pytest

import isolated_decode as iso
from isolated_decode.compat.torchcodec.decoders import VideoDecoder

from ..corpus import PLAIN
from ..support.faults import with_fault
from ..support.videos import numbers


class Counting:
    """It has only what torchcodec asks of a file object."""

    def __init__(self, path):
        self._file, self.count, self.threads = io.BytesIO(path.read_bytes()), 0, set()

    def seek(self, offset, whence):
        return self._file.seek(offset, whence)

    def read(self, count):
        self.count += len(data := self._file.read(count))
        self.threads.add(threading.get_ident())
        return data


def test_on_demand_reads_only_what_is_needed(client, long_video):
    file = Counting(long_video)
    with client.open(iso.OnDemand(file)) as video:
        assert numbers(video[[9001, 20]]) == [1, 20]
        assert file.count < 0.05 * long_video.stat().st_size
        assert numbers(pickle.loads(pickle.dumps(video))[[12_002]]) == [2]


def test_read_and_seek_are_enough_for_every_call(client):
    (file := Counting(PLAIN)).seek(11, os.SEEK_SET)
    for clip in (
        client.read(file, 7),
        client.read(iso.OnDemand(file), 7),
        asyncio.run(client.aread(file, 7)),
    ):
        assert numbers(clip.data) == [7]
    assert file.seek(0, os.SEEK_CUR) == 11


def test_the_torchcodec_drop_in_reads_file_objects_on_demand(long_video):
    file = Counting(long_video)
    assert numbers(VideoDecoder(file, dimension_order="NHWC")[9001:9002]) == [1]
    assert file.count < 0.05 * long_video.stat().st_size


def spooled(path, most):
    file = tempfile.SpooledTemporaryFile(most)  # noqa: SIM115
    file.write(path.read_bytes())
    return file


OF_THIS_MACHINE = {
    "open": lambda path: path.open("rb"),
    "fsspec": lambda path: fsspec.open(str(path)).open(),
    "spooled": lambda path: spooled(path, 10),
}
OTHERS = {
    "in memory": lambda path: spooled(path, 1 << 30),
    "gzip": lambda path: gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(path.read_bytes()))),
}


@pytest.mark.parametrize("kind", OF_THIS_MACHINE)
def test_a_file_of_this_machine_is_read_in_place(kind):
    with iso.Client(1, limits=iso.Limits(max_input=10)) as client, OF_THIS_MACHINE[kind](PLAIN) as file:
        assert numbers(client.read(iso.OnDemand(file), [7]).data) == [7]


@pytest.mark.parametrize("kind", OF_THIS_MACHINE | OTHERS)
def test_a_file_keeps_its_position(client, kind):
    with (OF_THIS_MACHINE | OTHERS)[kind](PLAIN) as file:
        file.seek(11)
        assert numbers(client.read(iso.OnDemand(file), [7]).data) == [7]
        assert numbers(asyncio.run(client.aread(file, [8])).data) == [8]
        assert file.tell() == 11


def test_a_file_that_is_changed_or_closed_is_a_source_error(client, long_video):
    with tempfile.TemporaryFile() as file:
        file.write(PLAIN.read_bytes())
        video = client.open(iso.OnDemand(file))
        file.truncate(100)
        with pytest.raises(iso.SourceError, match="has changed"):
            video.read([0])
    video = client.open(iso.OnDemand(file := Counting(long_video)))
    file._file.close()
    with pytest.raises(iso.SourceError, match="closed"):
        video.read([9001])


def test_what_cannot_be_read_on_demand_is_refused(client):
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb"), pytest.raises(ValueError, match="seek"):
        iso.OnDemand(pipe)
    for wrong in (str(PLAIN), io.StringIO("text")):
        with pytest.raises(TypeError, match="binary"):
            client.read(iso.OnDemand(wrong))


def test_a_worker_gets_no_descriptor_through_which_it_could_change_a_source(faulty, long_video):
    content, client = with_fault("write_to_input", video=long_video), faulty(sandbox="off")
    with tempfile.TemporaryFile() as file:
        file.write(content)
        for source in (file, io.BytesIO(content)):
            with pytest.raises(iso.UnsupportedVideoError) as caught:
                client.read(iso.OnDemand(source), 0)
            assert "allowed" not in str(caught.value)


def test_the_event_loop_reads_no_file(client):
    async def read_all():
        return await asyncio.gather(client.aread(files[0], [3]), client.aprobe(files[1]))

    files = [Counting(PLAIN), Counting(PLAIN)]
    clip, info = asyncio.run(read_all())
    assert (numbers(clip.data), info.num_frames) == ([3], 100)
    assert threading.get_ident() not in files[0].threads | files[1].threads


def test_a_stream_that_breaks_is_not_read_on_from_its_middle(client):
    class Upload:
        parts = iter([b"", PLAIN.read_bytes()[:1000], None, PLAIN.read_bytes()[1000:], b""])

        def read(self, count):
            if (part := next(self.parts)) is None:
                raise ConnectionResetError
            return part

    with pytest.raises(iso.SourceError, match="ConnectionResetError"):
        asyncio.run(client.aprobe(Upload()))


def test_a_file_may_be_closed_before_its_read_is_awaited(client):
    for make in (OF_THIS_MACHINE["open"], OTHERS["in memory"]):
        with make(PLAIN) as file:
            reading = client.aread(file, [3])
        assert numbers(asyncio.run(reading).data) == [3]
