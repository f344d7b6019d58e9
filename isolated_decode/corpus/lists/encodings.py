"""Which encoding a list has, if the user does not say. charset-normalizer tells, among those we offer it.

Left to choose from all that it knows, it gets most short lists wrong.
"""

import math
import re

_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
# Accents come one or two at a time, within words of ASCII. Other scripts fill whole words.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3,}|(?<![A-Za-z\x80-\xff])[\x80-\xff]{2}(?![A-Za-z])")


def wide_encoding(head: bytes) -> str | None:
    """Recognise UTF-16 and UTF-32 by a byte order mark, or by two characters of Latin text."""
    if b"\0" not in head[:4] and head[:4].isascii():
        return None
    # Four bytes may end within a character, which hides the mark.
    readings = _readings(head[:4], _WIDE, math.inf)
    if not readings.keys() & set(_WIDE[:2]):
        readings |= _readings(head[:2], _WIDE[:1], math.inf)
    latin = (name for name, text in readings.items() if re.fullmatch("[\1-\xff]{2}", text))
    return next((name for name in _WIDE[:2] if name in readings), None) or next(latin, None)


def legacy_encoding(sample: bytes) -> str | None:
    """Return the code page of text that is not UTF-8, if only one fits."""
    words = b" ".join(dict.fromkeys(_NOT_ASCII.findall(sample)))
    if 2 * len(b"".join(_OTHER_SCRIPT.findall(sample))) <= len(b"".join(_NOT_ASCII.findall(sample))):
        readings = _readings(words, ["cp1252"], most_mess=math.inf)
    else:  # GBK's common part, since nearly any bytes are valid GBK.
        readings = _readings(words, ["cp1251", "gb2312"], most_mess=0.2)
    return next(iter(readings)).replace("gb2312", "gbk") if len(readings) == 1 else None


def _readings(data: bytes, encodings: list[str], most_mess: float) -> dict[str, str]:
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=encodings, threshold=most_mess, enable_fallback=False)
    return {match.encoding: str(match) for match in matches}
