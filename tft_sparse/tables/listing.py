"""Finds the files that INPUT names."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable

from tft_sparse.errors import Error
from tft_sparse.storage import files

# Dot files, markers such as _SUCCESS, and an object store's folders. `_year=2020` holds rows.
_HIDDEN = re.compile(r"/\.|/_(?![^/]*=)|_\$folder\$$")


def list_files(input: str, exclude: Callable[[str], bool]) -> list[files.Entry]:
    """The input's files in order of path. A file named outright is never skipped."""
    if not input:
        raise Error("INPUT is empty. Name a file, a folder, a glob or a bq:// table.")
    try:
        return _list_files(input, exclude)
    except OSError as error:
        raise Error(f"Cannot list {input}: {error}") from None


def root(input: str) -> str:
    """The file or folder that INPUT names, or the folder in which its pattern starts."""
    path = files.absolute(input)
    return files.fixed_folder(path) if _is_pattern(path) else path


def _is_pattern(path: str) -> bool:
    return glob.has_magic(path) and not os.path.exists(path)


def _list_files(input: str, exclude: Callable[[str], bool]) -> list[files.Entry]:
    path, folder = files.absolute(input), root(input).rstrip("/")
    if entry := files.stat(path):
        return [entry]
    # A pattern that spells out a leading dot or underscore asks for such names.
    asked = [name for name in path.removeprefix(folder).split("/") if _HIDDEN.search(f"/{name}")]
    hidden: list[str] = []

    def skip(found: str) -> bool:
        for name in found.removeprefix(folder).split("/"):
            if _HIDDEN.search(f"/{name}") and not any(
                fnmatch.fnmatchcase(name, each) for each in asked
            ):
                hidden.append(found)
                return True
        return False

    entries = files.match(path, skip) if _is_pattern(path) else []
    if not entries and not (_is_pattern(path) and files.is_local(path)):
        entries = files.walk(path, skip)  # On a store, a folder's name may have brackets too.
    if entries := _distinct([entry for entry in entries if not exclude(entry.path)]):
        return entries
    if hidden:
        raise Error(
            f"No files found at {input}, as names that start with '.' or '_' are skipped, such as "
            f"{hidden[0]}. A glob that spells out that character reads them, as in '{folder}/_*'."
        )
    is_there = glob.has_magic(path) or os.path.isdir(path)
    raise Error(f"No files found at {input}." if is_there else f"{input} does not exist.")


def _distinct(entries: list[files.Entry]) -> list[files.Entry]:
    """A link such as `latest` beside the folder that it points to must not double its rows."""
    if not entries or not files.is_local(entries[0].path):
        return entries
    by_place: dict[tuple[str, str], files.Entry] = {}
    for entry in entries:
        if not os.path.isfile(entry.path):
            raise Error(f"{entry.path} is a broken link or not a regular file.")
        parent, name = os.path.split(entry.path)
        by_place.setdefault((os.path.realpath(parent), name), entry)
    return list(by_place.values())
