"""A list that is one JSON array. Its items are taken one at a time, so that each has a place in the text."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .lines import Unclear

OPENS_AN_ARRAY = re.compile(r'\ufeff?\s*\[\s*(?=[{"]|\[\s*"|]\s*$|$)')
_AFTER_ITEM = re.compile(r"\s*(?:(,)\s*|])")


class Item(NamedTuple):
    value: Any
    line: int
    start: int
    end: int


def items_of(text: str) -> Iterator[Item]:
    opening = OPENS_AN_ARRAY.match(text)
    if not opening:
        raise Unclear(1, 'it is neither JSON lines nor an array such as [{"path": "a.mp4"}]')
    decoder, at, line, counted = json.JSONDecoder(), opening.end(), 1, 0
    while not text.startswith("]", at):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise Unclear(getattr(error, "lineno", line), f"it is not a whole JSON array ({cause})") from None
        if not (after := _AFTER_ITEM.match(text, end)):
            raise Unclear(line, "it is not a whole JSON array (a comma or the last bracket is missing)")
        yield Item(value, line, at, end)
        at = after.end() if after[1] else after.end() - 1
    if text[at + 1 :].strip():
        raise Unclear(
            line, 'more follows its JSON array; each of JSON lines must be an object, as {"path": "a.mp4"}'
        )
