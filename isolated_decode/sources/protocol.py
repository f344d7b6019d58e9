"""What every kind of source offers."""

import contextlib
from typing import Protocol, TypeAlias

from isolated_decode_worker.wire import messages

Opened: TypeAlias = tuple[int, messages.Source]


class Source(Protocol):
    @property
    def label(self) -> str: ...
    def open(self) -> contextlib.AbstractContextManager[Opened]: ...
    def keep(self) -> None:
        """Prepare for being opened again and again, perhaps much later and on another machine."""
