"""The tests' side of `faulty_worker`."""

import json
import struct

import pytest

import isolated_decode as iso

from ..corpus import PLAIN

MODULE = "tests.support.faulty_worker"


def with_fault(name, *arguments, video=PLAIN):
    """Return a valid MP4 whose last box tells the faulty worker what to do when frames are read from it."""
    order = b"FAULT" + json.dumps([name, *arguments]).encode()
    return video.read_bytes() + struct.pack(">I4s", 8 + len(order), b"free") + order


def report(client, name, *arguments, **options):
    """Run a fault that only looks around, and return what it found."""
    with pytest.raises(iso.UnsupportedVideoError) as caught:
        client.read(with_fault(name, *arguments), 0, **options)
    return json.loads(str(caught.value).partition(": ")[2])


def counts(client):
    """Return the packets that the client's one worker has decoded, and its seeks, since the last call."""
    return report(client, "describe_counts")
