"""A stored measurement is reused for the same function and view, and for no other."""

import functools
import sys
import threading
import types

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.scanning.measures import Measure

from ..corpus import PLAIN
from ..support.processes import run_python

SCRIPT = """
import dataclasses, functools, logging, re
import numpy as np
import helpers

LIMIT, WORDS, WEIGHTS = 10, {"a", "b", "c"}, np.zeros(3)
log, pattern = logging.getLogger("mine"), re.compile("x+")

@dataclasses.dataclass
class Model:
    bias: int
    _SCALE = 2

    @property
    def shift(self):
        return self.bias + 3

    def __call__(self, clip):
        return self.shift * self._SCALE

@functools.cache
def cached():
    return 4

def above(least):
    return lambda clip: [value > least for value in clip]

model, test = Model(5), above(6)

def measure(clip, power=7):
    log.info(pattern)
    return np.mean(clip) ** power, LIMIT, WORDS, WEIGHTS, model(clip), cached(), test(clip), helpers.score()
"""
HELPERS = "def score(): return 8"


def key_of(monkeypatch, script=SCRIPT, helpers=HELPERS):
    for name, code in (("helpers", helpers), ("script", script)):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        exec(code, vars(module))
    return Measure(module.measure, iso.View([0])).keyed().key


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.mean", "np.median"), ("= 10", "= 11"), ('"c"', '"d"'), ("zeros", "ones"), ("x+", "y+"),
        ("= 2", "= 3"), ("+ 3", "- 3"), ("return 4", "return 4.0"), ("Model(5)", "Model(6)"),
        ("above(6)", "above(7)"), ("value >", "value <"), ("=7", "=8"), ("return 8", "return 9"),
    ],
)  # fmt: skip
def test_an_edit_of_anything_that_it_reaches_makes_another_measure(monkeypatch, old, new):
    edited = key_of(monkeypatch, SCRIPT.replace(old, new), HELPERS.replace(old, new))
    assert len({None, key_of(monkeypatch), edited}) == 3


def test_comments_and_other_code_do_not(monkeypatch):
    edited = "# A comment.\nunused = 1\n" + SCRIPT, HELPERS + "\ndef other(): pass"
    assert key_of(monkeypatch, *edited) == key_of(monkeypatch)


def test_another_process_has_the_same_key(monkeypatch):
    program = """
        import sys, types, isolated_decode as iso
        from isolated_decode.scanning.measures import Measure
        for name, code in zip(("helpers", "script"), sys.argv[1:]):
            sys.modules[name] = module = types.ModuleType(name)
            exec(code, vars(module))
        print(Measure(module.measure, iso.View([0])).keyed().key)
    """
    assert run_python(program, HELPERS, SCRIPT) == key_of(monkeypatch)


def shape(clip, axis=slice(None)):
    return np.array(clip.data.shape)[axis]


@pytest.fixture
def measured(client, output):
    return lambda **options: (
        next(iter(list(iso.scan(PLAIN, client=client, output=output, **options)))).measured
    )


def test_another_view_or_function_is_measured_again(measured):
    assert measured(measure=shape, frames=[0], size=(8, 8)) == [1, 8, 8, 3]
    assert measured(measure=shape, frames=[0], size=(16, 8)) == [1, 16, 8, 3]
    assert measured(measure=shape, frames=iso.Uniform(2), size=(16, 8)) == [2, 16, 8, 3]
    assert [measured(measure=functools.partial(shape, axis=axis), frames=[0]) for axis in (0, 3)] == [1, 3]


def test_a_measure_that_changes_its_own_state_is_still_reused(measured):
    calls = []

    def counting(clip):
        calls.append(1)
        return len(calls)

    assert [measured(measure=counting, frames=0) for _ in range(3)] == [1, 1, 1]


def test_a_measure_that_cannot_be_compared_is_never_reused(measured, caplog):
    lock, numbers = threading.Lock(), iter(range(9))

    def locking(clip):
        with lock:
            return next(numbers)

    assert [measured(measure=locking, frames=0) for _ in range(2)] == [0, 1]
    assert "cannot be compared" in caplog.text
