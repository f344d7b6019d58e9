"""The seams of the core, and the door that the tools use."""

import ast
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.errors import cause_of
from isolated_decode.options import Options
from isolated_decode.reading.exchange import exchanging
from isolated_decode.supervisor import Ticket
from isolated_decode_worker.wire.messages import Output, PictureFormat

from ..corpus import FILES, PLAIN
from ..support import faults

TOOLS = ("cli", "compat", "list_files", "scanning", "torch")


def test_one_pass_serves_several_outputs(counting_client, plain_frames):
    boxes = [(0, 0, 192, 128), (10, 20, 32, 16)]
    frames = [np.array([3, 4, 9]), np.array([4, 7])]
    outputs = [
        Output(some.tobytes(), PictureFormat(192, 128, *box, "rgb24", None))
        for some, box in zip(frames, boxes, strict=True)
    ]
    got = [{}, {}]

    def sink(rows, data):
        got[rows.plane].update(enumerate(data.copy(), rows.item))

    counting_client.read(PLAIN.read_bytes(), [3, 4, 7, 9])
    faults.counts(counting_client)
    counting_client.read(PLAIN.read_bytes(), [3, 4, 7, 9])
    packets = faults.counts(counting_client)["packets"]
    video = counting_client._video(PLAIN.read_bytes(), Options())
    with (ticket := Ticket()), exchanging(counting_client._runtime(), ticket, video, Options()) as exchange:
        exchange.expect([3, 4, 7, 9], draft=False)
        exchange.describe()
        reply = exchange.read_frames(outputs, sink, salvage=False, more_to_come=False)
    assert faults.counts(counting_client)["packets"] == packets
    assert np.frombuffer(reply.timestamps) * video.info.fps == pytest.approx([3, 4, 9, 4, 7])
    for pictures, some, (left, top, width, height) in zip(got, frames, boxes, strict=True):
        expected = plain_frames[some, top : top + height, left : left + width]
        assert np.array_equal(np.reshape([*pictures.values()], expected.shape), expected)


def test_an_errors_cause_can_be_had_without_its_advice(client):
    path = FILES / "zeroed_middle.mp4"
    with pytest.raises(iso.DamagedVideoError) as caught:
        client.read(path)
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == f'{path}: {cause_of(error)}; pass on_damage="mask" or "nearest" to read on'


def test_tools_touch_nothing_private_of_a_client_or_a_reader(client):
    with client.open(PLAIN) as reader:
        names = {*vars(client), *vars(iso.Client), *vars(reader), *vars(iso.VideoReader)}
    private = {name for name in names if name.startswith("_") and not name.endswith("__")}
    trespasses = [
        f"{path.name}:{node.lineno}"
        for tool in TOOLS
        for path in Path(iso.__file__).with_name(tool).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert trespasses == []


def test_tools_take_from_the_door_only_what_it_offers():
    taken = set()
    for tool in TOOLS:
        for path in Path(iso.__file__).with_name(tool).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.module == "internal":
                    taken |= {alias.name for alias in node.names}
                elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "internal":
                    taken.add(node.attr)
    assert taken == set(internal.__all__)
    assert sum(inspect.isfunction(getattr(internal, name)) for name in taken) <= 10
