"""The seams of the core, and the door that the tools use."""

import ast
import inspect
import pickle
from pathlib import Path

import pytest

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.errors import cause_of

from ..corpus import FILES, PLAIN

TOOLS = ("cli", "compat", "integrations", "corpus", "scanning", "torch")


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
