"""The one private door into the core. The tools import only this and the public names.

The modules beside this one do what needs a client's or a reader's insides. The rest is passed through.
"""

from isolated_decode_worker.wire import memory_file
from isolated_decode_worker.wire.messages import StreamHeader, StreamsListed

from ..common import arguments, machine
from ..common.blame import may_be_the_machine
from ..common.devices import checked as checked_device
from ..common.interruptions import raise_if_interruption, suppress
from ..common.text import byte_count, printable
from ..default_client import default_client
from ..errors import naming
from ..extras import import_extra
from ..geometry import Size
from ..options import OnDamage, OptionKeywords
from ..reading.destination import Allocate
from ..reading.frames import Frames
from ..scheduling.prefetch import Job
from ..scheduling.runtime import Settings
from ..scheduling.threads import start_thread
from ..sources import (
    SourceLike,
    as_source_errors,
    filesystem_of,
    is_url,
    is_web,
    local_file,
    without_password,
)
from .checks import Depth, Findings, check
from .clients import check_input, lone_client, settings_of, worker_count, worker_report
from .container import Container
from .reads import check_request, check_whole, indices_of, prepare_read, read_ahead, screening

__all__ = [  # noqa: RUF022  By subject.
    # Arguments and their types
    "Frames", "OnDamage", "OptionKeywords", "Size", "SourceLike", "arguments", "checked_device",
    # Clients
    "Settings", "check_input", "default_client", "lone_client", "settings_of", "worker_count",
    "worker_report",
    # The steps of a read
    "Allocate", "Job", "check_request", "check_whole", "indices_of", "prepare_read", "read_ahead",
    "screening",
    # A check without output, and a source's streams
    "Depth", "Findings", "check", "Container", "StreamHeader", "StreamsListed",
    # Paths and URLs
    "as_source_errors", "filesystem_of", "is_url", "is_web", "local_file", "without_password",
    # Messages
    "byte_count", "naming", "printable",
    # This machine
    "import_extra", "machine", "may_be_the_machine", "memory_file", "start_thread",
    # Exceptions from signal handlers
    "raise_if_interruption", "suppress",
]  # fmt: skip
