"""Walks folders and expands globs, in sorted order and without going round a symbolic link."""

import glob
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import SourceError
from ..common.interruptions import raise_if_interruption
from ..sources import Storage, as_source_errors, is_url, remote_folders


class Folder(NamedTuple):
    path: str
    names: list[str]  # Of all in it that is not a folder.
    failure: SourceError | None = None


def walk(
    storage: Storage | None, root: str, skips: Callable[[str], bool] = lambda name: False
) -> Iterator[Folder]:
    """Only a URL needs `storage`. `skips` is asked about each name on this machine."""
    storage = storage if is_url(root) else None
    trees = set() if storage else {os.path.realpath(root)}
    pending = [root]
    while pending:
        path = pending.pop()
        try:
            names, folders = (
                remote_folders.listing(storage, path) if storage else _listing(path, trees, skips)
            )
        except SourceError as error:
            yield Folder(path, [], error)
        else:
            yield Folder(path, names)
            pending += reversed(folders)


def matches(storage: Storage, pattern: str) -> Iterator[str]:
    """Like `glob`, whose own `**` follows a loop of links until the path is too long."""
    if is_url(pattern):
        yield from remote_folders.matches(storage, pattern)
        return
    parts = pattern.split("/")
    if "**" not in parts:
        yield from sorted(glob.iglob(pattern))
        return
    place = parts.index("**")
    above, below = "/".join([*parts[:place], ""]), "/".join(parts[place + 1 :])
    for root in matches(storage, above or "./"):
        if not below:
            yield root
            continue
        for folder in walk(storage, root):
            if folder.failure:
                yield folder.path  # To be walked as an input, and recorded as unreadable.
            else:
                yield from matches(storage, os.path.join(glob.escape(folder.path), below))


def _listing(path: str, trees: set[str], skips: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """`trees` holds the real roots of this walk. Each of them is entered by one way only."""
    names, folders = [], []
    with as_source_errors(), os.scandir(path) as children:
        for child in children:
            if skips(child.name):
                continue
            if _is_folder(child):
                folders.append(child.path)
            else:
                names.append(child.name)
    names.sort()
    return names, [folder for folder in sorted(folders) if _is_new(folder, trees, skips)]


def _is_folder(child: os.DirEntry[str]) -> bool:
    try:
        return child.is_dir()
    except OSError as error:  # A link to itself, or to somewhere forbidden.
        raise_if_interruption(error)
        return False


def _is_new(folder: str, trees: set[str], skips: Callable[[str], bool]) -> bool:
    is_link = os.path.islink(folder)
    if not is_link and len(trees) == 1:
        return True
    target = os.path.realpath(folder)
    if not is_link:
        return target not in trees
    leads_back = os.path.realpath(os.path.dirname(folder)).startswith(os.path.join(target, ""))
    if leads_back or not trees.isdisjoint(_ways_in(target, skips)):
        return False
    trees.add(target)
    return True


def _ways_in(path: str, skips: Callable[[str], bool]) -> Iterator[str]:
    """Yield the folders from which a walk reaches this one."""
    yield path
    while not skips(os.path.basename(path)) and path != (path := os.path.dirname(path)):
        yield path
