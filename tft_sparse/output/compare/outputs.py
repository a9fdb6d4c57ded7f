"""What a comparison reads of one output."""

import functools
import gzip
import io
import json
import os
import re
from codecs import BOM_UTF8
from typing import Any

from tft_sparse.output import statistics
from tft_sparse.output.layout import SUMMARIES
from tft_sparse.output.manifest import read_manifest
from tft_sparse.output.report.tally import pooled
from tft_sparse.output.verify import read_listed
from tft_sparse.storage import files

_WITH_FREQUENCY = re.compile(rb"\d[\d.e+]* .*")


class Output:
    """A finished output, with each feature's statistics over all its splits."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self.path = os.fspath(path), files.absolute(path)
        self.manifest = read_manifest(self.path)
        splits = statistics.load(self.path, self.manifest).values()
        self.features = {
            name: pooled(split.features[name] for split in splits)
            for name in self.manifest.features
        }
        self._tokens: dict[str, list[bytes]] = {}

    def tokens(self, vocabulary: str, limit: int | None = None) -> list[bytes]:
        """A vocabulary's known tokens in the order of their ids, as its file spells them."""
        if vocabulary not in self._tokens:
            path = self.manifest.vocabularies[vocabulary].path
            content = read_listed(self.path, self.manifest, path)
            if path.endswith(".tfrecord.gz"):
                lines = list(statistics.read_records(gzip.GzipFile(fileobj=io.BytesIO(content))))
            else:
                lines = list(filter(None, content.removeprefix(BOM_UTF8).splitlines()))
            is_stock = self.manifest.vocabularies[vocabulary].num_oov_buckets is None
            self._tokens[vocabulary] = _without_frequencies(lines) if is_stock else lines
        return self._tokens[vocabulary] if limit is None else self._tokens[vocabulary][:limit]

    @functools.cached_property
    def summaries(self) -> dict[str, Any]:
        """What the fit's analyzers learned, by name."""
        if all(file.path != SUMMARIES for file in self.manifest.files):
            return {}
        return json.loads(read_listed(self.path, self.manifest, SUMMARIES))


def _without_frequencies(lines: list[bytes]) -> list[bytes]:
    """Stock TFT's `store_frequency=True` starts every line with a count, which is no token."""
    if all(map(_WITH_FREQUENCY.fullmatch, lines)):
        return [line.partition(b" ")[2] for line in lines]
    return lines
