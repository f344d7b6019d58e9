"""Write ten seconds of a 720p test pattern as H.264.

Usage: python examples/make_clip.py OUTPUT.mp4
"""

import sys

import av

with (
    av.open("testsrc2=size=1280x720:rate=30:duration=10", format="lavfi") as pattern,
    av.open(sys.argv[1], "w") as output,
):
    stream = output.add_stream("libx264", rate=30, width=1280, height=720, options={"preset": "superfast"})
    for frame in pattern.decode(video=0):
        frame.pict_type = av.video.frame.PictureType.NONE  # Let the encoder choose.
        output.mux(stream.encode(frame))
    output.mux(stream.encode())
