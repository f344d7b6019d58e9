"""What a dataset reads from every video, and how the clips become a sample's tensors."""

import itertools
import re
import sys
import traceback
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode
from torch.utils.data import default_collate

from .. import AtTimes, Client, Clip, RandomClip, Uniform, VideoError, View, internal
from ..common import draws
from ..default_client import default_client
from ..frames import Frames, checked_views
from ..options import OptionKeywords, Options, checked_values
from ..sources import SourceLike
from ._buckets import Buckets

FramesOrViews: TypeAlias = Frames | Sequence[View] | Buckets
Sources: TypeAlias = SourceLike | Mapping[str, SourceLike]
Camera: TypeAlias = str | None  # None for the video of a sample that has only one.
Clips: TypeAlias = dict[Camera, list[Clip]]  # A clip for each view.

_FINE_WITH_CHANNELS_LAST = re.compile(
    r"is_|to_dtype|to_image|to_tensor|convert_|invert|posterize|solarize|gaussian_noise|uniform_temporal"
)
_WRONG_WITH_CHANNELS_FIRST = re.compile(r"normalize|adjust_(?!gamma)|gray|channels|temporal|jpeg")


def cameras_of(source: Sources) -> dict[Camera, SourceLike]:
    """A row of Hugging Face's, with "bytes" and "path", is one video."""
    if not isinstance(source, Mapping) or (source and source.keys() <= {"bytes", "path"}):
        return {None: cast(SourceLike, source)}
    if not source or not all(isinstance(name, str) for name in source):
        raise TypeError("a sample's cameras must be a dict from one or more names to sources")
    return dict(source.items())


class Reads(NamedTuple):
    """The reads that make one sample: one for each camera."""

    sources: dict[Camera, SourceLike]
    views: list[View]
    options: OptionKeywords
    observer: internal.Observer | None = None

    def read(self, client: Client, *, in_one_block: bool = False) -> Clips:
        """With `in_one_block`, a camera's views lie side by side, so that stacking them needs no copy."""
        return self.clips(client, (self._read_one(client, camera, in_one_block) for camera in self.sources))

    def _read_one(self, client: Client, camera: Camera, in_one_block: bool = False) -> list[Clip]:
        if not (in_one_block or self.observer):
            return client.read_views(self.sources[camera], self.views, **self.options)
        request = self.prepared(
            client, camera, internal.Block(len(self.views)).empty if in_one_block else None
        )
        (clips,) = internal.read_in_order(client, iter([request]), ahead=0)
        if isinstance(clips, VideoError):
            raise clips
        return clips

    def prepared(
        self, client: Client, camera: Camera, allocate: internal.Allocate | None
    ) -> internal.Prepared:
        source = self.sources[camera]
        return internal.prepare_read(client, source, self.views, self.options, allocate, self.observer)

    def clips(self, client: Client, results: Iterable[list[Clip] | VideoError]) -> Clips:
        """Take the result of each camera's read. If one has failed, so has the sample."""
        clips: Clips = {}
        for camera, result in zip(self.sources, results, strict=True):
            if isinstance(result, VideoError):
                raise result
            first = next(iter(clips.values()), result)
            clips[camera] = result if result is first else self._in_step(client, camera, result, first)
        return clips

    def _in_step(self, client: Client, camera: Camera, own: list[Clip], first: list[Clip]) -> list[Clip]:
        """One seed gives two videos the same random moments only if their lengths and rates are equal."""
        views = [
            View(AtTimes(wanted.timestamps, nearest=True), **view.options)
            if _is_random(view.frames) and not _show_the_same_moments(clip, wanted)
            else view
            for view, clip, wanted in zip(self.views, own, first, strict=True)
        ]
        return own if views == self.views else self._replace(views=views)._read_one(client, camera)


def _show_the_same_moments(clip: Clip, other: Clip) -> bool:
    return bool(np.allclose(clip.timestamps, other.timestamps, rtol=0, atol=0.5 / (clip.info.fps or 1)))


def _is_random(frames: object) -> bool:
    return isinstance(frames, RandomClip) or (isinstance(frames, Uniform) and frames.jitter)


class Reading:
    """It checks its arguments when it is made, so that a mistake shows there and not in a worker."""

    def __init__(
        self,
        frames: FramesOrViews,
        transform: Callable[[torch.Tensor], Any] | None,
        client: Client | None,
        options: OptionKeywords,
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, not {type(transform).__name__}")
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"client must be a Client, not {type(client).__name__}")
        if options.get("output", "torch") != "torch":
            raise ValueError(f"videos are tensors here, so output cannot be {options['output']!r}")
        # The checked values are kept, because the caller's may be an iterator, or a list that changes.
        self.options = cast(OptionKeywords, checked_values(options, OptionKeywords) | {"output": "torch"})
        Options.checked(self.options)
        self.buckets = frames if isinstance(frames, Buckets) else None
        if isinstance(frames, Buckets):
            if options.get("size") is not None or options.get("crop") is not None:
                raise ValueError(
                    "each bucket has its own shape, so size and crop cannot be passed with Buckets"
                )
            frames = None
        if isinstance(frames, View):
            raise TypeError("frames must be a selection or a list of views, not one View")
        self.has_view_axis = isinstance(frames, list | tuple) and any(isinstance(f, View) for f in frames)
        self.views = checked_views(cast(Any, frames)) if self.has_view_axis else [View(cast(Frames, frames))]
        if any(view.options.get("seed") is not None for view in self.views):
            raise ValueError(
                "a View's seed would give every video the same draws; pass seed= beside the views"
            )
        with_audio = {view.options.get("audio", options.get("audio")) is not None for view in self.views}
        if len(with_audio) > 1:
            raise ValueError("either all views must have audio, or none")
        (self.has_audio,) = with_audio
        self._client = client
        self.transform = transform

    @property
    def client(self) -> Client:
        return self._client or default_client()

    @property
    def gpu(self) -> torch.device | None:
        device = torch.device(self.options.get("device", "cpu"))
        return None if device.type == "cpu" else device

    def reads(self, source: Sources, sample: int, seed: int | None = None) -> Reads:
        """`seed` is a loader's. The dataset's own wins, so all loaders give the same clips."""
        sources = cameras_of(source)
        if (own := self.options.get("seed")) is not None:
            seed = draws.derived(int(own), f"sample {sample}")  # Or every video would get the same draws.
        elif seed is None and len(sources) > 1:
            seed = draws.new_seed()  # The cameras share their draws.
        return Reads(sources, self.views, self.options if seed is None else {**self.options, "seed": seed})

    def read(self, reads: Reads) -> Clips:
        return reads.read(self.client, in_one_block=len(self.views) > 1 and not self.gpu)

    def video(self, clips: list[Clip]) -> Any:
        videos = [clip.data for clip in clips]
        if self.transform is not None:
            layouts = (view.options.get("layout", self.options.get("layout", "THWC")) for view in self.views)
            videos = list(map(_transformed, itertools.repeat(self.transform), videos, layouts))
        return self.joined("video", videos)

    def joined(self, key: str, views: list[Any]) -> Any:
        return _stacked(key, views) if self.has_view_axis else views[0]

    def video_of(self, data: bytes) -> Any:
        """For a stream of videos, which have no index. Their content takes its place."""
        reads = self.reads(data, 0 if self.options.get("seed") is None else zlib.crc32(data))
        return self.video(self.read(reads)[None])


def _stacked(key: str, views: list[Any]) -> Any:
    """Return what each view has under `key`, along a new first axis."""
    first = views[0]
    if not isinstance(first, torch.Tensor):  # A transform made something else.
        return default_collate(views)
    for number, view in enumerate(views):
        if (view.shape, view.dtype) != (first.shape, first.dtype):
            remedy = "pass WithAudio(length=...)" if key == "audio" else "give them one size and frame count"
            raise ValueError(
                f"views 0 and {number} cannot be stacked: their {key} is {tuple(first.shape)} {first.dtype} "
                f"and {tuple(view.shape)} {view.dtype}; {remedy}"
            )
    if len(views) == 1:
        return first.unsqueeze(0)
    if first.dtype not in (torch.uint8, torch.uint16) or not first.is_cpu:
        return torch.stack(views)
    arrays = [view.numpy() for view in views]
    # Unlike torch, numpy asks for huge pages, which are much faster to fill for the first time.
    return torch.from_numpy(np.asarray(_Run(arrays)) if _lie_in_a_run(arrays) else np.stack(arrays))


def _lie_in_a_run(arrays: list[NDArray[Any]]) -> bool:
    return all(array.flags.c_contiguous for array in arrays) and all(
        one.ctypes.data + one.nbytes == following.ctypes.data for one, following in itertools.pairwise(arrays)
    )


class _Run:
    """Arrays that lie one after another, as one array. It keeps all alive, since each may own its part."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._arrays = arrays
        self.__array_interface__ = {**arrays[0].__array_interface__, "shape": (len(arrays), *arrays[0].shape)}


def _transformed(transform: Callable[[torch.Tensor], Any], video: torch.Tensor, layout: str) -> Any:
    if layout == "TCHW" or "torchvision.transforms" not in sys.modules:
        return transform(video)
    with _AxisCheck(layout, video.shape[layout.index("C")]):
        return transform(video)


class _AxisCheck(TorchFunctionMode):
    """Refuses a transform that lets torchvision work on the wrong axes.

    torchvision takes the last three axes for channels, height and width, and the one before them for time.
    Given other axes it seldom raises: a flip swaps red and blue, and a resize makes 64 channels. A
    transform's class does not show whether that will happen. It may call torchvision from a function of the
    user's, or move the axes first. So each of torchvision's functions is judged by the tensor that it really
    gets, at the first operation that it asks of torch.
    """

    def __init__(self, layout: str, channels: int) -> None:
        self._layout, self._channels = layout, channels
        self._judged: list[FrameType] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.compiler.is_compiling():
            self._judge_callers()
        return func(*args, **kwargs or {})

    def _judge_callers(self) -> None:
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))
        callers = list(itertools.takewhile(lambda frame: frame.f_code is not _transformed.__code__, stack))
        for frame in reversed(callers):
            if frame not in self._judged and _is_misuse(frame, self._layout, self._channels):
                raise ValueError(
                    f"the transform gives {self._layout} frames to torchvision's {frame.f_code.co_name}(), "
                    'which would work on the wrong axes; pass layout="TCHW"'
                )
        self._judged = callers


def _is_misuse(frame: FrameType, layout: str, channels: int) -> bool:
    module, code = frame.f_globals.get("__name__") or "", frame.f_code
    if not (module.startswith("torchvision.transforms") and "functional" in module and code.co_argcount):
        return False
    name, frames = code.co_name, frame.f_locals.get(code.co_varnames[0])
    if name.startswith("_") or name == "wrapper" or not isinstance(frames, torch.Tensor) or frames.ndim < 3:
        return False
    if frames.shape[-1] == channels != frames.shape[-3]:
        return not _FINE_WITH_CHANNELS_LAST.match(name)
    if layout != "CTHW" or frames.ndim != 4 or module.endswith("_functional_video"):  # That one takes CTHW.
        return False
    # With as many frames as channels, only the order in memory shows whether the axes were moved.
    is_unmoved = frames.shape[1] != channels or frames.stride(0) > frames.stride(1)
    return frames.shape[0] == channels and is_unmoved and bool(_WRONG_WITH_CHANNELS_FIRST.search(name))
