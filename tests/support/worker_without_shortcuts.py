"""A worker that reads no container's tables, and decodes every first picture and every open start."""

from isolated_decode_worker.decode import stream
from isolated_decode_worker.index import build, deduce
from isolated_decode_worker.server import main  # noqa: F401

build._read_tables = stream.first_frame_tags = lambda *arguments: None
deduce._hide_lost_leading_frames = lambda *arguments: not deduce._may_lead(*arguments)
