"""All that differs between the releases of PyAV, from 15.1, which LeRobot pins, to 19.

The rest of the worker is written for av 18. `even_out` adds what another release lacks to PyAV's own modules
and classes, in this process alone, by calling the FFmpeg that PyAV has loaded. In the old releases, each
object begins with a table of methods and a pointer to its FFmpeg structure. NVDEC cannot be added in this
way, and needs av 18.
"""

import contextlib
import ctypes
import enum
import functools
import gc
import re
import struct
import weakref
from collections.abc import Iterator
from ctypes import POINTER, c_int, c_int64, c_size_t, c_uint, c_void_p
from typing import Any

import av
import av.filter
import av.packet
import av.stream
import av.video.reformatter

from . import swscale

VERSION = tuple(map(int, re.findall(r"\d+", av.__version__)[:3]))

_SIDE_DATA_TYPES = {
    "palette": 0, "new_extradata": 1, "param_change": 2, "skip_samples": 11, "encryption_info": 25,
    "frame_cropping": 36,
}  # fmt: skip
_SIDE_DATA_NAMES = {number: name for name, number in _SIDE_DATA_TYPES.items()}
_DISCARD_NOTHING, _DISCARD_ALL = 0, 48  # AVDiscard
_BT2020, _FULL_RANGE, _BILINEAR = 9, 2, 2
_FRAME_BYTES = 352  # The tags lie within these, in every release of FFmpeg.


def even_out() -> None:
    """Call this before any other module of the worker is imported."""
    opening: Any = av.open
    if VERSION < (16,):
        _add_side_data()
    if VERSION < (17,):
        vars(av.error)["ArgumentError"] = vars(av.error)["ValueError"]
        # Given `options`, it crashes on a file whose streams come after the header, as in FLV and MPEG-PS.
        vars(av)["open"] = lambda *given, options=None, **more: opening(
            *given, container_options=options, **more
        )
        _add_attributes()
        _add(av.video.reformatter.VideoReformatter, reformat=_reformat)
    if VERSION < (18, 1, 1):
        vars(av)["AudioResampler"] = _AudioResampler
    if VERSION >= (19,):  # It no longer decodes tags strictly, and has dropped the argument for that.
        vars(av)["open"] = lambda *given, metadata_errors=None, **more: opening(*given, **more)


def require_nvdec() -> None:
    if VERSION < (18,):
        raise OSError(f"GPU decoding needs av 18 or later, and this is av {av.__version__}")


def stop_threads_before_freeing(owner: object, codec: av.VideoCodecContext) -> None:
    """An older av frees a decoder with the GIL held, which deadlocks if one of its threads wants to log."""
    if VERSION < (18, 1, 1):
        weakref.finalize(owner, codec.flush_buffers)


def set_discarded(stream: av.stream.Stream, is_discarded: bool) -> None:
    """Tell the demuxer whether to pass over a stream's packets."""
    if VERSION < (17,):  # There, a stream hands what is set on it to its codec.
        _set_option("discard", stream, _DISCARD_ALL if is_discarded else _DISCARD_NOTHING)
    else:
        stream.discard = av.stream.Discard.all if is_discarded else av.stream.Discard.default


def address_of(stream: av.stream.Stream) -> int | None:
    """Return where its AVStream lies, which PyAV keeps just before its container. None if it does not."""
    fields = (c_void_p * 3).from_address(id(stream) + object.__basicsize__)
    place = 0 if VERSION >= (19,) else 1
    return fields[place] if fields[place + 1] == id(stream.container) else None


@functools.cache
def _ffmpeg() -> ctypes.CDLL:
    library = ctypes.CDLL(av.packet.__file__)  # Symbols are found through the libraries that it is linked to.
    library.avformat_index_get_entry.restype = library.av_packet_new_side_data.restype = c_void_p
    return library


def _pointer(wrapper: object) -> c_void_p:
    fields_before = 2 if isinstance(wrapper, av.filter.Graph) else 1  # A graph lists its weak references too.
    return c_void_p.from_address(id(wrapper) + object.__basicsize__ + fields_before * ctypes.sizeof(c_void_p))


def _add(kind: type, **attributes: object) -> None:
    """Python refuses to set attributes on a compiled class."""
    gc.get_referents(vars(kind))[0].update(attributes)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _option(name: str, wrapper: object) -> int:
    _ffmpeg().av_opt_get_int(_pointer(wrapper), name.encode(), 0, ctypes.byref(value := c_int64()))
    return value.value


def _set_option(name: str, wrapper: object, value: int) -> None:
    status = _ffmpeg().av_opt_set_int(_pointer(wrapper), name.encode(), c_int64(value), 0)
    assert status == 0, name


# Side data of packets, which came with av 16.


class _Entry(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("type", c_int))


class _Packet(ctypes.Structure):
    _fields_ = (
        ("earlier", c_int64 * 4),
        ("flags", c_int * 3),
        ("entries", POINTER(_Entry)),
        ("count", c_int),
    )


class _PacketSideData:
    def __init__(self, kind: int, size: int) -> None:
        self.kind, self.data_type, self.content = kind, _SIDE_DATA_NAMES.get(kind), bytes(size)

    def update(self, content: bytes) -> None:
        self.content = bytes(content)


def _add_side_data() -> None:
    def entries(packet: object) -> list[_Entry]:
        fields = _Packet.from_address(_pointer(packet).value or 0)
        return list(fields.entries[: fields.count])

    def has_sidedata(packet: object, name: str) -> bool:
        return any(entry.type == _SIDE_DATA_TYPES[name] for entry in entries(packet))

    def iter_sidedata(packet: object) -> Iterator[_PacketSideData]:
        for entry in entries(packet):
            side_data = _PacketSideData(entry.type, 0)
            side_data.update(ctypes.string_at(entry.data, entry.size))
            yield side_data

    def set_sidedata(packet: object, side_data: _PacketSideData) -> None:
        size = len(side_data.content)
        if not (room := _ffmpeg().av_packet_new_side_data(_pointer(packet), side_data.kind, c_size_t(size))):
            raise MemoryError
        ctypes.memmove(room, side_data.content, size)

    _add(av.Packet, has_sidedata=has_sidedata, iter_sidedata=iter_sidedata, set_sidedata=set_sidedata)
    vars(av.packet).update(
        PacketSideData=_PacketSideData, packet_sidedata_type_from_literal=_SIDE_DATA_TYPES.get
    )


# What came with av 17.


class _IndexEntry(ctypes.Structure):
    _fields_ = (
        ("pos", c_int64),
        ("timestamp", c_int64),
        ("is_keyframe", c_uint, 1),
        ("is_discard", c_uint, 1),
        ("size", c_uint, 30),
        ("min_distance", c_int),
    )


def _add_attributes() -> None:
    def option(name: str) -> property:
        return property(functools.partial(_option, name), functools.partial(_set_option, name))

    def tag(name: str) -> property:
        return property(
            lambda frame: getattr(_tags(frame), name), lambda frame, value: setattr(_tags(frame), name, value)
        )

    def index_entries(stream: object) -> Any:
        """Return a copy, since FFmpeg moves its index as that grows."""
        entries = (_IndexEntry * _ffmpeg().avformat_index_get_entries_count(_pointer(stream)))()
        ctypes.memmove(
            entries, _ffmpeg().avformat_index_get_entry(_pointer(stream), 0), ctypes.sizeof(entries)
        )
        return entries

    _ffmpeg()  # The sandbox will forbid loading it.
    _add(av.stream.Stream, index_entries=property(index_entries))
    _add(av.VideoCodecContext, reorder_depth=option("has_b_frames"))
    _add(av.VideoFrame, color_primaries=tag("color_primaries"), color_trc=tag("color_trc"))
    _add(av.filter.Graph, threads=option("threads"))
    matrices = {name: one.value for name, one in av.video.reformatter.Colorspace.__members__.items()}
    vars(av.video.reformatter)["Colorspace"] = enum.IntEnum("Colorspace", matrices | {"BT2020": _BT2020})


class _Tags(ctypes.Structure):
    _fields_ = tuple(
        (name, c_int)
        for name in ("color_range", "color_primaries", "color_trc", "colorspace", "chroma_location")
    )


def _tags(frame: av.VideoFrame) -> _Tags:
    return _Tags.from_address((_pointer(frame).value or 0) + _place_of_tags())


@functools.cache
def _place_of_tags() -> int:
    """It moves between releases of FFmpeg, so it is found from the two tags that PyAV can set."""
    frame, unspecified = av.VideoFrame(), 2
    frame.color_range, frame.colorspace = _FULL_RANGE, _BT2020
    tags = struct.pack("4i", _FULL_RANGE, unspecified, unspecified, _BT2020)
    return ctypes.string_at(_pointer(frame), _FRAME_BYTES).index(tags)


def _reformat(
    _: object,
    frame: av.VideoFrame,
    width: int | None = None,
    height: int | None = None,
    format: str | None = None,
    src_colorspace: int | None = None,
    dst_colorspace: int | None = None,
    interpolation: int | None = None,
    src_color_range: int | None = None,
    dst_color_range: int | None = None,
    threads: int | None = None,
) -> av.VideoFrame:
    """PyAV's own ignores a frame's range, its chroma siting and its fields, and at times its matrix."""
    result = av.VideoFrame(width or frame.width, height or frame.height, format or frame.format.name)
    matrix = frame.colorspace if src_colorspace is None else src_colorspace
    if matrix not in swscale.PLAIN_MATRICES:
        raise av.error.NotImplementedError(38, "Operation not supported")
    is_full = src_color_range == _FULL_RANGE or swscale.is_full_range(frame) or frame.format.is_rgb
    is_result_full = dst_color_range == _FULL_RANGE if dst_color_range else is_full
    fields = 2 if frame.interlaced_frame and min(frame.height, result.height) > 3 else 1
    for field in range(fields):
        (origin, rows), (target, room) = (_field(each, field, fields) for each in (frame, result))
        try:
            sitings = _sitings(frame, field, fields)
            conversion = swscale.resizing(origin, target, interpolation or _BILINEAR, *sitings)
        except swscale.Declined:
            raise av.error.ArgumentError(22, "Invalid argument") from None
        conversion.set_colours(matrix, is_full, is_result_full)
        conversion.run(rows, origin.height, room)
    ctypes.memmove(ctypes.byref(_tags(result)), ctypes.byref(_tags(frame)), ctypes.sizeof(_Tags))
    result.color_range = dst_color_range or frame.color_range
    return result


def _field(frame: av.VideoFrame, field: int, fields: int) -> tuple[swscale.Shape, swscale.Planes]:
    # PyAV's own `buffer_ptr` is not the first row's if a frame is stored bottom-up.
    addresses = struct.unpack("4P", ctypes.string_at(_pointer(frame), struct.calcsize("4P")))
    strides = [plane.line_size for plane in frame.planes]
    starts = [address + field * stride for address, stride in zip(addresses, strides, strict=False)]
    if frame.format.has_palette:
        starts[1] = addresses[1]
    shape = swscale.Shape(frame.width, len(range(field, frame.height, fields)), swscale.format_of(frame))
    return shape, swscale.planes_at(starts, [fields * stride for stride in strides])


def _sitings(frame: av.VideoFrame, field: int, fields: int) -> list[int]:
    """Return where the first chroma sample lies across and down, as libswscale reckons it from version 9."""
    centre, across, down = 2, c_int(), c_int()
    location = _tags(frame).chroma_location or centre
    _ffmpeg().av_chroma_location_enum_to_pos(ctypes.byref(across), ctypes.byref(down), location)
    wide, high = 4 // frame.format.chroma_width(4) - 1, 4 // frame.format.chroma_height(4) - 1
    place = (down.value * high + field * 256 * high) // fields
    return [across.value * wide if wide else swscale.USUAL_SITING, place if high else swscale.USUAL_SITING]


# The resampler's options and threads, which came with av 18.


class _AudioResampler:
    def __init__(
        self, format: str, layout: av.AudioLayout, rate: int, options: dict[str, str], threads: int
    ) -> None:
        self._target, self._options, self._threads = (format, layout.name, rate), options, threads
        self._graph: av.filter.Graph | None = None

    def resample(self, frame: av.AudioFrame | None) -> list[Any]:
        if frame is not None and self._graph is None:
            if (origin := (frame.format.name, frame.layout.name, frame.sample_rate)) == self._target:
                return [frame]
            graph = av.filter.Graph()
            graph.threads = self._threads
            graph.link_nodes(
                graph.add("abuffer", "sample_fmt={}:channel_layout={}:sample_rate={}".format(*origin)),
                graph.add("aresample", None, **self._options),
                graph.add(
                    "aformat", "sample_fmts={}:channel_layouts={}:sample_rates={}".format(*self._target)
                ),
                graph.add("abuffersink"),
            ).configure()
            self._graph = graph
        frames = []
        if self._graph is not None:
            self._graph.push(frame)
            with contextlib.suppress(EOFError, BlockingIOError):
                while True:
                    frames.append(self._graph.pull())
        return frames
