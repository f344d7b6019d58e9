"""A worker that reads no container's tables, and decodes every first picture and every open start."""

from isolated_decode_worker.decode import stream
from isolated_decode_worker.index import deduce
from isolated_decode_worker.server import main  # noqa: F401

stream.read_tables = stream.sketch = lambda *arguments: None
deduce._hide_lost_leading_frames = lambda listing, syntax: not deduce._may_lead(listing, syntax)
