import contextlib
import functools
import gzip
import itertools
import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Annotated

from .. import Client
from ..common import arguments
from ..common.text import printable
from ..corpus import lists
from ..corpus.jsonl import replacing
from ..corpus.query import Query, unchanged_records
from ..corpus.records import ScanRecord, location_in
from ..scanning.report.joining import Joined, join
from ..scanning.report.page import write_page
from ..scanning.report.shot_list import ShotList, rows_to_join
from ..scanning.report.summary import Summary
from ..scanning.report.tables import write_csv, write_parquet
from ..sources import Location
from .terminal import (
    ColumnOption,
    EncodingOption,
    RootOption,
    StorageOption,
    argument,
    option,
    print_summary,
    refusing_bad_input,
    statuses_in,
    storage_options,
)

Writer = Callable[[IO[bytes]], None]
_MOST_LINKS = 40


def report(
    scans: Annotated[
        list[Path],
        argument("SCAN"),
    ],
    where: Annotated[str | None, option("SQL", 'A condition, such as "black < 0.5".')] = None,
    unique: Annotated[bool, option(None, "Only the best copy of each video.", "--unique")] = False,
    listed: Annotated[
        list[str] | None,
        option("STATUS", "Print the videos with this status, or these: a,b.", "--list"),
    ] = None,
    null: Annotated[bool, option(None, "End each name with NUL, for xargs -0.", "--null", "-0")] = False,
    html: Annotated[Path | None, option("FILE", "A page with plots, failures and copies.")] = None,
    csv: Annotated[Path | None, option("FILE", "The records as CSV.")] = None,
    parquet: Annotated[Path | None, option("FILE", "The records as Parquet.")] = None,
    thumbnails: Annotated[int, option("N", "How many videos of each section get pictures.", min=0)] = 200,
    force: Annotated[bool, option(None, "Replace files that exist.", "--force")] = False,
    shots: Annotated[Path | None, option("FILE", "The shots as CSV. --where then judges shots.")] = None,
    max_duration: Annotated[float | None, option("SECONDS", "Split the shots that are longer.")] = None,
    own_list: Annotated[
        Path | None,
        option("LIST", "Keep the rows of this list that pass, or add its columns to --shots.", "--join"),
    ] = None,
    segments: Annotated[
        str | None, option("START,END", "The list's columns to which shots are cut, or none.")
    ] = None,
    out: Annotated[Path | None, option("FILE", "Where --join writes.")] = None,
    column: ColumnOption = None,
    root: RootOption = None,
    encoding: EncodingOption = None,
    storage_option: StorageOption = None,
) -> None:
    """Sum up a scan, export it, list its shots, or clean a list with it.

    A SCAN is a scan file. Several, such as all shards, are read as one.
    """
    with refusing_bad_input(), contextlib.ExitStack() as stack:
        statuses = statuses_in(listed)
        if null and not statuses:
            raise ValueError("-0 goes with --list")
        _check_shot_options(shots, max_duration, own_list, segments, out)
        if (own_list and not (out or shots)) or (not own_list and (out or column or root or encoding)):
            raise ValueError(
                "--join LIST and --out FILE go together, and --column, --root and --encoding with them"
            )
        if own_list and (html or csv or parquet or statuses):
            raise ValueError("--join writes only the list; ask for --list, --csv, --parquet or --html apart")
        _check_targets(
            filter(None, [csv, parquet, html, out, shots]), filter(None, [*scans, own_list]), force
        )
        client = stack.enter_context(Client(storage_options=storage_options(storage_option)))
        if own_list and own_list.exists() and not own_list.is_file():
            raise ValueError(f"--join reads its list twice, so {own_list} must be a regular file")
        if own_list and out:
            query = Query(scans, where, client, unique=unique, ok_by_default=True)
            _clean(query, own_list, out, root, column, encoding, unique=unique)
            return
        scans = [stack.enter_context(_rereadable(scan)) for scan in scans]
        records: Callable[[], Iterable[ScanRecord]] = functools.partial(unchanged_records, scans)
        if shots:
            rows = None
            if own_list:
                start = Location.named(_root_of(own_list, root, column, encoding) or ".").file
                rows = rows_to_join(
                    str(own_list), segments, root=start, path_column=column, encoding=encoding
                )
            found = ShotList(scans, where, client, unique=unique, longest=max_duration or math.inf, rows=rows)
            _export(found.write, shots, _mode_like(own_list) if own_list else 0o666)
            _print_counts(found.counts)
            records = found.records if where is not None or unique else records
        elif where is not None or unique or statuses:
            records = Query(scans, where, client, unique=unique).passing
        if csv:
            _export(functools.partial(write_csv, records()), csv)
        if parquet:
            _export(functools.partial(write_parquet, records()), parquet)
        if html:
            title = scans[0].name + (f" and {len(scans) - 1} more" if scans[1:] else "")
            _export(functools.partial(write_page, records, title, thumbnails, client), html)
        if statuses:
            _print_names((record for record in records() if record.status in statuses), null)
        elif not (csv or parquet or html or shots):
            summary = Summary()
            for record in records():
                summary.add(record)
            print_summary(summary)


def _check_shot_options(
    shots: Path | None, longest: float | None, own_list: Path | None, segments: str | None, out: Path | None
) -> None:
    if longest is not None and arguments.positive("--max-duration", longest) and not shots:
        raise ValueError("--max-duration goes with --shots")
    if segments is not None and not (shots and own_list):
        raise ValueError("--segments goes with --shots and --join")
    if shots and out:
        raise ValueError("--shots names its own file, so leave out --out")
    if shots and shots.suffix.lower() in (".parquet", ".json", ".jsonl", ".tsv", ".gz"):
        raise ValueError(f"--shots writes CSV, and not {shots.suffix}")


def _root_of(file: Path, root: str | None, column: str | None, encoding: str | None) -> str:
    return lists.root_of(file, column, encoding) if root is None else root


def _mode_like(file: Path) -> int:
    """A private list may hold signed URLs."""
    return file.stat().st_mode & 0o666 | 0o600


@contextlib.contextmanager
def _rereadable(scan: Path) -> Iterator[Path]:
    """A pipe would be empty the second time."""
    if not scan.is_fifo():
        yield scan
        return
    with tempfile.TemporaryDirectory() as folder:
        with scan.open("rb") as pipe, (copy := Path(folder, scan.name)).open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy


def _clean(
    query: Query,
    file: Path,
    out: Path,
    root: str | None,
    column: str | None,
    encoding: str | None,
    *,
    unique: bool,
) -> None:
    def write(target: IO[bytes]) -> None:
        with file.open("rb") as source:
            if out.suffix.lower() != ".gz":
                lists.copy_without(source, joined.removed, target, encoding)
                return
            with gzip.open(target, "wb", compresslevel=6) as packed:
                lists.copy_without(source, joined.removed, packed, encoding)

    start = _root_of(file, root, column, encoding)
    joined = join(query, str(file), root=Location.named(start or ".").file, column=column, encoding=encoding)
    _export(write, out, _mode_like(file))
    _print_counts(_counts_of(joined, unique))
    paths = lists.read_paths(file, column=column, encoding=encoding)
    is_relative = not all(os.path.isabs(path) or "://" in path for path in itertools.islice(paths, 1))
    if is_relative and start and os.path.realpath(start) != os.path.realpath(out.parent):
        print(printable(f"Its relative paths still start at {start}."), file=sys.stderr)


def _counts_of(joined: Joined, unique: bool) -> list[tuple[int, str]]:
    return [
        (joined.rows, "rows"),
        (joined.unseen, "removed: the scan has not seen them"),
        *[(joined.stale, "removed: they have changed or gone since the scan")] * bool(joined.stale),
        *((count, f"removed by {rule}") for rule, count in joined.failing.items()),
        *[(joined.copies, "removed by --unique")] * unique,
        (joined.rows - len(joined.removed), "kept"),
    ]


def _print_counts(lines: list[tuple[int, str]]) -> None:
    """On standard error, since the list itself may go to standard output."""
    for count, text in lines:
        print(printable(f"{count:>{len(f'{lines[0][0]:,}')},} {text}"), file=sys.stderr)


def _check_targets(targets: Iterable[Path], inputs: Iterable[Path], force: bool) -> None:
    taken = set(map(os.path.realpath, inputs))
    for path in targets:
        if (real := os.path.realpath(arguments.local_path("a report", path))) in taken:
            raise ValueError(f"{path} is named twice, and would be overwritten")
        taken.add(real)
        if path.is_file() and not force and _descriptor_of(path) is None:
            raise FileExistsError(f"{path} exists; pass --force to replace it")


def _descriptor_of(path: Path) -> int | None:
    """Say which of our open streams a name such as /dev/stdout stands for. It may be redirected to a file."""
    if str(path) == "-":
        return 1
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if match := re.fullmatch(rf"(?:/proc/{os.getpid()}(?:/task/\d+)?|/dev)/fd/(\d+)", str(path)):
            return int(match[1])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    for descriptor in (1, 2):  # As in `--csv job.log >> job.log`.
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
    return None


def _export(write: Writer, path: Path, mode: int = 0o666) -> None:
    """A stream is written where it stands. A file appears whole or not at all, and `mode` is a new one's."""
    if (descriptor := _descriptor_of(path)) is not None or (path.exists() and not path.is_file()):
        with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
            write(file)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target, mode) as file:
        write(file)
    print(printable(f"Wrote {path}"), file=sys.stderr)


def _print_names(records: Iterable[ScanRecord], null: bool) -> None:
    """A pipe gets a name's own bytes, unless they would pass for two lines."""
    is_terminal = sys.stdout.isatty()
    for name in (location_in(vars(record)).label for record in records):
        if is_terminal:
            name = printable(name)
        elif not null and ("\n" in name or "\r" in name):
            name = printable(name)
            print(f"{name} has a line break, which only -0 can pass on", file=sys.stderr)
        sys.stdout.buffer.write(os.fsencode(name) + (b"\0" if null else b"\n"))
    sys.stdout.buffer.flush()
