"""The import hook behind `install`. It runs as an interpreter starts, so it imports next to nothing.

decord is replaced whole. torchvision and torchcodec do much else, so where they are installed they are
loaded and only their decoders are replaced. A library that decodes in other ways too is loaded, and then
handed to its module in `integrations`.
"""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

RESIZE_VARIABLE = "ISOLATED_DECODE_RESIZE"  # In the environment, so that child processes inherit it.
_OURS = "isolated_decode.compat."
_NEEDS = {
    "decord": ["isolated_decode"],
    "torchcodec": ["isolated_decode", "torch"],
    "torchvision": ["isolated_decode", "torch"],
}
_PATCHED = ("torchcodec", "torchvision.io", "torchvision")
# For each library, the oldest release that fits, and the modules that hold its hooks.
_LIBRARIES = {
    "lerobot": ((0, 7), ["datasets.video_utils", "streaming.episode_cache"]),
    "qwen_vl_utils": ((0, 0, 14), ["vision_process"]),
    "sglang": ((1, 0), ["srt.multimodal.audio_from_video", "srt.utils.video_decoder"]),
    "transformers": ((4, 57), ["video_utils", "video_processing_utils", "pipelines.video_classification"]),
    "vllm": ((0, 35), ["multimodal.media.audio", "multimodal.video"]),
}
_HOOKED = [
    *_LIBRARIES,
    *(f"{package}.{name}" for package, (_, names) in _LIBRARIES.items() for name in names),
]


def redirect_imports() -> None:
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder())
    for name in ("decord", *_PATCHED, *_HOOKED):
        if (module := sys.modules.get(name)) and not _is_ours(name):
            _patch(module)
    _forget("decord")


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name in _HOOKED:
            return self._find_real(name, path) if _is_importable("isolated_decode") else None
        package = name.partition(".")[0]
        # A child process may be the Python of another environment.
        if package not in _NEEDS or not all(map(_is_importable, _NEEDS[package])):
            return None
        alias = ModuleSpec(name, _AliasLoader(), origin=_OURS + name)  # type: ignore[arg-type]
        if name != package and _is_ours(package):
            return alias if importlib.util.find_spec(_OURS + name) else None
        if name not in _PATCHED:
            return alias if name == "decord" else None
        if real := self._find_real(name, path):
            return real
        # A library that only asks whether torchvision is there would go on to import its transforms.
        is_only_asking = sys._getframe(2).f_globals.get("__name__") == "importlib.util"
        return None if name == "torchvision" and is_only_asking else alias

    def _find_real(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later if hasattr(finder, "find_spec"))
        # A mere folder of that name has no loader.
        if real := next((spec for spec in specs if spec and spec.loader), None):
            real.loader = _PatchingLoader(real.loader)  # type: ignore[assignment]
        return real


class _AliasLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _alias(module.__name__)


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        try:
            self._loader.exec_module(module)
        except (ImportError, OSError, RuntimeError):
            if module.__name__ != "torchcodec":
                raise
            # It loads only beside the FFmpeg and torch that it was built for. The drop-in needs neither.
            _forget("torchcodec")
            _alias("torchcodec")
        else:
            _patch(module)


def _is_ours(name: str) -> bool:
    return getattr(sys.modules.get(name), "__name__", "").startswith(_OURS)


def _is_importable(name: str) -> bool:
    return bool(sys.modules.get(name) or importlib.util.find_spec(name))


def _alias(name: str) -> None:
    sys.modules[name] = importlib.import_module(_OURS + name)


def _patch(module: ModuleType) -> None:
    if module.__name__ in _HOOKED:
        hooks = importlib.import_module("isolated_decode.integrations.hooks")
        hooks.isolate(module, *_LIBRARIES[module.__name__.partition(".")[0]])
    else:
        importlib.import_module(_OURS + "_patches").PATCHES[module.__name__](module)


def _forget(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]
