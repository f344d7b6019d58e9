"""The one private door into the core, for the tools that are built on it."""

from isolated_decode_worker.wire import memory_file
from isolated_decode_worker.wire.messages import StreamHeader, StreamsListed

from .. import arguments
from ..canvas import Allocate
from ..default_client import default_client
from ..extras import import_extra
from ..frames import Frames
from ..options import OptionKeywords
from ..prefetch import Job
from ..sources import SourceLike
from ..text import printable
from .checks import Depth, Findings, check
from .clients import settings_of, worker_count, worker_report
from .container import Container
from .reads import check_request, check_whole, indices_of, prepare_read, read_ahead, screening

__all__ = [
    "Allocate", "Container", "Depth", "Findings", "Frames", "Job", "OptionKeywords", "SourceLike",
    "StreamHeader", "StreamsListed", "arguments", "check", "check_request", "check_whole", "default_client",
    "import_extra", "indices_of", "memory_file", "prepare_read", "printable", "read_ahead", "screening",
    "settings_of", "worker_count", "worker_report",
]  # fmt: skip
