"""Finds the files that INPUT names."""

import glob
import os
import re
from collections.abc import Callable

from tft_sparse.errors import Error
from tft_sparse.storage import files


def list_files(input: str, exclude: Callable[[str], bool]) -> list[files.Entry]:
    """The input's files in order of path. A file named outright is never skipped."""
    if not input:
        raise Error("INPUT is empty. Name a file, a folder, a glob or a bq:// table.")
    try:
        return _list_files(input, exclude)
    except OSError as error:
        raise Error(f"Cannot list {input}: {error}") from None


def _list_files(input: str, exclude: Callable[[str], bool]) -> list[files.Entry]:
    path = files.absolute(input)
    if entry := files.stat(path):
        return [entry]
    folders = [path]
    entries = []
    if glob.has_magic(path) and not os.path.isdir(path):
        matches = files.matches(path)
        # A pattern that spells out a leading dot or underscore asks for such names.
        fixed = root(input)
        if not _hidden(path, fixed):
            matches = [match for match in matches if not _hidden(match, fixed)]
        found = {match: files.stat(match) for match in matches}
        folders = [match for match, entry in found.items() if entry is None]
        entries = [entry for entry in found.values() if entry]
    for folder in folders:
        entries += _below(folder)
    kept = {entry.path: entry for entry in entries if not exclude(entry.path)}
    if not kept:
        is_there = glob.has_magic(path) or os.path.isdir(path)
        raise Error(f"No files found at {input}." if is_there else f"{input} does not exist.")
    return [kept[path] for path in sorted(kept)]


def root(input: str) -> str:
    """The file or folder that INPUT names, or the folder in which its pattern starts."""
    path = files.absolute(input)
    if not glob.has_magic(path) or os.path.exists(path):
        return path
    return re.split(r"[*?\[]", path)[0].rpartition("/")[0]


def _below(folder: str) -> list[files.Entry]:
    entries = files.walk(folder, lambda path: _hidden(path, folder))
    if not files.is_local(folder):
        return entries
    # A link such as `latest` beside the folder that it points to must not double its rows.
    by_place: dict[tuple[str, str], files.Entry] = {}
    for entry in entries:
        if not os.path.isfile(entry.path):
            raise Error(f"{entry.path} is a broken link or not a regular file.")
        parent, name = os.path.split(entry.path)
        by_place.setdefault((os.path.realpath(parent), name), entry)
    return list(by_place.values())


def _hidden(path: str, folder: str) -> bool:
    """Whether it is a dot file, a marker such as _SUCCESS, or an object store's folder."""
    return bool(re.search(r"/[._]|_\$folder\$$", path.removeprefix(folder.rstrip("/"))))
