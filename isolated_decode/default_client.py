"""`iso.read` and its kin: the methods of a client that is there without being asked for."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, Unpack

from .client import Client
from .frames import Frames, View
from .options import ArrayKind, OptionKeywords
from .reader import VideoReader
from .results import Audio, Clip, VideoInfo
from .scheduling.children import set_default_family
from .sources import SourceLike

_F = TypeVar("_F", bound=Callable[..., Any])

# A client starts nothing until it is used.
_client = Client()
set_default_family(_client._core.name)


def default_client() -> Client:
    return _client


def set_default_client(client: Client) -> None:
    """Make `read` and the other functions here use this client. Open readers keep the one they have."""
    global _client
    if not isinstance(client, Client):
        raise TypeError(f"client must be a Client, not {type(client).__name__}")
    _client = client
    set_default_family(client._core.name)


def _documented(function: _F) -> _F:
    """Make `help` show the whole text of the client's method."""
    function.__doc__ = getattr(Client, function.__name__).__doc__
    return function


@_documented
def read(source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]) -> Clip:
    """Return these frames of a video, or all of them. See `Client.read` for the options and errors."""
    return _client.read(source, frames, **options)


@_documented
def read_views(source: SourceLike, views: Iterable[View], **options: Unpack[OptionKeywords]) -> list[Clip]:
    """Return a clip for each view. What several of them need is decoded only once."""
    return _client.read_views(source, views, **options)


@_documented
def open(source: SourceLike, **options: Unpack[OptionKeywords]) -> VideoReader:
    """Return a reader for many reads of one video. See `Client.open`."""
    return _client.open(source, **options)


@_documented
def probe(
    source: SourceLike, *, stream: int | None = None, exact: bool = True, timeout: float | None = None
) -> VideoInfo:
    """Describe a video. See `Client.probe`."""
    return _client.probe(source, stream=stream, exact=exact, timeout=timeout)


@_documented
def read_audio(
    source: SourceLike,
    *,
    start: float | None = None,
    end: float | None = None,
    sample_rate: int | None = None,
    channels: int | None = None,
    stream: int | None = None,
    output: ArrayKind = "numpy",
    timeout: float | None = None,
) -> Audio:
    """Return a video's sound. See `Client.read_audio`."""
    return _client.read_audio(
        source,
        start=start,
        end=end,
        sample_rate=sample_rate,
        channels=channels,
        stream=stream,
        output=output,
        timeout=timeout,
    )
