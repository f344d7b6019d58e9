"""Makes a whole picture of an interlaced frame's first field, with FFmpeg's `bwdif` filter."""

import av

from ..ffmpeg.filters import Chain, kind_of, refusing

# After a seek, H.264's decoder may take film that is marked for pulldown for interlaced. With
# `deint=interlaced` the filter sees through that, and `setfield` then takes back the claim.
_BWDIF = ["bwdif=mode=send_frame:parity=auto:deint=interlaced", "setfield=prog"]


class Deinterlacer:
    """A result depends on the three frames alone. Frames that follow one another are only quicker."""

    def __init__(self) -> None:
        self._chain: Chain | None = None
        self._last_pushed: tuple[av.VideoFrame, ...] = ()

    def picture(
        self, before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None
    ) -> av.VideoFrame:
        """Where a neighbour is missing or of another kind, the frame is treated as the first or the last."""
        kind = kind_of(frame)
        before = before if before is not None and kind_of(before) == kind else None
        after = after if after is not None and kind_of(after) == kind else frame
        with refusing("deinterlace", frame):
            if self._chain is None or self._last_pushed != (before, frame):
                self._chain = _chain_up_to(before, frame)
            self._chain.push(after)  # The filter is one frame behind.
            self._last_pushed = frame, after
            return self._chain.pull()


def _chain_up_to(before: av.VideoFrame | None, frame: av.VideoFrame) -> Chain:
    """The first frame that the filter works on is made from one field alone, so it must not be ours."""
    lead_in = [] if before is None else [before] if before.interlaced_frame else [frame, frame, before]
    chain = Chain(frame, _BWDIF)
    for each in (*lead_in, frame):
        chain.push(each)
    for _ in lead_in:
        chain.pull()
    return chain
