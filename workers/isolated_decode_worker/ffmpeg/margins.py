"""The crop that a container asks for: an MP4's `clap` box, or Matroska's PixelCrop elements.

FFmpeg has read it into the stream's side data, which PyAV does not show. Finding it in the file again would
slow down every open.
"""

import ctypes
import struct
from ctypes import POINTER, c_int, c_size_t, c_void_p

import av
import av.packet

from . import versions

_FRAME_CROPPING = av.packet.packet_sidedata_type_from_literal("frame_cropping")
_MARGINS = struct.Struct("<4I")


# The first fields of FFmpeg's public structures, as they have been since version 7.


class _SideData(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("type", c_int))


class _CodecParameters(ctypes.Structure):
    _fields_ = (
        ("type_id_and_tag", c_int * 3),
        ("extradata", c_void_p),
        ("extradata_size", c_int),
        ("coded_side_data", POINTER(_SideData)),
        ("nb_coded_side_data", c_int),
    )


class _Stream(ctypes.Structure):
    _fields_ = (("av_class", c_void_p), ("index_and_id", c_int * 2), ("codecpar", POINTER(_CodecParameters)))


def margins_of(stream: av.VideoStream, width: int, height: int) -> list[int]:
    """Return the top, bottom, left and right margin of such a frame. The container must be open.

    A crop that leaves no picture is ignored, as FFmpeg's command ignores it. If PyAV lays its streams out
    in another way, return nothing: only a read that wants the margins should fail for that.
    """
    if (address := versions.address_of(stream)) is None:
        return []
    parameters = _Stream.from_address(address).codecpar[0]
    for entry in parameters.coded_side_data[: parameters.nb_coded_side_data]:
        if entry.type == _FRAME_CROPPING and entry.size >= _MARGINS.size:
            top, bottom, left, right = _MARGINS.unpack(ctypes.string_at(entry.data, _MARGINS.size))
            if top + bottom < height and left + right < width:
                return [top, bottom, left, right]
    return [0, 0, 0, 0]
