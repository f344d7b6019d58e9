"""Programs are written against these names and signatures. Only add to `public_api.txt`."""

import inspect
import pickle
from pathlib import Path

import pytest

import isolated_decode as iso
from isolated_decode.options import OptionKeywords

ERRORS = [getattr(iso, name) for name in iso.__all__ if name.endswith("Error")]


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare))


def describe(module):
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if not inspect.isclass(value):
            yield path + signature(value)
        elif issubclass(value, Exception):
            bases = ", ".join(base.__name__ for base in value.__bases__)
            yield f"{path} < {bases}: {sorted(vars(value('')))}"
        else:
            yield path + (signature(value) if value is not iso.VideoReader else "")
            for attribute, member in vars(value).items():
                if isinstance(member, property) and not attribute.startswith("_"):
                    yield f"{path}.{attribute}"
                elif inspect.isfunction(member) and not attribute.startswith("_"):
                    yield f"{path}.{attribute}{signature(member)}"


def public_api():
    return [*describe(iso), f"options: {', '.join(OptionKeywords.__annotations__)}"]


def test_public_names_and_signatures_are_pinned():
    assert public_api() == Path(__file__).with_name("public_api.txt").read_text().splitlines()


@pytest.mark.parametrize("kind", ERRORS)
def test_an_error_can_be_built_from_a_message_and_pickles(kind):
    error = pickle.loads(pickle.dumps(kind("what happened")))
    assert (type(error), str(error)) == (kind, "what happened")
    assert set(vars(error).values()) <= {None}


def test_an_errors_attributes_survive_pickling(client):
    crash = pickle.loads(pickle.dumps(iso.WorkerCrashedError("m", source="s", stderr="e", signal=11)))
    assert vars(crash) == {"source": "s", "stderr": "e", "signal": 11, "exit_code": None}
    with pytest.raises(FileNotFoundError) as caught:
        client.probe("absent.mp4")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.source, copy.errno) == ("absent.mp4: no such file", "absent.mp4", 2)
