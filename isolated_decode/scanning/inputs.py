"""Turns what the user names into entries: files, folders, globs, lists, tars, Parquet files and URLs."""

import collections
import glob
import io
import itertools
import os
import pathlib
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, TypeAlias

from .. import LimitExceededError, SourceError, SourceNotFoundError
from ..corpus import folders, lists
from ..errors import naming
from ..sources import (
    ARCHIVES,
    PARQUET,
    Location,
    NoSuchColumn,
    Storage,
    absolute,
    extension_of,
    is_url,
    is_web,
    literal_object,
    masked_url,
    opened_column,
    remote_folders,
    without_file_scheme,
)
from . import unpacking
from .unpacking import Entry

Input: TypeAlias = str | os.PathLike[str]

_VIDEOS = frozenset(lists.VIDEO_EXTENSIONS)
_LISTS = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".list", ".lst")
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".tzst", ".lz4", ".7z", ".rar")
_HEAD_BYTES = 4096
_MOST_EXTENSIONS = 1000
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]")  # Bytes that a video soon has, and no text does.


class Lister:
    """`on_listed` hears of each folder and archive whose content is known to its end."""

    def __init__(
        self,
        storage: Storage,
        *,
        column: str | None,
        root: str | None,
        encoding: str | None,
        output: str | None,
        on_listed: Callable[[str], None],
    ) -> None:
        self.passed_over: collections.Counter[str] = collections.Counter()  # Files, by extension.
        self._storage = storage
        self._column = column
        self._root = root
        self._encoding = lists.checked_encoding(encoding)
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
            with naming(masked_url(name)):
                if not name:
                    raise ValueError("an input is an empty string")
                if Location.named(name).is_inside:
                    yield from self._listed([name])
                    continue
                for each in _expanded(name):
                    # JSON that a pattern happens to match lies beside videos, and is about them.
                    lists = (*_LISTS, ".json") if _unpacked_extension(each) == ".json" else _LISTS
                    for source in map(
                        _full_name, _matches(self._storage, each) if _is_pattern(each) else [each]
                    ):
                        yield from self._named(source, is_list=_unpacked_extension(source) in lists)

    def _named(self, source: str, *, is_list: bool) -> Iterator[Entry]:
        """A name that looks like a video's gets a record whatever happens. Any other may be a typing slip."""
        extension, is_remote = extension_of(source), is_url(source)
        if (
            is_remote
            and (extension in _VIDEOS or extension in ARCHIVES)
            and not remote_folders.is_in_archive(source)
        ):
            yield from self._file(source)
        elif remote_folders.is_folder(self._storage, source) if is_remote else os.path.isdir(source):
            yield from self._folder(source)
        elif extension in _VIDEOS or extension in ARCHIVES or (is_web(source) and not is_list):
            yield from self._file(source)
        elif not is_remote and pathlib.Path(source).is_fifo():
            with self._storage.opened(source, may_be_a_pipe=True) as pipe:
                yield from self._piped(pipe)
        elif not is_list or _is_binary(head := self._head(source), self._encoding):
            self._storage.stamp_of(source)
            yield from self._file(source)
        elif _is_null_separated(head, self._encoding):
            with self._storage.opened(source) as file:
                yield from self._piped(file)
        elif is_remote or os.path.realpath(source) != self._output:
            yield from self._list(source)

    def _folder(self, root: str) -> Iterator[Entry]:
        # A Parquet file that lies among videos is usually about them.
        wanted = _VIDEOS.union(ARCHIVES, [PARQUET] if self._column else [])
        for path, names, failure in folders.walk(self._storage, root):
            if failure:
                yield Entry(Location(path), failure=failure)
                continue
            for name in names:
                if self._is_among(name, wanted):
                    yield from self._file(os.path.join(path, name))
            self._on_listed(path)

    def _file(self, source: str, only: Collection[Location] = ()) -> Iterator[Entry]:
        """Yield the video that the file is, or those that it holds. Of those, `only` may name a few."""
        extension = extension_of(source)
        if extension not in (*ARCHIVES, PARQUET, *_PACKED):
            yield Entry(Location(source))
            return
        try:
            file, head = Location(source, stamp=self._storage.stamp_of(source)), self._head(source)
            if extension == PARQUET and head.startswith(b"PAR1"):
                yield from unpacking.cells(self._storage, file, only) if only else self._table(file)
            elif not (yield from unpacking.members(self._storage, file, head, only, self._is_video_member)):
                yield Entry(Location(source))
                return
        except NoSuchColumn as error:
            raise ValueError(f"{masked_url(source)}: {error} (see --column)") from None
        except (SourceError, LimitExceededError) as error:
            yield Entry(Location(source), failure=error)
        else:
            if not only:
                self._on_listed(source)

    def _table(self, file: Location) -> Iterator[Entry]:
        if file.file in self._tables_followed:  # Its paths have led back to it.
            return
        self._tables_followed.add(file.file)
        with opened_column(self._storage, file.file, self._column) as column:

            def paths(root: str) -> Iterator[str]:
                written = unpacking.each_within(self._storage.timeout, column.paths())
                return (path if is_url(path) else os.path.join(root, path) for path in written)

            has_paths, videos = (
                column.holds_paths,
                unpacking.each_within(self._storage.timeout, column.videos()),
            )
            for group, row, item, path in () if has_paths else videos:
                has_paths |= bool(path)
                if not path:
                    yield Entry(file._replace(column=column.name, row=row, position=item), group)
            if has_paths:
                yield from self._listed(paths(self._root_for(file.file, paths)))

    def _list(self, source: str) -> Iterator[Entry]:
        content = None
        if is_url(source):
            with self._storage.opened(source) as remote_file:
                content = remote_file.read()

        def paths(root: str) -> Iterator[str]:
            file = source if content is None else io.BytesIO(content)
            return lists.read_paths(file, root=root, column=self._column, encoding=self._encoding)

        return self._listed(paths(self._root_for(source, paths)))

    def _piped(self, pipe: IO[bytes]) -> Iterator[Entry]:
        buffered = pipe if isinstance(pipe, io.BufferedReader) else None
        root = self._root or ""
        if buffered and _is_null_separated(buffered.peek(), self._encoding):
            names = map(os.fsdecode, _null_separated(buffered))
            return self._listed(name if is_url(name) else os.path.join(root, name) for name in names)
        return self._listed(lists.read_paths(pipe, root=root, column=self._column, encoding=self._encoding))

    def _listed(self, paths: Iterable[str]) -> Iterator[Entry]:
        """Names of one archive's members that follow one another cost one look into it."""
        names = ((name, self._inside(name)) for name in paths)
        for archive, group in itertools.groupby(names, lambda pair: pair[1] and pair[1].file):
            if archive:
                yield from self._file(_full_name(archive), [inside for _, inside in group if inside])
                continue
            for source in (_full_name(name) for name, _ in group):
                extension = extension_of(source)
                if extension in (*ARCHIVES, PARQUET, *_PACKED):
                    yield from self._file(source)
                elif extension not in _VIDEOS and (source.endswith("/") or os.path.isdir(source)):
                    yield from self._folder(source)
                else:
                    yield Entry(Location(source))

    def _inside(self, name: str) -> Location | None:
        inside = Location.named(name)
        return None if not inside.is_inside or literal_object(inside, self._storage) else inside

    def _head(self, source: str) -> bytes:
        with self._storage.opened(source) as file:
            return file.read(_HEAD_BYTES)

    def _root_for(self, source: str, paths: Callable[[str], Iterator[str]]) -> str:
        if self._root is not None:
            return self._root
        if is_url(source):
            return os.path.dirname(source.partition("?")[0])
        return lists.likely_root(source, paths)

    def _is_video_member(self, name: str) -> bool:
        """macOS packs each file's attributes as a member beside it, with "._" before its name."""
        return self._is_among("attributes._" if name.rpartition("/")[2].startswith("._") else name, _VIDEOS)

    def _is_among(self, name: str, extensions: frozenset[str]) -> bool:
        if (extension := extension_of(name)) in extensions:
            return True
        is_counted = extension in self.passed_over or len(self.passed_over) < _MOST_EXTENSIONS
        self.passed_over[extension if is_counted else "other"] += 1
        return False


def _input_name(given: str) -> str:
    """A file:// URI is unescaped, unless it is a pattern that matches as it is written."""
    literal, name = given.removeprefix("file://"), without_file_scheme(given)
    return literal if name != literal and any(glob.iglob(literal, recursive=True)) else name


def _full_name(name: str) -> str:
    if "\0" in name:
        raise ValueError(f"a path cannot contain a null character, as {name!r} does")
    return path if is_url(path := without_file_scheme(name)) else absolute(path)


def _unpacked_extension(name: str) -> str:
    return extension_of(re.sub(r"(?i)\.gz(?=$|\?)", "", name))


def _expanded(name: str) -> Iterator[str]:
    """Expand braces, as in shard-{000..099}.tar. A file that really has such a name wins."""
    if "{" not in name or os.path.lexists(name):
        return iter([name])
    from braceexpand import braceexpand

    try:
        return braceexpand(name, escape=False)
    except ValueError:  # They do not pair up.
        return iter([name])


def _is_pattern(name: str) -> bool:
    """Brackets are common in the names of downloads, so in a video's name they are not enough."""
    if is_web(name) or not glob.has_magic(name) or os.path.lexists(name):
        return False
    if "*" in name or extension_of(name) not in _VIDEOS:
        return True
    return not is_url(name) and bool(glob.glob(name))


def _matches(storage: Storage, pattern: str) -> Iterator[str]:
    found = folders.matches(storage, pattern)
    if (first := next(found, None)) is None:
        raise SourceNotFoundError("nothing matches this pattern")
    return itertools.chain([first], found)


def _is_binary(head: bytes, encoding: str | None) -> bool:
    """A stray null byte does not make a list a video: the list's reader names the line that has it."""
    return not lists.is_text(head, encoding) and bool(_BINARY.search(head))


def _is_null_separated(head: bytes, encoding: str | None) -> bool:
    """Tell the output of `find -print0` from lines, of which one has a null byte."""
    first, _, rest = head.partition(b"\0")
    if not first or lists.is_text(head, encoding) or rest.startswith((b"\r", b"\n")):
        return False
    return b"\n" not in head or (b"\n" not in first and b"\0" in rest) or os.path.lexists(first)


def _null_separated(pipe: io.BufferedReader) -> Iterator[bytes]:
    rest = b""
    while data := pipe.read1():
        *names, rest = (rest + data).split(b"\0")
        yield from filter(None, names)
    yield from filter(None, [rest])
