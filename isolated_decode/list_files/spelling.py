"""Editors and other systems respell names. Each spelling is also a legal name, so the disk decides."""

import os
import re
import unicodedata

_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def as_on_disk(root: str, path: str) -> str:
    if "://" in path:
        return path
    written = os.path.join(root, path) if root else path
    usual = as_usually_spelled(path).replace("\\", "/")
    spellings = dict.fromkeys([path, usual, *(unicodedata.normalize(form, usual) for form in ("NFC", "NFD"))])
    if len(spellings) == 1:
        return written
    return next(filter(os.path.lexists, (os.path.join(root, spelling) for spelling in spellings)), written)


def as_usually_spelled(text: str) -> str:
    """Undo Windows' code page, macOS's separate accents and a word processor's no-break spaces."""
    if text.isascii():
        return text
    if _NOT_UTF8.search(text):
        text = text.encode(errors="surrogateescape").decode("cp1252", "surrogateescape")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")
