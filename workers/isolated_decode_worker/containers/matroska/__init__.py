"""Matroska and WebM files (RFC 9559)."""

import math
import re

import av

from ...bitstream import Syntax
from ..base import HEADER_ONLY, Container, Listing, whole_duration
from ..header import Header
from . import blocks, header
from .blocks import BLOCK_HEADER_BYTES

# What can follow a Matroska block: another, a field of its group, a cluster or the cues. Or a zeroed block.
_AFTER_BLOCK = re.compile(
    rb"(?s)[\xa0\xa3](?:[\x80-\xff]|[\x40-\x7f].|[\x20-\x3f]..|\x01.{7})[\x81-\x88\xa1]|[\x9b\xfb][\x81-\x84]"
    rb"|\x75\xa1|\x1f\x43\xb6\x75|\x1c\x53\xbb\x6b|.{0,3}\0{8}|.{0,9}\Z"
)
_LAST_POSITION = re.compile(r"at pos\.? (\d+)")
_DURATION_TAG = re.compile(r"(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)")


class Matroska(Container):
    signature = re.compile(rb"\x1a\x45\xdf\xa3")
    quick_options = HEADER_ONLY
    stores_display_order = has_codec_header = skips_damage_quietly = states_duration = size_is_proof = True
    may_start_mid_packet = False
    packet_header_bytes = BLOCK_HEADER_BYTES
    stores_audio_times = audio_begins_cleanly = has_audio_index = seeks_audio_roughly = True
    may_double_codec_delay = True
    opening_reads = "packet"

    def read_header(self, most: int) -> Header:
        self._tracks, self._most = header.read(self.file), most
        return self._tracks.header

    def list_packets(self, syntax: Syntax) -> Listing:
        return blocks.list_packets(self, self._tracks, syntax, self._most)

    def stated_size(self) -> int | None:
        if not (segment := re.search(rb"(?s)\x18\x53\x80\x67([^\0].{7})", self.file.read_at(0, 256))):
            return None
        width = 9 - segment[1][0].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(segment[1][:width]) & unknown
        return None if size == unknown else segment.start(1) + width + size

    def _audio_seconds(self, stream: av.AudioStream) -> float:
        for key in sorted(key for key in stream.metadata if key.upper().partition("-")[0] == "DURATION"):
            if tag := _DURATION_TAG.fullmatch(stream.metadata[key]):
                seconds = int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])
                # A tag with a language, such as DURATION-eng, survives when FFmpeg trims the file.
                if seconds and ("-" not in key or seconds <= whole_duration(stream) + 0.1):
                    return seconds
        return 0

    def stated_audio_end(self, stream: av.AudioStream, first_position: int) -> tuple[float, bool]:
        return self.stated_audio_duration(stream) or whole_duration(stream) or math.inf, False

    def ends_whole(self, last_position: int | None) -> bool:
        return True  # FFmpeg complains of a block that is cut.

    def _break_at_error(self, complaint: str, end: int, stop: int | None) -> bool | None:
        place = _LAST_POSITION.search(complaint) if stop is None else None
        if place and self.file.size - int(place[1]) <= BLOCK_HEADER_BYTES:  # It is about stray bytes.
            return None
        return not _AFTER_BLOCK.match(self.file.read_at(end + BLOCK_HEADER_BYTES, 12))
