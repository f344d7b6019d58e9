"""A worker's first steps: leave the parent's surroundings, and import the packages that the parent chose."""

import contextlib
import gc
import importlib
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder

# A later one could fail on every file, and a scan would condemn them all. See `ffmpeg/versions`.
_OLDEST_AV, _FIRST_UNTESTED_AV = (15, 1), (20,)


class _ChosenCopies:
    """Finds each package in its own folder, although an earlier folder may hold another copy of it."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def main(server_module: str, *packages_and_folders: str) -> None:
    gc.disable()  # Collecting garbage during the imports would only delay the first result after a crash.
    _leave_surroundings()
    folders = dict(zip(packages_and_folders[::2], packages_and_folders[1::2], strict=True))
    sys.path += dict.fromkeys(folders.values())
    sys.meta_path.insert(0, _ChosenCopies(folders))
    _require_supported_av()
    importlib.import_module(f"{__package__}.ffmpeg.versions").even_out()
    importlib.import_module(server_module).main()


def _leave_surroundings() -> None:
    with contextlib.suppress(PermissionError):  # A wrapper around Python has done it.
        os.setsid()  # This keeps Ctrl-C and the terminal away.
    os.chdir("/")
    try:
        highest = max(map(int, os.listdir("/proc/self/fd")))
    except OSError:
        highest = os.sysconf("SC_OPEN_MAX")
    os.closerange(3, highest + 1)


def _require_supported_av() -> None:
    import av

    if not _OLDEST_AV <= tuple(map(int, re.findall(r"\d+", av.__version__)[:3])) < _FIRST_UNTESTED_AV:
        wanted = f"av>={'.'.join(map(str, _OLDEST_AV))},<{_FIRST_UNTESTED_AV[0]}"
        print(f"{wanted} is required, but {av.__file__} is av {av.__version__}", file=sys.stderr)
        sys.exit(os.EX_CONFIG)
