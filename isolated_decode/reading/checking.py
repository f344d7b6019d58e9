"""One check of a whole video, and all else that a scan wants to know from the same decode."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from isolated_decode_worker.wire.messages import AudioRead, Watched

from ..common.interruptions import raise_if_interruption
from ..errors import SourceError, VideoError, bare, naming
from ..frames import View
from ..results import Clip, VideoInfo
from ..scheduling.admission import admitted
from ..scheduling.runtime import Runtime
from ..sources import FIRST_BYTES_TO_PROBE, Download, RangedSource
from ..supervisor import IsCancelled, Ticket
from .clips import check_and_read
from .exchange import Exchange, exchanging
from .request import ReadRequest

Depth = Literal["header", "packets", "decode"]


class Extras(NamedTuple):
    """What to find out besides damage, at depth "decode"."""

    views: tuple[View, ...] = ()
    watch: bool = False
    listen: bool = False
    digest: bool = False


class Findings(NamedTuple):
    info: VideoInfo
    damaged: list[tuple[int, int]]  # Ranges of frames, each [start, stop).
    cause: str | None  # None if nothing is wrong. A cut file may have a cause and no damaged frame.
    decoder: str = "software"
    clips: tuple[Clip | VideoError, ...] = ()  # For each view.
    watched: Watched | None = None
    heard: AudioRead | VideoError | None = None
    sha256: str | None = None


def check(
    runtime: Runtime,
    request: ReadRequest,
    depth: Depth,
    extras: Extras,
    *,
    select: Callable[[ReadRequest, IsCancelled], ReadRequest],
    timeout_for: Callable[[VideoInfo], float] | None,
    is_cancelled: IsCancelled,
    downloading: contextlib.AbstractContextManager[Any],
) -> Findings:
    video, options = request.video, request.options

    @contextlib.contextmanager
    def exchanging_now() -> Iterator[Exchange]:
        with (
            admitted(),
            (ticket := Ticket(is_cancelled)),
            exchanging(runtime, ticket, video, options, FIRST_BYTES_TO_PROBE) as exchange,
        ):
            yield exchange

    if depth == "header":
        with downloading if video.fetches else contextlib.nullcontext(), exchanging_now() as exchange:
            return Findings(exchange.probe(exact=False), [], None)
    if isinstance(video.source, RangedSource):
        check_wanted = functools.partial(runtime.pool_for("cpu").check_wanted, Ticket(is_cancelled))
        with downloading, naming(video.label):
            Download(video.source, runtime.limits.timeout, runtime.max_input, check_wanted).keep_whole()
    if timeout_for:
        with exchanging_now() as exchange:
            header = exchange.probe(exact=False)
        options = dataclasses.replace(options, timeout=timeout_for(header))
    reads: list[ReadRequest | VideoError] = []
    for view in request.views:  # One by one, since a view that this video cannot give spoils nothing else.
        try:
            with admitted():
                reads.append(select(request._replace(views=[view]), is_cancelled))
        except VideoError as error:
            reads.append(_unless_of_the_source(error))
    with exchanging_now() as exchange:
        known = exchange.describe()
        reply, clips = check_and_read(runtime, exchange, reads, depth, watch=extras.watch)
        sha256 = exchange.sha256() if extras.digest else None
    heard: AudioRead | VideoError | None = None
    if extras.listen and known.info.audio:
        try:
            with exchanging_now() as exchange:
                heard = exchange.listen()
        except VideoError as error:
            heard = _unless_of_the_source(error)
    ranges = [(start, stop) for start, stop in np.frombuffer(reply.damaged, np.int64).reshape(-1, 2).tolist()]
    cause = (reply.cause if ranges else None) or known.loss
    is_by_gpu = depth == "decode" and options.device != "cpu" and not reply.fallback_reason
    decoder = "nvdec" if is_by_gpu else "software"
    return Findings(known.info, ranges, cause, decoder, tuple(clips), reply.watched, heard, sha256)


def _unless_of_the_source(error: VideoError) -> VideoError:
    raise_if_interruption(error)
    if isinstance(error, SourceError):
        raise error
    return bare(error)
