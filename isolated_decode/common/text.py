"""Wording for messages."""

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")


def printable(text: str, *, keep: str = "") -> str:
    """Escape control characters, so that a file's name or a worker's words cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def byte_count(count: float) -> str:
    power = min(max(int(count).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{count / 1024**power:.1f} {_UNITS[power]}" if power else f"{count:.0f} bytes"


def frame_ranges(frames: list[int], at_most: int = 4) -> str:
    """Describe rising frame numbers as "3, 10-14, ..."."""
    runs: list[list[int]] = []
    for frame in frames:
        if runs and frame == runs[-1][1] + 1:
            runs[-1][1] = frame
        else:
            runs.append([frame, frame])
    parts = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:at_most]]
    return ", ".join(parts + ["..."] * (len(runs) > at_most))
