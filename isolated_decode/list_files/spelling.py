"""Editors and other systems respell names. Each spelling is also a legal name, so the disk decides."""

import contextlib
import os
import unicodedata


def as_on_disk(root: str, path: str, code_page: str | None) -> str:
    if "://" in path:
        return path
    written = os.path.join(root, path) if root else path
    usual = as_usually_spelled(path).replace("\\", "/")
    spellings = [path, usual, *(unicodedata.normalize(form, usual) for form in ("NFC", "NFD"))]
    if code_page:  # The list's very bytes may be the name, as when `find` wrote it.
        with contextlib.suppress(UnicodeError):
            spellings.insert(0, os.fsdecode(path.encode(code_page, "surrogateescape")))
    if len(set(spellings)) == 1:
        return written
    places = (os.path.join(root, spelling) for spelling in dict.fromkeys(spellings))
    return next(filter(os.path.lexists, places), written)


def as_usually_spelled(text: str) -> str:
    """Undo macOS's separate accents and a word processor's no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")
