"""A worker that takes the careful way, reads no container's tables, and decodes all that it could deduce."""

from isolated_decode_worker.containers.base import Container
from isolated_decode_worker.containers.mp4 import Mp4
from isolated_decode_worker.index import build, deduce, first_picture
from isolated_decode_worker.server import main  # noqa: F401

build.recognised = lambda head: None
Mp4.list_demuxed = Container.list_demuxed
first_picture.LEAST_BYTES_TO_CUT_SHORT = float("inf")
deduce._hide_lost_leading_frames = lambda *arguments: not deduce._may_lead(*arguments)
