"""A worker that reads no container's tables, and decodes every first picture and every open start."""

from isolated_decode_worker.decode import stream
from isolated_decode_worker.index import deduce
from isolated_decode_worker.server import main  # noqa: F401


def has_no_leading_frames(listing):
    flags, pts = listing.packets.flags, listing.packets.pts
    return not any(pts[n] < pts[0] and not flags[n] & deduce.HIDDEN for n in range(len(flags)))


stream.read_tables = stream.sketch = lambda *arguments: None
deduce._hide_lost_leading_frames = has_no_leading_frames
