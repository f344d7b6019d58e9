import zlib

import av


def checksum(frame: av.VideoFrame) -> int:
    """Return a CRC of the picture, leaving out row padding, which is not initialised."""
    value = 0
    layout = frame.format
    for number, plane in enumerate(frame.planes):
        data, stride = memoryview(plane), abs(plane.line_size)
        if layout.has_palette and number:
            value = zlib.crc32(data, value)
            continue
        if layout.is_planar:
            row_bytes = plane.width * sum((c.bits + 7) // 8 for c in layout.components if c.plane == number)
        else:
            row_bytes = plane.width * layout.padded_bits_per_pixel // 8
        if row_bytes >= stride:
            value = zlib.crc32(data, value)
            continue
        for start in range(0, len(data), stride):
            value = zlib.crc32(data[start : start + row_bytes], value)
    return value
