"""The `python` examples of each page run in order, in a folder that has the files they name."""

import re
import shutil

import pytest

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..support.processes import ROOT, run_python

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAM = """
    import os, re, sys, traceback
    import torch.utils.data, webdataset  # Imported once, since each page runs in a fork.
    os.chdir(sys.argv[1])
    for page in sys.argv[2:]:
        if os.fork() == 0:
            try:
                names = {"__name__": "__main__"}
                for example in re.findall(r"(?ms)^```python\\n(.*?)^```", open(page).read()):
                    exec(compile(example, page, "exec"), names)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.wait()[1] == 0, page
    print("all ran")
"""


def test_the_examples_run(tmp_path):
    shutil.copy(FILES / "h264_bframes.mp4", tmp_path / "talk.mp4")
    (tmp_path / "videos").mkdir()
    shutil.copy(PLAIN, tmp_path / "videos/a.mp4")
    for name in ("train.csv", "more.csv"):
        (tmp_path / name).write_text("talk.mp4,0\nvideos/a.mp4,1\n")
    assert run_python(PROGRAM, tmp_path, *PAGES).endswith("all ran")


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_architecture_names_modules_that_exist():
    paths = re.findall(r"`((?:\w+/)+\w*)`", prose_of(ROOT / "docs/architecture.md"))
    assert paths
    for path in paths:
        package = "workers/isolated_decode_worker" if path.startswith("W/") else "isolated_decode"
        place = ROOT / package / path.removeprefix("W/")
        assert place.is_dir() or place.with_suffix(".py").exists(), path


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text() + (ROOT / "docs/errors.md").read_text()
    assert [name for name in iso.__all__ if not re.search(rf"\b{name}\b", text)] == []
