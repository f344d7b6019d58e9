import contextlib
import functools
import gzip
import itertools
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Annotated

from ..common import arguments
from ..common.text import printable
from ..corpus import lists
from ..corpus.query import Sieve
from ..corpus.records import ScanRecord, label_of
from ..corpus.scan_file import latest_records
from ..scanning.inputs import settled
from ..scanning.report.joining import Joined, join
from ..scanning.report.page import write_page
from ..scanning.report.summary import Summary
from ..scanning.report.tables import write_csv, write_parquet
from .statuses import print_summary, refusing_bad_input, statuses_in
from .terminal import (
    ColumnOption,
    EncodingOption,
    RootOption,
    StorageOption,
    argument,
    option,
    storage_options,
)

Writer = Callable[[IO[bytes]], None]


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
    own_list: Annotated[
        Path | None, option("LIST", "Write this list again, with the rows that pass.", "--join")
    ] = None,
    out: Annotated[Path | None, option("FILE", "Where --join writes.")] = None,
    column: ColumnOption = None,
    root: RootOption = None,
    encoding: EncodingOption = None,
    storage_option: StorageOption = None,
) -> None:
    """Sum up a scan, export it, or clean a list with it.

    A SCAN is a scan file. Several, such as all shards, are read as one.
    """
    with refusing_bad_input(), contextlib.ExitStack() as stack:
        statuses = statuses_in(listed)
        if null and not statuses:
            raise ValueError("-0 goes with --list")
        if (own_list is None) != (out is None) or (not own_list and (column or root or encoding)):
            raise ValueError(
                "--join LIST and --out FILE go together, and --column, --root and --encoding with them"
            )
        if own_list and (html or csv or parquet or statuses):
            raise ValueError("--join writes only the list; ask for --list, --csv, --parquet or --html apart")
        _check_targets(filter(None, [csv, parquet, html, out]), filter(None, [*scans, own_list]), force)
        if own_list and out:
            if own_list.exists() and not own_list.is_file():
                raise ValueError(f"--join reads its list twice, so {own_list} must be a regular file")
            sieve = Sieve(scans, "status = 'ok'" if where is None else where, unique=unique)
            _clean(sieve, own_list, out, root, column, encoding, unique=unique)
            return
        scans = [stack.enter_context(_rereadable(scan)) for scan in scans]
        is_sifted = where is not None or unique
        records = (
            Sieve(scans, where, unique=unique).passing
            if is_sifted
            else functools.partial(latest_records, scans)
        )
        if csv:
            _export(functools.partial(write_csv, records()), csv)
        if parquet:
            _export(functools.partial(write_parquet, records()), parquet)
        if html:
            title = scans[0].name + (f" and {len(scans) - 1} more" if scans[1:] else "")
            settings = storage_options(storage_option)
            _export(functools.partial(write_page, records, title, thumbnails, settings), html)
        if statuses:
            _print_names((record for record in records() if record.status in statuses), null)
        elif not (csv or parquet or html):
            summary = Summary()
            for record in records():
                summary.add(record)
            print_summary(summary)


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
    sieve: Sieve,
    file: Path,
    out: Path,
    root: str | None,
    column: str | None,
    encoding: str | None,
    *,
    unique: bool,
) -> None:
    def paths(start: str) -> Iterable[str]:
        return lists.read_paths(file, root=start, column=column, encoding=encoding)

    def write(target: IO[bytes]) -> None:
        with file.open("rb") as source:
            if out.suffix.lower() != ".gz":
                lists.copy_without(source, joined.removed, target, encoding)
                return
            with gzip.open(target, "wb", compresslevel=6) as packed:
                lists.copy_without(source, joined.removed, packed, encoding)

    start = lists.likely_root(str(file), paths) if root is None else root
    joined = join(sieve, str(file), root=settled(start or "."), column=column, encoding=encoding)
    _export(write, out)
    _print_counts(joined, unique)
    is_relative = not all(os.path.isabs(path) or "://" in path for path in itertools.islice(paths(""), 1))
    if is_relative and start and os.path.realpath(start) != os.path.realpath(out.parent):
        print(printable(f"Its relative paths still start at {start}."), file=sys.stderr)


def _print_counts(joined: Joined, unique: bool) -> None:
    """On standard error, since the list itself may go to standard output."""
    lines = [
        (joined.rows, "rows"),
        (joined.unseen, "removed: the scan has not seen them"),
        *((count, f"removed by {rule}") for rule, count in joined.failing.items()),
        *[(joined.copies, "removed by --unique")] * unique,
        (joined.rows - len(joined.removed), "kept"),
    ]
    for count, text in lines:
        print(printable(f"{count:>{len(f'{joined.rows:,}')},} {text}"), file=sys.stderr)


def _check_targets(targets: Iterable[Path], inputs: Iterable[Path], force: bool) -> None:
    taken = set(map(os.path.realpath, inputs))
    for path in targets:
        if (real := os.path.realpath(arguments.local_path("a report", path))) in taken:
            raise ValueError(f"{path} is named twice, and would be overwritten")
        taken.add(real)
        if path.is_file() and not force:
            raise FileExistsError(f"{path} exists; pass --force to replace it")


def _export(write: Writer, path: Path) -> None:
    """A file appears whole or not at all."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        with path.open("wb") as file:
            write(file)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with draft.open("xb") as file:
            write(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    print(printable(f"Wrote {path}"), file=sys.stderr)


def _print_names(records: Iterable[ScanRecord], null: bool) -> None:
    """A pipe gets a name's own bytes, unless they would pass for two lines."""
    is_terminal = sys.stdout.isatty()
    for name in map(label_of, records):
        if is_terminal:
            name = printable(name)
        elif not null and "\n" in name:
            name = printable(name)
            print(f"{name} has a line break, which only -0 can pass on", file=sys.stderr)
        sys.stdout.buffer.write(os.fsencode(name) + (b"\0" if null else b"\n"))
    sys.stdout.buffer.flush()
