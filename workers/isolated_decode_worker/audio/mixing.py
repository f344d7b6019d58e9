"""Converts samples to interleaved floats of the rate and the channels that were asked for."""

import contextlib
import functools
from fractions import Fraction

import av
import av.filter

from ..refusal import Refusal

_MOST_GUESSED_CHANNELS = 8  # Up to so many unnamed channels are taken for the usual loudspeakers.
_repackers: "dict[tuple[str, str, int], Mixer]" = {}


def layout_of(first: av.AudioFrame, channels: int | None) -> av.AudioLayout:
    if channels in (None, first.layout.nb_channels):
        return first.layout
    try:
        return av.AudioLayout(f"{channels}c")
    except ValueError:
        raise Refusal("argument", f"there is no standard layout of {channels} channels") from None


class Mixer:
    """Takes frames of one format. With `keep_level`, a mix of channels cannot leave [-1, 1]."""

    def __init__(self, layout: av.AudioLayout, rate: int, *, keep_level: bool, is_kept: bool = False) -> None:
        options = {"rematrix_maxval": "1"} if keep_level else {}
        self._new_resampler = functools.partial(
            av.AudioResampler, "flt", layout, rate, options=options, threads=1
        )
        self._resampler, self._channels = self._new_resampler(), layout.nb_channels
        self._is_kept = is_kept
        self._to_mono: av.filter.Graph | None = None

    def convert(self, frame: av.AudioFrame | None) -> list[av.AudioFrame]:
        """Pass None to get the last samples."""
        try:
            return self._convert(frame)
        except MemoryError:
            raise
        except av.FFmpegError as error:
            raise Refusal("unsupported", f"FFmpeg cannot convert its audio: {error.strerror}") from None

    def _convert(self, frame: av.AudioFrame | None) -> list[av.AudioFrame]:
        if frame is None:
            return [] if self._is_kept else self._resampler.resample(None)
        if self._to_mono is None:
            if frame.layout.nb_channels == self._channels or not _is_array(frame.layout):
                # FFmpeg mixes only channels that it can place on both sides of a listener.
                with contextlib.suppress(av.error.ArgumentError):
                    return self._resampler.resample(frame)
            self._resampler, self._to_mono = self._new_resampler(), _mono_graph(frame)
        self._to_mono.push(frame)
        mono = self._to_mono.pull()
        assert isinstance(mono, av.AudioFrame)
        return self._resampler.resample(mono)


def mixer_for(model: av.AudioFrame, layout: av.AudioLayout, rate: int, *, keep_level: bool) -> Mixer:
    """Making one costs as much as converting seconds. One that only repacks holds no samples, and is kept."""
    if model.sample_rate != rate or model.layout != layout:
        return Mixer(layout, rate, keep_level=keep_level)
    key = model.format.name, layout.name, rate
    if key not in _repackers:
        _repackers.clear()
        _repackers[key] = Mixer(layout, rate, keep_level=False, is_kept=True)
    return _repackers[key]


def _is_array(layout: av.AudioLayout) -> bool:
    """Tell whether FFmpeg would guess places for unnamed channels, and leave some of them out of a mix."""
    count = layout.nb_channels
    return (count == 3 or count > _MOST_GUESSED_CHANNELS) and layout.name == f"{count} channels"


def _mono_graph(model: av.AudioFrame) -> av.filter.Graph:
    """Average the channels. Of an ambisonic field, the first alone is the sound from all directions."""
    names = [channel.name for channel in model.layout.channels]
    heard = [f"c{number}" for number, name in enumerate(names) if not (number and name.startswith("AMBI"))]
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(
            format=model.format,
            layout=model.layout,
            sample_rate=model.sample_rate,
            time_base=Fraction(1, model.sample_rate),
        ),
        graph.add("aformat", sample_fmts="flt"),
        graph.add("pan", "mono|c0<" + "+".join(heard)),
        graph.add("abuffersink"),
    ).configure()
    return graph
