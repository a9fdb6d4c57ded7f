"""Which paths below an output are this tool's, and which would be mistaken for its."""

import posixpath
from collections.abc import Collection, Iterable

from tft_sparse.errors import Error
from tft_sparse.output.manifest import Manifest
from tft_sparse.storage import files

WORK = ".tft-sparse"
"""Holds the claim, the journal and the staged files while a run lasts."""

STAGING = f"{WORK}/staging"
JOURNAL = f"{WORK}/journal.json"
SUMMARIES = "fit/summaries.json"
ALWAYS_WRITTEN = (
    "report.html",
    "statistics.parquet",
    "transform_fn/saved_model.pb",
    "transformed_metadata/schema.pbtxt",
)


def sizes(output: str) -> dict[str, int]:
    """The size of every file outside the work folder, by its path relative to `output`."""
    prefix = files.join(output, "")
    found = files.walk(output, lambda path: path.startswith(f"{prefix}{WORK}/"))
    return {entry.path.removeprefix(prefix): entry.size for entry in found}


def listed(output: str, manifest: Manifest) -> set[str]:
    """The paths of the manifest's files."""
    vocabularies = [vocabulary.path for vocabulary in manifest.vocabularies.values()]
    paths = [file.path for file in manifest.all_files]
    require_inside(output, paths + vocabularies)
    return set(paths)


def require_inside(output: str, paths: Iterable[object]) -> None:
    for path in paths:
        if not isinstance(path, str) or {"", ".", "..", WORK} & set(path.split("/")):
            raise Error(
                f"The list of files in {output} is damaged: {path!r} is not a plain path inside "
                "that folder. Delete the output by hand, or choose another OUTPUT."
            )


def refuse_links(output: str, paths: Iterable[str]) -> None:
    """Raises if a folder between `output` and one of the paths is a link."""
    storage = files.backend(output)
    for folder in (files.join(output, parent) for parent in parents(paths)):
        if storage.is_link(folder):
            raise Error(
                f"{folder} is a link, and tft-sparse changes nothing outside OUTPUT. "
                "Remove the link, or choose another OUTPUT."
            )


def would_mix_in(path: str, splits: Collection[str]) -> bool:
    """Whether a reader that looks for shards or vocabularies by name would pick up `path`."""
    folder, name = posixpath.split(path)
    if name.startswith("."):
        return False
    if folder in splits:
        return name.startswith("part-") or ".tfrecord" in name
    return folder == "transform_fn/assets"


def parents(paths: Iterable[str]) -> list[str]:
    """The folders above relative paths, each before its own parent."""
    found = {path[:end] for path in paths for end, letter in enumerate(path) if letter == "/"}
    return sorted(found, reverse=True)


def some(items: Collection[str], separator: str = ", ", limit: int = 5) -> str:
    """The first few items, for a message."""
    rest = [f"and {len(items) - limit} more"] if len(items) > limit else []
    return separator.join(sorted(items)[:limit] + rest)
