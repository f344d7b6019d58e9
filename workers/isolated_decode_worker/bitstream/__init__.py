"""Reads the first few bits of a packet, because a container's keyframe flags cannot be trusted."""

import av

from .av1 import Av1
from .h264 import H264
from .hevc import Hevc
from .jpeg import Jpeg
from .mpeg import Mpeg2, Mpeg4
from .syntax import IntraOnly, Syntax
from .vpx import Vp8, Vp9

__all__ = ["SYNTAXES", "Syntax", "syntax_for"]

SYNTAXES: dict[str, type[Syntax]] = {
    "h264": H264,
    "hevc": Hevc,
    "vp8": Vp8,
    "vp9": Vp9,
    "av1": Av1,
    "mjpeg": Jpeg,
    "mpeg4": Mpeg4,
    "mpeg1video": Mpeg2,
    "mpeg2video": Mpeg2,
}


def syntax_for(context: av.VideoCodecContext) -> Syntax:
    name, fallback = context.codec.canonical_name, IntraOnly if context.codec.intra_only else Syntax
    return SYNTAXES.get(name, fallback)(context.extradata or b"", context.width * context.height)
