"""The job's last pass: every part of the input is transformed, written and read back."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from apache_beam.utils.shared import Shared

from tft_sparse.engines.passes import Earlier, Pass
from tft_sparse.errors import Error
from tft_sparse.job import publishing
from tft_sparse.job.source import Part, Source
from tft_sparse.job.writer import Writer, Written
from tft_sparse.transform.folders import Fitted
from tft_sparse.transform.transformer import Transformer


@dataclasses.dataclass
class WritePass(Pass):
    """Follows a pass whose result is a `Fitted`. Its own is what `publishing.commit` takes."""

    source: Source
    staging: str
    contents: publishing.Contents
    max_bad_rows: int
    name = "writing"
    _shared: Shared = dataclasses.field(default_factory=Shared)

    def plan(self, earlier: Earlier) -> Iterable[Part]:
        return self.source.parts(self._transformer(earlier[-1]).columns)

    def map(self, part: Part, earlier: Earlier) -> Iterator[tuple[int, Written]]:
        with self.writer(earlier[-1], part.place) as writer:
            rows = self.source.chunks(part, self.name, writer.written.counts)
            writer.write(rows, self.source.spare_threads(part))
        yield part.place, writer.written

    def merge(self, key: int, values: Iterable[Written]) -> Written:
        """A part that was written twice counts once."""
        return next(iter(values))

    def finish(self, merged: Iterable[tuple[int, Written]], earlier: Earlier) -> dict[str, Any]:
        written = Written.merged(part for _, part in merged)
        if written.rows_rejected > self.max_bad_rows:
            raise Error(
                f"{written.rows_rejected} rows break the schema, more than --max-bad-rows "
                f"{self.max_bad_rows} allows. Run without that option to see the first."
            )
        if not self.contents.options.allow_empty:
            _refuse_empty(written, self.source.splits.names)
        contents = self.contents
        if written.counts:  # Batches from a user's own pipeline have none.
            counts = self.source.row_counts(written.counts, written.rows_rejected)
            contents = dataclasses.replace(contents, row_counts=counts)
        return publishing.prepare(self.staging, contents, earlier[-1], written)

    def writer(self, fitted: Fitted, place: int) -> Writer:
        options, by_split = self.contents.options, self.source.by_split
        return Writer(self._transformer(fitted), by_split, self.staging, options, place)

    def _transformer(self, fitted: Fitted) -> Transformer:
        """One for each process."""
        return self._shared.acquire(lambda: Transformer(fitted))


def _refuse_empty(written: Written, splits: Iterable[str]) -> None:
    advice = "If that is expected, pass --allow-empty."
    if written.rows_rejected and not written.shards:
        raise Error(
            f"All {written.rows_rejected:,} rows break the schema, so there is nothing to write. "
            f"Run without --max-bad-rows to see the first. {advice}"
        )
    if not written.shards:
        raise Error(f"The input gives no rows, so there is nothing to write. {advice}")
    filled = {split for _, split, _ in written.shards}
    if empty := [split for split in splits if split not in filled]:
        rows = written.rows_read - written.rows_rejected
        raise Error(f"The split {empty[0]!r} gets none of the {rows:,} rows. {advice}")
