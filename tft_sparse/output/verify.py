"""Checks of an output against its manifest."""

import concurrent.futures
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

    unread = [file for file in (*manifest.shards, *manifest.files) if file.path not in faults]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        checksums = pool.map(files.sha256, [files.join(output, file.path) for file in unread])
        for file, checksum in zip(unread, checksums, strict=True):
            if checksum != file.sha256:
                faults[file.path] = "altered: its checksum differs"

    if manifest.rows_read != manifest.rows_written + manifest.rows_rejected:
        faults["manifest.json"] = (
            f"altered: it says {manifest.rows_read} rows were read, but "
            f"{manifest.rows_written} written and {manifest.rows_rejected} rejected"
        )
    _refuse(output, faults)
    return manifest


def _missing_or_resized(output: str, manifest: Manifest, present: dict[str, int]) -> dict[str, str]:
    faults = dict.fromkeys(layout.listed(output, manifest) - present.keys(), "missing")
    for file in (*manifest.shards, *manifest.files):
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
