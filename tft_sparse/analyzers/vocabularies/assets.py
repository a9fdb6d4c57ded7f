"""Files that travel with the saved transform, and their names."""

import hashlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Container

import tensorflow as tf
import tensorflow_transform as tft

from tft_sparse.errors import Error
from tft_sparse.upstream import tft_analyzers


def claim_filename(name: str) -> str:
    """Registers a vocabulary for `TFTransformOutput`, under a file name that no other has."""
    if not isinstance(name, str) or not name:
        raise Error(f"`name` is {name!r}, but must be a string that is not empty.")
    names, filenames = tft_analyzers.taken_names(tf.compat.v1.get_default_graph())
    _require_unused(name, names)
    filename = tft_analyzers.vocabulary_filename(name)
    # Some disks ignore letter case, and most limit a name to 255 bytes.
    if filename.casefold() in filenames or not 0 < len(filename.encode()) <= 200:
        filename = f"{filename[:40]}-{short_hash(name)}"
    tft.annotate_asset(name, filename)
    return filename


def filename_of_copy(name: str) -> str:
    """As `claim_filename`, for the copy of an existing file, which may be applied many times."""
    # No other vocabulary's file name has a dot.
    stem = tft_analyzers.vocabulary_filename(os.path.basename(name))[:40]
    filename = f"{stem or 'tokens'}.{short_hash(name)}"
    names, filenames = tft_analyzers.taken_names(tf.compat.v1.get_default_graph())
    if filename.casefold() not in filenames:
        _require_unused(name, names)
        tft.annotate_asset(name, filename)
    return filename


def _require_unused(name: str, names: Container[str]) -> None:
    if name in names:
        raise Error(
            f"the name {name!r} is used by two vocabularies. Rename one, or pass a list of "
            "features to tfs.vocabulary to share it."
        )


class Scratch:
    """A local folder that lasts as long as this object and the graph that is being traced."""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="tft_sparse-")
        owner = self if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        weakref.finalize(owner, shutil.rmtree, self._folder, ignore_errors=True)

    def write(self, filename: str, content: bytes) -> str:
        with open(path := os.path.join(self._folder, filename), "wb") as stream:
            stream.write(content)
        return path


def short_hash(content: str | bytes) -> str:
    return hashlib.sha256(os.fsencode(content)).hexdigest()[:12]
