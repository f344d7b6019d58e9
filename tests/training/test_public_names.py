"""Programs are written against these names and signatures. Only add to `public_api.txt`."""

from pathlib import Path

from torch.utils.data import DataLoader

import isolated_decode.torch
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..core.test_public_api import describe, signature
from ..support.processes import run_python


def public_api():
    makers = (ClipDataset.from_folder, ClipDataset.from_list, ClipDataset.from_scan)
    return [*describe(isolated_decode.torch), *(maker.__qualname__ + signature(maker) for maker in makers)]


def test_public_names_and_signatures_are_pinned():
    assert public_api() == Path(__file__).with_name("public_api.txt").read_text().splitlines()


def test_nothing_else_looks_public():
    def visible(thing):
        return [name for name in dir(thing) if not name.startswith("_")]

    clips = ClipDataset([], 0)
    assert visible(isolated_decode.torch) == sorted(isolated_decode.torch.__all__)
    assert visible(clips) == [
        "classes",
        "columns",
        "from_folder",
        "from_list",
        "from_scan",
        "labels",
        "load_state_dict",
        "sources",
        "state_dict",
        "transform",
    ]
    assert visible(SkipErrors(clips)) == ["collate", "dataset", "load_state_dict", "state_dict"]
    own = sorted({*visible(ClipLoader(clips))} - {*visible(DataLoader(clips))})
    assert own == [
        "load_state_dict",
        "prefetch",
        "rank",
        "scan",
        "seed",
        "set_epoch",
        "state_dict",
        "stats",
        "world_size",
    ]
    assert visible(isolated_decode.torch.WebDatasetDecoder(0)) == []


def test_without_torch_lists_are_read_and_the_package_says_what_to_install():
    program = """
        import sys
        sys.modules["torch"] = None
        import isolated_decode.corpus.lists
        try:
            import isolated_decode.torch
        except ImportError as error:
            print(error)
    """
    assert "pip install torch" in run_python(program)
