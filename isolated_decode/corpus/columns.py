"""A scan as a table: its columns, for the exports and for `--where`, and a user's SQL condition on them."""

import contextlib
import difflib
import json
import operator
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..common.text import printable
from ..sources import masked_url, without_secrets
from .records import Fields, checks_in, location_in
from .scan_file import temporary_trouble

PASSES = -1
_AFFINITIES = {"string": "TEXT", "int64": "INTEGER", "float64": "REAL", "bool": "INTEGER"}
_TEXT_OR_COMMENT = r"'[^']*'|--.*|(?s:/\*.*?\*/)"
_TOKEN = re.compile(rf"{_TEXT_OR_COMMENT}|\w+|[()]")
_CLOSERS = {"(": ")", "case": "end"}
# SQLite would run these, and give a wrong answer: to it, any text is greater than any number, and a word in
# double quotes is a column or else text.
_TRAPS = {
    '"': "write text in single quotes, as 'ok', and columns without any",
    r"\bcuts\s*([<>=!]+\s*\d|between\b)|[<>=]\s*cuts\b": "cuts holds a list; compare num_cuts with a number",
    r"\bdamaged\s*[<>=!]+\s*\d|[<>=]\s*damaged\b": "the column damaged holds a list; the status is 'damaged'",
}


class Column(NamedTuple):
    kind: str  # As Arrow names it, or "spans", "numbers" or "json".
    of: Callable[[Fields], Any]


def _own(fields: Fields) -> Fields:
    return fields


def _info(fields: Fields) -> Fields:
    return fields.get("info") or {}


def _audio(fields: Fields) -> Fields:
    return _info(fields).get("audio") or {}


def _from(part: Callable[[Fields], Fields], prefix: str = "", /, **kinds: str) -> dict[str, Column]:
    def column(name: str) -> Column:
        return Column(kinds[name], lambda fields: part(fields).get(name))

    return {prefix + name: column(name) for name in kinds}


def _num_cuts(fields: Fields) -> int | None:
    return None if (cuts := checks_in(fields).get("cuts")) is None else len(cuts)


def is_still(num_frames: int | None, container: str | None) -> bool:
    """At depth "header" the frames are not counted, but FFmpeg names its readers of images alike."""
    return num_frames == 1 if num_frames else (container or "").endswith("_pipe")


def _still(fields: Fields) -> bool | None:
    return is_still(info.get("num_frames"), info.get("container")) if (info := _info(fields)) else None


# New columns go last, so that those of earlier releases keep their places.
COLUMNS = {
    # An earlier release stored the signatures of URLs.
    "source": Column("string", lambda fields: masked_url(fields["source"])),
    **_from(_own, member="string", offset="int64", column="string", row="int64", status="string"),
    "error": Column("string", lambda fields: fields.get("error") and without_secrets(fields["error"])),
    **_from(
        _own, error_type="string", depth="string", size="int64", archive_size="int64", mtime_ns="int64",
        seconds="float64", decoder="string",
    ),
    **_from(
        _info, num_frames="int64", fps="float64", duration="float64", start_time="float64", width="int64",
        height="int64", rotation="int64", mirrored="bool", sample_aspect_ratio="float64", codec="string",
        container="string", pixel_format="string", bit_rate="int64", color_space="string",
        color_range="string", color_primaries="string", color_transfer="string", truncated="bool",
        stream="int64",
    ),
    **_from(
        _audio, "audio_", stream="int64", codec="string", sample_rate="int64", channels="int64",
        duration="float64",
    ),
    "damaged": Column("spans", lambda fields: fields.get("damaged") or ()),
    **_from(_info, interlaced="bool", hdr="bool"),
    "still": Column("bool", _still),
    **_from(
        checks_in, audio_status="string", silent="float64", black="float64", frozen="float64",
        borders="float64", cuts="numbers",
    ),
    "num_cuts": Column("int64", _num_cuts),
    **_from(checks_in, sha256="string", fingerprint="string"),
    **_from(_own, position="int64", etag="string", measure="string", measured="json"),
    **_from(_own, blame="string", ctime_ns="int64", checksum="int64", measure_key="string"),
    **_from(_own, limits="json", scanned_by="string"),
}  # fmt: skip
# A shot's fields are its video's, with the shot under "shot". Where both have a column, the shot's counts.
SHOT_COLUMNS = {
    **COLUMNS,
    "path": Column("string", lambda fields: location_in(fields).label),
    **_from(
        operator.itemgetter("shot"), start="float64", end="float64", start_frame="int64", end_frame="int64",
        duration="float64", num_frames="int64", fps="float64", shot="int64", black="float64",
        frozen="float64", silent="float64", motion="float64",
    ),
}  # fmt: skip


def as_scalar(value: Any) -> Any:
    """Return a number, UTF-8 text or None. Lists and objects become JSON."""
    if isinstance(value, str):
        return (
            value
            if value.isascii()
            else value.encode(errors="surrogateescape").decode(errors="backslashreplace")
        )
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


class Where:
    """A condition, which SQLite runs on a temporary table of the columns that it names."""

    def __init__(self, *given: str | None, table: dict[str, Column] = COLUMNS) -> None:
        conditions = [condition for condition in given if condition is not None] or ["true"]
        for condition in conditions:
            if not isinstance(condition, str):
                raise TypeError(f"where must be a condition in SQL, not {type(condition).__name__}")
            for trap, advice in _TRAPS.items():
                if re.search(trap, re.sub(_TEXT_OR_COMMENT, " ", condition), re.IGNORECASE):
                    raise ValueError(f"the condition cannot be run: {advice}")
        self.rules = [rule for condition in conditions for rule in _rules_in(condition)]
        self.columns: list[str] = []
        self._table = table
        cases = (f"WHEN ({rule}\n) IS NOT TRUE THEN {place}" for place, rule in enumerate(self.rules))
        self._query = f"SELECT rowid, CASE {' '.join(cases)} ELSE {PASSES} END FROM videos"
        with _database(table) as database, self._explained():
            database.set_authorizer(self._note_column)
            database.execute(self._query)

    @property
    def names_status(self) -> bool:
        """Such a condition replaces the usual test that a video is ok."""
        return "status" in self.columns

    def verdicts(
        self, videos: Iterable[tuple[int, Fields]], overruled: list[int]
    ) -> Iterator[tuple[int, int]]:
        """Yield each video's number and the first rule that it fails, or `PASSES`.

        `overruled` is read once all the videos are.
        """
        named = {name: self._table[name] for name in self.columns}
        getters = [column.of for column in named.values()]
        rows = ((number, *[as_scalar(of(fields)) for of in getters]) for number, fields in videos)
        names, marks = "".join(f', "{name}"' for name in self.columns), ", ?" * len(getters)
        with _database(named) as database:
            try:
                database.executemany(f"INSERT INTO videos (rowid{names}) VALUES (?{marks})", rows)
                database.executemany("DELETE FROM videos WHERE rowid = ?", zip(overruled))
            except sqlite3.OperationalError as error:
                raise temporary_trouble(error) from error
            database.execute("PRAGMA query_only = ON")
            with self._explained():
                yield from database.execute(self._query)

    def _note_column(self, action: int, table: str | None, column: str | None, *_: Any) -> int:
        if (
            action == sqlite3.SQLITE_READ
            and table == "videos"
            and column in self._table.keys() - self.columns
        ):
            self.columns.append(column)
        return sqlite3.SQLITE_OK

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = str(error)
            if (name := cause.removeprefix("no such column: ")) != cause:
                near = difflib.get_close_matches(name, self._table, 1)
                if name in SHOT_COLUMNS:
                    near = [f"{name} of each shot, which needs --shots"]
                cause += f"; did you mean {near[0]}?" if near else f"; write text in quotes, as '{name}'"
            raise ValueError(printable(f"the condition cannot be run: {cause}")) from None


@contextlib.contextmanager
def _database(columns: dict[str, Column]) -> Iterator[sqlite3.Connection]:
    described = "".join(f', "{name}" {_AFFINITIES.get(columns[name].kind, "")}' for name in columns)
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute(f"CREATE TABLE videos (rowid INTEGER PRIMARY KEY{described})")
        yield database


def _rules_in(condition: str) -> list[str]:
    """Split at each outermost AND, so that a report can say which part removed how much."""
    rules, start, is_between = [], 0, False
    awaited: list[str] = []
    for token in _TOKEN.finditer(condition):
        word = token[0].lower()
        if word in _CLOSERS:
            awaited.append(_CLOSERS[word])
        elif awaited[-1:] == [word]:  # Outside a CASE, "end" is a shot's column.
            awaited.pop()
        if awaited:
            continue
        if word == "or":
            return [condition.strip()]
        if word == "and" and not is_between:
            rules.append(condition[start : token.start()].strip())
            start = token.end()
        is_between = word == "between" or (is_between and word != "and")
    return [*rules, condition[start:].strip()]
