"""H.264 with a pyramid of B-frames, whose sequence header has no `bitstream_restriction` to say so."""

from pathlib import Path

import av

MATROSKA = Path(__file__).with_name("h264_no_reorder_depth.mkv")


def without_reorder_depth(folder, suffix):
    if suffix == MATROSKA.suffix:
        return MATROSKA
    path = folder / MATROSKA.with_suffix(suffix).name
    with av.open(MATROSKA) as source, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        times = sorted(packet.pts for packet in packets)
        for packet, time in zip(packets, times, strict=True):
            packet.stream, packet.dts = stream, time - (times[2] - times[0]) - 1  # Matroska stores no dts.
            copy.mux(packet)
    return path
