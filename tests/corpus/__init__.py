"""Small, awkward videos whose frames show their numbers. `make_corpus.py` and `make_more.py` build them."""

import json
from pathlib import Path

FILES = Path(__file__).parent / "files"
MORE = Path(__file__).parent / "more"
ODD = Path(__file__).parent / "odd"  # Valid, but edited or encoded so as to look damaged.
EXPECTED = json.loads((FILES / "expected.json").read_text())
VALID = [name for name, truth in EXPECTED.items() if truth["status"] == "ok"]
DAMAGED = [name for name, truth in EXPECTED.items() if truth["status"] == "damaged"]

# 100 frames of 192x128 at 25 fps: H.264 with B-frames, and a keyframe every 24.
PLAIN = FILES / "bt709_limited.mp4"
# Half a megabyte on disk, and 45 GB as RGB. Decoding it takes many seconds.
HUGE = Path(__file__).parent / "flat_4k_60s.mp4"
