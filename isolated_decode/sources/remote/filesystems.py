"""The one layer over fsspec, for reads and for scans: from a URL and the user's settings to a file system."""

import codecs
import functools
import os
import re
import sys
import urllib.parse
from collections.abc import Mapping
from typing import Any

from ...errors import SetupError, SourceError
from ...extras import import_extra, importing
from ..secrets import is_masked, masked_url

StorageOptions = Mapping[str, Any]

_URL = re.compile(r"([a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_WEB = re.compile(r"(https?://[^/?#]*)([^?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_ILLEGAL = re.compile(r"[^!-~]+|%(?![0-9a-fA-F]{2})")
# These file systems read from another, which is named after "::". To any other, "::" is part of a name.
_WRAPPERS = (
    "zip", "tar", "libarchive", "simplecache", "filecache", "blockcache", "cached", "dir", "reference",
    "dask",
)  # fmt: skip
_SILENT_SECONDS = 60
_CONNECTIONS_PER_SERVER = 128
_loops: set[Any] = set()  # Those of fsspec on which we have made connections.


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def is_web(url: str) -> bool:
    return _WEB.match(url) is not None


def server_of(url: str) -> str:
    """Return the host or the bucket."""
    return re.split("[/?#]", url.rpartition("://")[2] if is_chain(url) else url.partition("://")[2])[0]


def is_chain(url: str) -> bool:
    protocol = url.partition("://")[0]
    return "::" in protocol or (protocol in _WRAPPERS and "::" in url)


def import_for(url: str) -> None:
    protocols = map(_protocol_of, url.split("::") if is_chain(url) else [url])
    fsspec = import_extra("fsspec", "remote", "reading a URL")
    try:
        with importing:
            codecs.lookup("idna")  # Or the first look-up of a host would import it.
            for protocol in filter(fsspec.available_protocols().__contains__, protocols):
                fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        raise _missing_package(url, error) from error


def filesystem_for(url: str, options: StorageOptions) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and its own name for the file. Some connect at once."""
    if is_masked(url):
        raise SourceError(
            "its password or signature was masked when the URL was stored; read the "
            "video by a freshly signed URL, and pass the scan file as scan= to leave out the bad ones"
        )
    fsspec = import_extra("fsspec", "remote", "reading a URL")
    try:
        return _filesystem_for(fsspec, url, options)
    finally:
        if (module := getattr(fsspec, "asyn", None)) and (loop := module.loop[0]):
            _loops.add(loop)


def _disown_loops() -> None:
    """A fork shares the loop's epoll. Closing its copy of a connection there would deafen the parent's."""
    for loop in _loops:
        vars(loop).update(is_running=lambda: False, is_closed=lambda: True)
    if module := sys.modules.get("fsspec.asyn"):
        module.reset_lock()  # fsspec's own hook leaves it held, if a thread was starting the loop.


os.register_at_fork(after_in_child=_disown_loops)


def _filesystem_for(fsspec: Any, url: str, options: StorageOptions) -> tuple[Any, str]:
    # A remembered listing holds sizes, and a file that has grown since would be read cut off.
    settings = {"use_listings_cache": False, **options}
    try:
        if is_chain(url):
            filesystem, path = fsspec.core.url_to_fs(url, **settings)
            return filesystem, path
        kind = fsspec.get_filesystem_class(_protocol_of(url))
    except ImportError as error:
        raise _missing_package(url, error) from error
    settings = fsspec.config.apply_config(kind, _own_settings(kind, settings, fsspec.available_protocols()))
    if hasattr(kind, "_call_s3"):  # With botocore's ten, one slow read would hold up all the others.
        config = settings.get("config_kwargs") or {}
        settings["config_kwargs"] = {"max_pool_connections": _CONNECTIONS_PER_SERVER, **config}
    if is_web(url):
        return kind(**_for_the_web(settings)), _escaped(url)
    return kind(**{**kind._get_kwargs_from_urls(url), **settings}), kind._strip_protocol(url)


def _protocol_of(url: str) -> str:
    return url.partition("://")[0].lower()


def _missing_package(url: str, error: ImportError) -> SetupError:
    return SetupError(f"fsspec needs another package to read {masked_url(url)}: {error}")


def _own_settings(kind: Any, settings: dict[str, Any], protocols: list[str]) -> dict[str, Any]:
    """A dict under a protocol's name is for that protocol alone, as it is in fsspec's chains."""
    own = {
        name: value for name, value in settings.items() if not (name in protocols and isinstance(value, dict))
    }
    for protocol in [kind.protocol] if isinstance(kind.protocol, str) else kind.protocol:
        own |= settings.get(protocol, {})
    return own


def _for_the_web(settings: dict[str, Any]) -> dict[str, Any]:
    import aiohttp

    session = {
        # By default it gives up on any download after five minutes, however well that is going.
        "timeout": aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS),
        "trust_env": True,  # For proxies.
        "requote_redirect_url": False,  # A redirect often leads to a signed URL.
        "request_class": _escaping_request(),
    }
    session |= settings.get("client_kwargs") or {}
    return {"encoded": True, "get_client": _session, **settings, "client_kwargs": session}


async def _session(**settings: Any) -> Any:
    """aiohttp's own limit is on all servers together, so a slow one could take every connection."""
    import aiohttp

    if "connector" not in settings:
        settings["connector"] = aiohttp.TCPConnector(limit=0, limit_per_host=_CONNECTIONS_PER_SERVER)
    return aiohttp.ClientSession(**settings)


@functools.cache  # fsspec keeps a session for each class.
def _escaping_request() -> type:
    """Servers redirect to names with spaces, too."""
    import aiohttp
    import yarl

    class Request(aiohttp.ClientRequest):
        def __init__(self, method: str, url: yarl.URL, **settings: Any) -> None:
            if _ILLEGAL.search(url.raw_path_qs):
                url = yarl.URL(_escaped(str(url)), encoded=True)
            super().__init__(method, url, **settings)

    return Request


def _escaped(url: str) -> str:
    """Escape only what cannot be sent as it is, because a signature may cover the exact bytes."""
    import yarl

    match = _WEB.match(url)
    assert match
    server, path, rest = match.groups()
    if "/./" in path or "/../" in path:
        path = urllib.parse.urljoin("/", path)
    tail = _ILLEGAL.sub(lambda found: urllib.parse.quote(found[0], errors="surrogateescape"), path + rest)
    return str(yarl.URL(server)).rstrip("/") + tail
