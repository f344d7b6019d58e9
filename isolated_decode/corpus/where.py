"""A user's SQL condition, run by SQLite on a temporary table of the columns that it names."""

import contextlib
import difflib
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ..common.text import printable
from .columns import COLUMNS, as_scalar
from .key_table import temporary_trouble
from .records import Fields

PASSES = -1
_AFFINITIES = {"string": "TEXT", "int64": "INTEGER", "float64": "REAL", "bool": "INTEGER"}
_TEXT_OR_COMMENT = r"'[^']*'|--.*|(?s:/\*.*?\*/)"
_TOKEN = re.compile(rf"{_TEXT_OR_COMMENT}|\w+|[()]")
_DEPTHS = {"(": 1, "case": 1, ")": -1, "end": -1}
# SQLite would run these, and give a wrong answer: to it, any text is greater than any number, and a word in
# double quotes is a column or else text.
_TRAPS = {
    '"': "write text in single quotes, as 'ok', and columns without any",
    r"\bcuts\s*([<>=!]+\s*\d|between\b)|[<>=]\s*cuts\b": "cuts holds a list; compare num_cuts with a number",
    r"\bdamaged\s*[<>=!]+\s*\d|[<>=]\s*damaged\b": "the column damaged holds a list; the status is 'damaged'",
}


class Where:
    def __init__(self, condition: str) -> None:
        if not isinstance(condition, str):
            raise TypeError(f"where must be a condition in SQL, not {type(condition).__name__}")
        for trap, advice in _TRAPS.items():
            if re.search(trap, re.sub(_TEXT_OR_COMMENT, " ", condition), re.IGNORECASE):
                raise ValueError(f"the condition cannot be run: {advice}")
        self.rules = _rules_in(condition)
        self.columns: list[str] = []
        cases = (f"WHEN ({rule}\n) IS NOT TRUE THEN {place}" for place, rule in enumerate(self.rules))
        self._query = f"SELECT rowid, CASE {' '.join(cases)} ELSE {PASSES} END FROM videos"
        with _database(COLUMNS) as database, self._explained():
            database.set_authorizer(self._note_column)
            database.execute(self._query)

    def verdicts(
        self, videos: Iterable[tuple[int, Fields]], outdated: list[int]
    ) -> Iterator[tuple[int, int]]:
        """Yield each video's number and the first rule that it fails, or `PASSES`.

        `outdated` is read once all the videos are.
        """
        getters = [COLUMNS[name].of for name in self.columns]
        rows = ((number, *[as_scalar(of(fields)) for of in getters]) for number, fields in videos)
        names, marks = "".join(f', "{name}"' for name in self.columns), ", ?" * len(getters)
        with _database(self.columns) as database:
            try:
                database.executemany(f"INSERT INTO videos (rowid{names}) VALUES (?{marks})", rows)
                database.executemany("DELETE FROM videos WHERE rowid = ?", zip(outdated))
            except sqlite3.OperationalError as error:
                raise temporary_trouble(error) from error
            database.execute("PRAGMA query_only = ON")
            with self._explained():
                yield from database.execute(self._query)

    def _note_column(self, action: int, table: str | None, column: str | None, *_: Any) -> int:
        if action == sqlite3.SQLITE_READ and table == "videos" and column in COLUMNS.keys() - self.columns:
            self.columns.append(column)
        return sqlite3.SQLITE_OK

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = str(error)
            if (name := cause.removeprefix("no such column: ")) != cause:
                near = difflib.get_close_matches(name, COLUMNS, 1)
                cause += f"; did you mean {near[0]}?" if near else f"; write text in quotes, as '{name}'"
            raise ValueError(printable(f"the condition cannot be run: {cause}")) from None


@contextlib.contextmanager
def _database(columns: Collection[str]) -> Iterator[sqlite3.Connection]:
    described = "".join(f', "{name}" {_AFFINITIES.get(COLUMNS[name].kind, "")}' for name in columns)
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute(f"CREATE TABLE videos (rowid INTEGER PRIMARY KEY{described})")
        yield database


def _rules_in(condition: str) -> list[str]:
    """Split at each outermost AND, so that a report can say which part removed how much."""
    rules, start, depth, is_between = [], 0, 0, False
    for token in _TOKEN.finditer(condition):
        word = token[0].lower()
        depth += _DEPTHS.get(word, 0)
        if depth:
            continue
        if word == "or":
            return [condition.strip()]
        if word == "and" and not is_between:
            rules.append(condition[start : token.start()].strip())
            start = token.end()
        is_between = word == "between" or (is_between and word != "and")
    return [*rules, condition[start:].strip()]
