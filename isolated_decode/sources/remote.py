"""The one layer over fsspec, for reads and for scans. Whatever goes wrong on the way is a SourceError."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from ..errors import SetupError, SourceError
from ..extras import import_extra
from .failures import as_source_errors, without_password
from .memory import MemorySource, check_input, read_to_end
from .paths import Opened

_URL = re.compile(r"([a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_SILENT_SECONDS = 60


class UrlSource(MemorySource):
    """Downloaded whole at first use, in this process: workers have no network."""

    def __init__(self, url: str, max_input: float) -> None:
        import_extra("fsspec", "remote", "reading a URL")
        super().__init__(b"", without_password(url))
        self._url = url
        self._max_input = max_input

    def _fetch(self) -> bytes | Opened:
        if not isinstance(self._content, bytes):
            return self._content
        with reaching(self._url) as (filesystem, path):
            size = filesystem.info(path).get("size") or 0
            check_input(size, self._max_input)
            # One plain request: many web servers cannot send ranges.
            streaming = {"block_size": 0, "size": size} if is_web(self._url) else {}
            with filesystem.open(path, "rb", **streaming) as file:
                content = read_to_end(file, self._max_input)
        if len(content) < size:  # An answer that has no length of its own just ends when the connection does.
            raise SourceError(f"the download ended after {len(content)} of {size} bytes")
        return content


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def is_web(url: str) -> bool:
    return url.lower().startswith(("http:", "https:"))


def read_range(url: str, offset: int, size: int) -> bytes:
    with reaching(url) as (filesystem, path):
        content: bytes = filesystem.cat_file(path, start=offset, end=offset + size) if size else b""
    if len(content) != size:
        raise SourceError(f"the server sent {len(content)} bytes for a range of {size}")
    return content


@contextlib.contextmanager
def reaching(url: str) -> Iterator[tuple[Any, str]]:
    """Give fsspec's file system for a URL, and its own name for the file."""
    fsspec = import_extra("fsspec", "remote", "reading a URL")
    # A remembered listing holds sizes, and a file that has grown since would be read cut off.
    options: dict[str, Any] = {"use_listings_cache": False}
    # Some file systems connect at once, or open an archive, and each has errors of its own.
    with as_source_errors(Exception):
        try:
            if is_web(url):
                import aiohttp

                # By default it gives up on any download after five minutes, however well that is going.
                patience = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
                options["client_kwargs"] = {"timeout": patience}
            found = fsspec.core.url_to_fs(url, **options)
        except ImportError as error:
            message = f"fsspec needs another package to read {without_password(url)}: {error}"
            raise SetupError(message) from error
        yield found
