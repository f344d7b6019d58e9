"""A program that works with a drop-in must work with its peer too, so a drop-in adds no names."""

import importlib

import pytest

from ..compat.test_public_names import PUBLIC
from .side_by_side import old_torchvision_io


@pytest.mark.parametrize("name", [suffix[1:] for suffix in PUBLIC if suffix])
def test_the_peer_has_every_public_name(name):
    old_torchvision_io()
    real = importlib.import_module(name.replace("torchvision.io", "old_torchvision.io"))
    assert [one for one in PUBLIC["." + name].split() if not hasattr(real, one)] == []
