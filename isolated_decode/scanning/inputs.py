"""Turns what the user names into entries: files, folders, globs, lists, tars, Parquet files and URLs."""

import collections
import glob
import io
import itertools
import os
import pathlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeAlias

from .. import SourceError, SourceNotFoundError, list_files
from ..errors import naming
from ..sources import is_url, is_web, local_file
from . import folders, parquet, storage, tars
from .entries import Entry, Stamp, stamp_of

Input: TypeAlias = str | os.PathLike[str]

_VIDEOS = frozenset(list_files.VIDEO_EXTENSIONS)
_LISTS = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".list", ".lst")
_TAR, _PARQUET = ".tar", ".parquet"
_HEAD_BYTES = 4096
_MOST_EXTENSIONS = 1000


class Lister:
    """`on_listed` hears of each folder and archive whose content is known to its end."""

    def __init__(
        self,
        *,
        column: str | None,
        root: str | None,
        encoding: str | None,
        output: str | None,
        on_listed: Callable[[str], None],
    ) -> None:
        self.passed_over: collections.Counter[str] = collections.Counter()  # Files, by extension.
        self._column = column
        self._root = root
        self._encoding = list_files.checked_encoding(encoding)
        self._output = output
        self._on_listed = on_listed
        self._tables_followed: set[str] = set()

    def entries(self, inputs: Iterable[Input]) -> Iterator[Entry]:
        for given in inputs:
            if not isinstance(given, str | os.PathLike):
                raise TypeError(f"an input must be a path or a URL, not {type(given).__name__}")
            if given == "-":
                yield from self._piped(sys.stdin.buffer)
                continue
            name = _input_name(os.fsdecode(given))
            with naming(storage.public(name)):
                if not name:
                    raise ValueError("an input is an empty string")
                sources = _matches(name) if _is_pattern(name) else [name]
                for source in map(_settled, sources):
                    yield from self._named(source)

    def _named(self, source: str) -> Iterator[Entry]:
        """A name that looks like a video's gets a record whatever happens. Any other may be a typing slip."""
        extension, is_remote = _extension(source), is_url(source)
        if is_remote and (extension in _VIDEOS or extension == _TAR):
            yield from self._file(source)
        elif storage.is_folder(source) if is_remote else os.path.isdir(source):
            yield from self._folder(source)
        elif extension in _VIDEOS or extension == _TAR or (is_web(source) and extension not in _LISTS):
            yield from self._file(source)
        elif not is_remote and pathlib.Path(source).is_fifo():
            with storage.opened(source) as pipe:
                yield from self._piped(pipe)
        elif extension not in _LISTS or not list_files.is_text(_head(source), self._encoding):
            stamp_of(source)
            yield from self._file(source)
        elif is_remote or os.path.realpath(source) != self._output:
            yield from self._list(source)

    def _folder(self, root: str) -> Iterator[Entry]:
        # A Parquet file that lies among videos is usually about them.
        wanted = _VIDEOS | ({_TAR, _PARQUET} if self._column else {_TAR})
        for path, names, failure in folders.walk(root):
            if failure:
                yield Entry(path, failure=failure)
                continue
            for name in names:
                if self._is_among(name, wanted):
                    yield from self._file(os.path.join(path, name))
            self._on_listed(storage.public(path))

    def _file(self, source: str) -> Iterator[Entry]:
        """An archive's name proves nothing: an error page or a video can have it too."""
        extension = _extension(source)
        if extension not in (_TAR, _PARQUET):
            yield Entry(source)
            return
        try:
            stamp, head = stamp_of(source), _head(source)
            if extension == _TAR and head[257:262] == b"ustar":
                for entry in tars.members(source, stamp):
                    if entry.member is None or self._is_among(entry.member, _VIDEOS):
                        yield entry
            elif extension == _PARQUET and head.startswith(b"PAR1"):
                yield from self._table(source, stamp)
            else:
                yield Entry(source)
        except SourceError as error:
            yield Entry(source, failure=error)
        else:
            self._on_listed(storage.public(source))

    def _table(self, source: str, stamp: Stamp) -> Iterator[Entry]:
        column = parquet.Column(source, self._column)
        if not column.holds_paths:
            yield from column.rows(stamp)
        elif source not in self._tables_followed:  # Its paths may lead back to it.
            self._tables_followed.add(source)
            yield from self._listed(column.paths(self._root_for(source, column.paths)))

    def _list(self, source: str) -> Iterator[Entry]:
        content = storage.read_whole(source) if is_url(source) else None

        def paths(root: str) -> Iterator[str]:
            file = source if content is None else io.BytesIO(content)
            return list_files.read_paths(file, root=root, column=self._column, encoding=self._encoding)

        return self._listed(paths(self._root_for(source, paths)))

    def _piped(self, pipe: IO[bytes]) -> Iterator[Entry]:
        buffered = pipe if isinstance(pipe, io.BufferedReader) else None
        root = self._root or ""
        if buffered and _is_null_separated(buffered.peek(), self._encoding):
            names = map(os.fsdecode, _null_separated(buffered))
            return self._listed(name if is_url(name) else os.path.join(root, name) for name in names)
        return self._listed(
            list_files.read_paths(pipe, root=root, column=self._column, encoding=self._encoding)
        )

    def _listed(self, paths: Iterable[str]) -> Iterator[Entry]:
        for source in map(_settled, paths):
            extension = _extension(source)
            if extension in (_TAR, _PARQUET):
                yield from self._file(source)
            elif extension not in _VIDEOS and (source.endswith("/") or os.path.isdir(source)):
                yield from self._folder(source)
            else:
                yield Entry(source)

    def _root_for(self, source: str, paths: Callable[[str], Iterator[str]]) -> str:
        if self._root is not None:
            return self._root
        if is_url(source):
            return os.path.dirname(source.partition("?")[0])
        return list_files.likely_root(source, paths)

    def _is_among(self, name: str, extensions: frozenset[str]) -> bool:
        if (extension := _extension(name)) in extensions:
            return True
        is_counted = extension in self.passed_over or len(self.passed_over) < _MOST_EXTENSIONS
        self.passed_over[extension if is_counted else "other"] += 1
        return False


def _input_name(given: str) -> str:
    """A file:// URI is unescaped, unless it is a pattern that matches as it is written."""
    literal, (name, _) = given.removeprefix("file://"), local_file(given) or (given, None)
    return literal if name != literal and any(glob.iglob(literal, recursive=True)) else name


def _settled(name: str) -> str:
    if "\0" in name:
        raise ValueError(f"a path cannot contain a null character, as {name!r} does")
    file = local_file(name)
    return name if file is None else folders.absolute(file[0])


def _extension(source: str) -> str:
    return os.path.splitext(source.partition("?")[0] if is_web(source) else source)[1].lower()


def _is_pattern(name: str) -> bool:
    """Brackets are common in the names of downloads, so in a video's name they are not enough."""
    if is_web(name) or not glob.has_magic(name) or os.path.lexists(name):
        return False
    if "*" in name or _extension(name) not in _VIDEOS:
        return True
    return not is_url(name) and bool(glob.glob(name))


def _matches(pattern: str) -> Iterator[str]:
    found = folders.matches(pattern)
    if (first := next(found, None)) is None:
        raise SourceNotFoundError("nothing matches this pattern")
    return itertools.chain([first], found)


def _head(source: str) -> bytes:
    if not is_url(source) and os.path.exists(source) and not os.path.isfile(source):
        raise SourceError("it is not a regular file")
    with storage.opened(source) as file:
        return file.read(_HEAD_BYTES)


def _is_null_separated(head: bytes, encoding: str | None) -> bool:
    return not list_files.is_text(head, encoding) and not head.startswith(b"\0")


def _null_separated(pipe: io.BufferedReader) -> Iterator[bytes]:
    rest = b""
    while data := pipe.read1():
        *names, rest = (rest + data).split(b"\0")
        yield from filter(None, names)
    yield from filter(None, [rest])
