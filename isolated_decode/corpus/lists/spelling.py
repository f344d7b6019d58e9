"""Editors and other systems respell names. Each spelling is also a legal name, so the disk decides."""

import ast
import contextlib
import json
import os
import re
import unicodedata

from .lines import UNDECODED
from .names import ENDS_AS_VIDEO, EXTENSION, SEPARATORS, VIDEO_EXTENSIONS

_SEPARATOR = re.compile(f"[{SEPARATORS}\n]")
# One query, or one member of an archive.
_IS_ONE_NAME = re.compile(r"[^?]*\?[^?]*|(?:(?!::).)*::(?:(?!::).)*")
_BETWEEN_VIDEOS = re.compile(rf"({EXTENSION}) *{_SEPARATOR.pattern}\s*")


class Disk:
    """Finds the files that one list names."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: dict[str, dict[str, str]] = {}

    def paths_in(self, cell: str) -> list[str]:
        """A cell may hold several: as a list of JSON or Python, or with separators between the videos."""
        if cell.startswith("[") and cell.endswith("]"):
            paths = _listed(cell)
        elif _SEPARATOR.search(cell) and ENDS_AS_VIDEO.search(cell) and not _IS_ONE_NAME.fullmatch(cell):
            paths = _BETWEEN_VIDEOS.sub("\\1\0", cell).split("\0")
            if "://" in cell and not all("://" in path for path in paths):  # No disk can vouch for a URL.
                return [cell]
        else:
            return [cell]
        return [cell] if paths == [cell] or os.path.lexists(os.path.join(self._root, cell)) else paths

    def find(self, path: str, code_page: str | None) -> str:
        if "://" in path:
            return path
        path = _as_on_disk(self._root, path, code_page)
        if path.lower().endswith(VIDEO_EXTENSIONS):
            return path
        # Many lists give only a video's id. One look at its folder costs less than a guess for each row.
        folder, name = os.path.split(path)
        if folder not in self._folders:
            self._folders[folder] = _extensions_in(folder)
        return path + self._folders[folder].get(name, "")


def _listed(cell: str) -> list[str]:
    """numpy writes its arrays without commas, which Python would read as one string."""
    try:
        paths = (
            json.loads(cell)
            if cell[1:].lstrip().startswith('"')
            else ast.literal_eval(re.sub(r"'\s+'", "', '", cell))
        )
    except (ValueError, SyntaxError, RecursionError, TypeError):
        return [cell]
    are_paths = isinstance(paths, list) and all(
        isinstance(path, str) and path and "\0" not in path for path in paths
    )
    return paths if are_paths else [cell]


def _extensions_in(folder: str) -> dict[str, str]:
    """Return the extension of each video whose name would be clear without it."""
    try:
        names = os.listdir(folder or ".")
    except (OSError, ValueError):  # The second: no folder can have that name.
        return {}
    extensions = dict.fromkeys(names, "")
    for stem, extension in map(os.path.splitext, names):
        if extension.lower() in VIDEO_EXTENSIONS:
            extensions[stem] = "" if stem in extensions else extension
    return {stem: extension for stem, extension in extensions.items() if extension}


def _as_on_disk(root: str, path: str, code_page: str | None) -> str:
    written = os.path.join(root, path) if root else path
    if path.isascii() and "\\" not in path:
        return written
    usual = as_usually_spelled(path).replace("\\", "/")
    spellings = [path, usual, *(unicodedata.normalize(form, usual) for form in ("NFC", "NFD"))]
    if code_page:  # The list's very bytes may be the name, as when `find` wrote it.
        with contextlib.suppress(UnicodeError):
            spellings.insert(0, os.fsdecode(path.encode(code_page, "surrogateescape")))
    if UNDECODED.search(path):  # The list's encoding is in doubt, so the likely ones are tried.
        written_bytes = path.replace("\\", "/").encode(errors="surrogateescape")
        spellings += [written_bytes.decode(name, "replace") for name in (code_page, "cp1252") if name]
    if len(set(spellings)) == 1:
        return written
    places = (os.path.join(root, spelling) for spelling in dict.fromkeys(spellings))
    return next(filter(os.path.lexists, places), written)


def as_usually_spelled(text: str) -> str:
    """Undo macOS's separate accents and a word processor's no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")
