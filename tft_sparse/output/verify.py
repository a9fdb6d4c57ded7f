"""Checks of an output against its manifest."""

import hashlib
import os

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.manifest import Manifest, read_manifest
from tft_sparse.storage import files


def check_whole(output: str | os.PathLike[str]) -> Manifest:
    """The manifest of a finished output whose files are all there at their sizes. Reads no data."""
    output = files.absolute(output)
    manifest = read_manifest(output)
    _refuse(output, _missing_or_resized(output, manifest, layout.sizes(output)))
    return manifest


def verify(output: str | os.PathLike[str]) -> Manifest:
    """The manifest of an output that is byte for byte what the job wrote, with nothing mixed in."""
    output = files.absolute(output)
    manifest = read_manifest(output)
    present = layout.sizes(output)
    faults = _missing_or_resized(output, manifest, present)

    for path in present.keys() - layout.listed(output, manifest):
        if layout.would_mix_in(path, manifest.splits):
            faults[path] = "extra: the manifest does not list it"

    unread = [file for file in manifest.all_files if file.path not in faults]
    checksums = files.in_parallel(files.sha256, [files.join(output, file.path) for file in unread])
    for file, checksum in zip(unread, checksums, strict=True):
        if checksum != file.sha256:
            faults[file.path] = "altered: its checksum differs"

    if miscount := manifest.miscount():
        faults["manifest.json"] = f"altered: {miscount}"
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


def _missing_or_resized(output: str, manifest: Manifest, present: dict[str, int]) -> dict[str, str]:
    faults = dict.fromkeys(layout.listed(output, manifest) - present.keys(), "missing")
    for file in manifest.all_files:
        size = present.get(file.path, file.bytes)
        if size != file.bytes:
            fault = "cut" if size < file.bytes else "altered"
            faults[file.path] = f"{fault}: it has {size} bytes, and {file.bytes} were written"
    return faults


def _refuse(output: str, faults: dict[str, str]) -> None:
    if faults:
        lines = layout.some([f"{path} is {fault}" for path, fault in faults.items()], "\n  ", 20)
        raise Error(
            f"{output} does not match its manifest:\n  {lines}\n"
            "Remove any extra files. Restore the others, or run the job again with --overwrite."
        )
