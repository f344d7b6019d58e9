"""What to tell a user whose list can be read, but perhaps not as it was meant."""

import re
from collections.abc import Collection
from typing import Literal

from .names import END_NAME, LABEL_NAMES, NOT_IN_SECONDS, START_NAME, TEXT_NAME, Column, plain

_FEWEST_WORDS_OF_A_SENTENCE = 4


def unused_times(
    header: list[str], start: Column | Literal[False] | None, end: Column | Literal[False] | None
) -> str | None:
    """Such columns are not used unasked, because Kinetics and others have them for files that are cut."""
    if start is False or end is False:
        return None
    unused = {
        argument: name
        for argument, given, names in (("start_column", start, START_NAME), ("end_column", end, END_NAME))
        if given is None and (name := _likeliest(header, names))
    }
    if not unused:
        return None
    remedy = ", ".join(f"{argument}={name!r}" for argument, name in unused.items())
    if any(NOT_IN_SECONDS.fullmatch(plain(name)) for name in unused.values()):
        remedy = "columns of seconds as start_column= and end_column="
    return (
        f"its videos are not cut at {' and '.join(map(repr, unused.values()))}; to cut them, pass {remedy}, "
        f"or if the files are cut already, pass {next(iter(unused))}=False"
    )


def _likeliest(header: list[str], names: re.Pattern[str]) -> str | None:
    found = (name for name in header if names.fullmatch(plain(name)))
    return min(found, key=lambda name: bool(NOT_IN_SECONDS.fullmatch(plain(name))), default=None)


def text_as_label(header: list[str], place: int | None, labels: Collection[str], rows: int) -> str | None:
    """`labels` are the distinct values in the column at `place`, which was taken as the label unasked."""
    name = header[place] if place is not None and place < len(header) else ""
    sentences = sum(len(label.split()) >= _FEWEST_WORDS_OF_A_SENTENCE for label in labels)
    # A class's name can be a sentence too, but then many rows share it.
    if plain(name) in LABEL_NAMES or not (TEXT_NAME.fullmatch(plain(name)) or 2 * sentences > rows):
        return None
    column = repr(name or place)
    return (
        f"the text in column {column} is taken as the names of classes, and so becomes numbers; "
        f"to get the text, pass keep=[{column}], or if they are classes, pass label_column={column}"
    )


def hidden_column(
    header: list[str], path_at: int, keys: Collection[str], keep: Collection[Column]
) -> str | None:
    """`keys` are kept too, but mean something other than a column."""
    for place, name in enumerate(header):
        if name in keys and place != path_at and place not in keep:
            return f"keep=[{name!r}] is not its column of that name; to get the column, add {place} to keep"
    return None
