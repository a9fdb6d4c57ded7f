"""Checks of an output against its manifest."""

import hashlib
import os
from codecs import BOM_UTF8

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.manifest import NAME, Manifest, read_manifest
from tft_sparse.storage import files


def check_whole(output: str | os.PathLike[str]) -> Manifest:
    """The manifest of a finished output whose files are all there at their sizes. Reads no data."""
    output = files.absolute(output)
    manifest = read_manifest(output)
    _refuse(output, _quick_faults(output, manifest, layout.sizes(output)))
    return manifest


def verify(output: str | os.PathLike[str]) -> Manifest:
    """The manifest of an output that is byte for byte what the job wrote, with nothing mixed in."""
    output = files.absolute(output)
    manifest = read_manifest(output)
    present = layout.sizes(output)
    faults = _quick_faults(output, manifest, present)

    for path in present.keys() - layout.listed(output, manifest):
        if layout.would_mix_in(path, manifest.splits):
            faults[path] = "extra: the manifest does not list it"

    unread = [file for file in manifest.all_files if file.path not in faults]
    checksums = files.in_parallel(files.sha256, [files.join(output, file.path) for file in unread])
    for file, checksum in zip(unread, checksums, strict=True):
        if checksum != file.sha256:
            faults[file.path] = "altered: its checksum differs"

    for name, entry in manifest.vocabularies.items() if manifest.format_version == 1 else ():
        if entry.path not in faults and not entry.path.endswith(".gz"):
            lines = files.read(files.join(output, entry.path)).removeprefix(BOM_UTF8).splitlines()
            if not sum(map(bool, lines)) <= entry.tokens <= len(lines):
                faults[NAME] = f"altered: the vocabulary {name!r} has not {entry.tokens} tokens"
    _refuse(output, faults)
    return manifest


def read_listed(output: str, manifest: Manifest, path: str) -> bytes:
    """The bytes of a file that `manifest` lists, refused unless they are what the job wrote.

    `path` is relative to `output`. This also notices an output that was overwritten meanwhile.
    """
    file = next((file for file in manifest.all_files if file.path == path), None)
    if file is None:
        raise Error(f"The manifest of {output} does not list {path}.")
    layout.require_inside(output, [path])
    if not files.exists(stored := files.join(output, path)):
        _refuse(output, {path: "missing"})
    content = files.read(stored)
    if hashlib.sha256(content).hexdigest() != file.sha256:
        _refuse(output, {path: "altered: its checksum differs"})
    return content


def _quick_faults(output: str, manifest: Manifest, present: dict[str, int]) -> dict[str, str]:
    faults = dict.fromkeys(layout.listed(output, manifest) - present.keys(), "missing")
    for file in manifest.all_files:
        size = present.get(file.path, file.bytes)
        if size != file.bytes:
            fault = "cut" if size < file.bytes else "altered"
            faults[file.path] = f"{fault}: it has {size} bytes, and {file.bytes} were written"
    if contradiction := manifest.miscount() or _too_many_ids(manifest):
        faults[NAME] = f"altered: {contradiction}"
    return faults


def _too_many_ids(manifest: Manifest) -> str | None:
    """Format 1 has no checksum, but it gives the size of a vocabulary twice."""
    for name, feature in manifest.features.items() if manifest.format_version == 1 else ():
        entry = manifest.vocabularies.get(feature.vocabulary or "")
        if entry and entry.num_oov_buckets is not None and feature.id_range:
            ids = entry.tokens + entry.num_oov_buckets
            if ids > feature.id_range[1]:
                return f"{name!r} has ids up to {feature.id_range[1]}, its vocabulary up to {ids}"
    return None


def _refuse(output: str, faults: dict[str, str]) -> None:
    if faults:
        lines = layout.some([f"{path} is {fault}" for path, fault in faults.items()], "\n  ", 20)
        raise Error(
            f"{output} does not match its manifest:\n  {lines}\n"
            "Remove any extra files. Restore the others, or run the job again with --overwrite."
        )
