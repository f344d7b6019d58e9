"""The CUDA stream that uploads and converts frames, so that they do not wait behind the model's kernels."""

import contextlib
from collections.abc import Iterator

import torch

_streams: dict[str, "SideStream"] = {}


def side_stream(device: str) -> "SideStream":
    """There is one for each device. Reads that write to the same batch are thus in order."""
    return _streams.get(device) or _streams.setdefault(device, SideStream(torch.device(device)))


class SideStream:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        # With the stream alone, a new thread would make a context on device 0 when it goes back there.
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            yield

    def pinned(self, shape: tuple[int, ...]) -> torch.Tensor:
        """torch lends such memory again only when the copies out of it are done."""
        with self.current():
            return torch.empty(shape, dtype=torch.uint8, device="cpu", pin_memory=True)

    def wait(self) -> None:
        """The stream's own `synchronize` would spin, and cost a core."""
        with self.current():
            self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()  # type: ignore[no-untyped-call]

    def hand_over(self, results: list[torch.Tensor]) -> None:
        """Wait for the results, and register them with this thread's stream."""
        self.wait()
        for result in results:  # Once freed, its memory must not be ours while the caller's kernels read it.
            result.record_stream(torch.cuda.current_stream(self.device))
