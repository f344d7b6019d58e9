"""Bookkeeping for each video, kept on disk so that memory does not grow with the corpus."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from .. import SetupError


class KeyTable:
    """Maps bytes to an int. Its file has no name, so it goes with the process however that ends."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._run("PRAGMA journal_mode = OFF")
        self._run("CREATE TABLE pairs (key BLOB PRIMARY KEY, value INTEGER) WITHOUT ROWID")

    def __setitem__(self, key: bytes, value: int) -> None:
        self._run("INSERT OR REPLACE INTO pairs VALUES (?, ?)", key, value)

    def __contains__(self, key: bytes) -> bool:
        return self.get(key) is not None

    def get(self, key: bytes) -> int | None:
        row = self._run("SELECT value FROM pairs WHERE key = ?", key).fetchone()
        return None if row is None else int(row[0])

    def add(self, key: bytes) -> bool:
        """Return whether it is new."""
        return self._run("INSERT OR IGNORE INTO pairs VALUES (?, 0)", key).rowcount == 1

    def items(self) -> Iterator[tuple[bytes, int]]:
        return self._run("SELECT key, value FROM pairs ORDER BY key")

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise temporary_trouble(error) from error


def temporary_trouble(error: sqlite3.OperationalError) -> SetupError:
    return SetupError(f"a temporary file failed ({error}); set TMPDIR to a roomy folder")
