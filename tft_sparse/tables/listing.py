"""Finds the files that INPUT names."""

import glob
import os
import re
from collections.abc import Callable

from tft_sparse import files
from tft_sparse.errors import Error


def list_files(input: str, exclude: Callable[[str], bool]) -> list[files.Entry]:
    """The input's files in order of path. A file named outright is never skipped."""
    if not input:
        raise Error("INPUT is empty. Name a file, a folder, a glob or a bq:// table.")
    path = files.absolute(input)
    if entry := stat(path):
        return [entry]
    folders = [path]
    entries = []
    if glob.has_magic(path) and not os.path.isdir(path):
        matches = _matches(path)
        # A pattern that spells out a leading dot or underscore asks for such names.
        fixed = root(input)
        if not _hidden(path, fixed):
            matches = [match for match in matches if not _hidden(match, fixed)]
        found = {match: stat(match) for match in matches}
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


def stat(path: str) -> files.Entry | None:
    """The file at exactly this path."""
    if files.is_local(path):
        if not os.path.isfile(path):
            return None
        status = os.stat(path)
        return files.Entry(path, status.st_size, status.st_mtime)
    return next((entry for entry in _remote(glob.escape(path)) if entry.path == path), None)


def _below(folder: str) -> list[files.Entry]:
    if not files.is_local(folder):
        return [entry for entry in files.walk(folder) if not _hidden(entry.path, folder)]
    # Unlike `files.walk`, this follows links to folders and does not pass over unreadable ones.
    entries, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_refuse):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _hidden(f"/{name}", ""))
        for path in (files.join(parent, name) for name in names):
            if not _hidden(path, parent):
                if (entry := stat(path)) is None:
                    raise Error(f"{path} is a broken link or not a regular file.")
                entries.append(entry)
    return entries


def _refuse(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise Error(f"Cannot list {error.filename}: {error.strerror}.")


def _matches(pattern: str) -> list[str]:
    if files.is_local(pattern):
        return [match.rstrip("/") for match in glob.glob(pattern, recursive=True)]
    return [entry.path for entry in _remote(pattern)]


def _remote(pattern: str) -> list[files.Entry]:
    from apache_beam.io.filesystems import FileSystems

    try:
        matches = FileSystems.match([pattern])[0].metadata_list
    except (OSError, ValueError) as error:
        raise Error(f"Cannot list {pattern}: {error}") from None
    return [files.Entry(m.path, m.size_in_bytes, m.last_updated_in_seconds) for m in matches]


def _hidden(path: str, folder: str) -> bool:
    """Whether it is a dot file, a marker such as _SUCCESS, or an object store's folder."""
    return bool(re.search(r"/[._]|/$|_\$folder\$$", path.removeprefix(folder.rstrip("/"))))
