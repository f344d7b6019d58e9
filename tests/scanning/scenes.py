"""Videos with known faults, and copies of them. Their pictures have detail at several scales."""

import av
import numpy as np
from PIL import Image, ImageDraw

RATE, SAMPLE_RATE, SIZE = 25, 16_000, (160, 96)


def landscape(seed, size=(480, 192)):
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(256, size=(n, 2 * n, 3), dtype=np.uint8)) for n in (3, 7, 16, 40))
    mixed = np.average([layer.resize(size, Image.BICUBIC) for layer in layers], 0, [4, 3, 2, 1])
    return np.clip(2 * (mixed - 128) + 128, 0, 255)


def pan(seed, count=50, speed=2, gain=1.0):
    picture, (width, height) = (gain * landscape(seed)).astype(np.uint8), SIZE
    return [picture[:height, speed * step : speed * step + width] for step in range(count)]


def still(seed, count=50, gain=1.0):
    return pan(seed, count, 0, gain)


def black(count=50):
    return still(0, count, gain=0)


def visitor(seed, count=50):
    """Something small crosses a scene that is the same for every seed."""
    start, end = np.random.default_rng(seed).integers(0, [SIZE[1] - 16, SIZE[0] - 16], (2, 2))
    pictures = [picture.copy() for picture in still(0, count, gain=0.6)]
    for picture, (top, left) in zip(pictures, np.linspace(start, end, count).astype(int), strict=True):
        picture[top : top + 16, left : left + 16] = 255
    return pictures


def slide(seed, count=50):
    """Lines of text under a heading that is the same for every seed."""
    picture, rng = Image.new("RGB", (2 * SIZE[0], 2 * SIZE[1]), "white"), np.random.default_rng(seed)
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 0, picture.width, 30), "navy")
    for top in range(50, 170, 30):
        pen.text((20, top), "".join(rng.choice(list("etaoinshrdlu   "), 36)), "black", font_size=16)
    return [np.array(picture)] * count


def tone(seconds, level=0.3):
    return (level * np.sin(np.arange(int(seconds * SAMPLE_RATE)) / 5)).astype(np.float32)


def write(path, pictures, sound=None, *, size=SIZE, rate=RATE, codec="libx264", **options):
    """At another `rate`, frames are dropped or repeated, so that the video lasts as long."""
    if codec == "libx264":
        options = {"preset": "veryfast"} | options
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, rate, options, width=size[0], height=size[1], pix_fmt="yuv420p")
        video.thread_count = 1
        audio = None if sound is None else container.add_stream("aac", SAMPLE_RATE, layout="mono")
        for number in range(round(len(pictures) * rate / RATE)):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pictures[number * RATE // rate]))
            container.mux(video.encode(frame.reformat(*size, "yuv420p", interpolation="BICUBIC", threads=1)))
        container.mux(video.encode())
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[None], "flt", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux([*audio.encode(frame), *audio.encode()])
    return path


def break_audio(path):
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux(audio=0) if packet.size]
    with path.open("r+b") as file:
        for position, size in packets[10:14]:
            file.seek(position)
            file.write(b"\x55" * size)
    return path


# Ways to copy a video, by the end of the copy's name.
COPIES = {
    "worse.mp4": {"crf": "32"},
    "half.mp4": {"size": (80, 48)},
    "stretched.mkv": {"size": (128, 96), "crf": "28"},
    "mpeg4.avi": {"codec": "mpeg4", "b": "200000"},
    "vp9.webm": {"codec": "libvpx-vp9", "deadline": "realtime", "cpu-used": "8", "size": (120, 72)},
    "30fps.mp4": {"rate": 30, "size": (144, 88)},
}
