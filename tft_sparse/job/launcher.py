"""The job: read a table, fit the transform, write TFRecords, check them and publish."""

import concurrent.futures
import contextlib
import dataclasses
import gc
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from tft_sparse import tables
from tft_sparse.errors import Error
from tft_sparse.job import quiet
from tft_sparse.job.options import WriteOptions
from tft_sparse.job.progress import Progress
from tft_sparse.job.splits import Splits
from tft_sparse.output.folder import OutputFolder, written_by_us
from tft_sparse.output.manifest import Manifest, read_manifest
from tft_sparse.storage import files
from tft_sparse.transform import user_function

Path = str | os.PathLike[str]


def run(
    input: Path,
    output: Path,
    preprocessing_fn: Callable[..., Any] | str | None = None,
    *,
    transform: Path | None = None,
    split: str | Mapping[str, float] | None = None,
    split_key: str | None = None,
    overwrite: bool = False,
    beam_args: Sequence[str] = (),
    verbose: bool = False,
    **options: Any,
) -> Manifest:
    """Runs the job as `tft-sparse run` does, and returns the output's manifest.

    Every option of the command is a keyword here, such as `schema`, `columns`, `fill`,
    `max_bad_rows`, `compression`, `shard_size` and `batch_check`.
    """
    write = {f.name: options.pop(f.name) for f in fields(WriteOptions) if f.name in options}
    if unknown := options.keys() - {field.name for field in fields(tables.ReadOptions)}:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    job = Job(
        os.fspath(input),
        files.absolute(output),
        preprocessing_fn,
        transform=None if transform is None else files.absolute(transform),
        read=tables.ReadOptions(**options),
        write=WriteOptions(**write),
        splits=Splits.parse(split, split_key),
        overwrite=overwrite,
        beam_args=beam_args,
        verbose=verbose,
    )
    return job.run()[0]


@dataclasses.dataclass(frozen=True)
class Job:
    input: str
    output: str
    preprocessing: Callable[..., Any] | str | None
    transform: str | None = None
    read: tables.ReadOptions = dataclasses.field(default_factory=tables.ReadOptions)
    write: WriteOptions = dataclasses.field(default_factory=WriteOptions)
    splits: Splits = dataclasses.field(default_factory=lambda: Splits.parse(None, None))
    overwrite: bool = False
    beam_args: Sequence[str] = ()
    verbose: bool = False

    def run(self, table: "tables.Table | None" = None) -> tuple[Manifest, list[str]]:
        """The manifest and the report's findings. A given `table` is read instead of `input`."""
        if self.preprocessing is not None and self.transform is not None:
            raise Error("Give --preprocessing to fit a transform or --transform to reuse one.")
        if isinstance(self.preprocessing, str):
            user_function.locate(self.preprocessing)
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(quiet.quiet(self.verbose))
            # Beam's options may hold a file system's address, and a typo should stop the job early.
            runner = self._runner() if self.beam_args else None
            if runner:
                runner.require_reachable(self.input, self.output)
            earlier = None if self.transform is None else read_manifest(self.transform)
            folder = OutputFolder(self.output, self.overwrite, self.splits.names)
            cleanup.enter_context(folder)
            progress = cleanup.enter_context(Progress())
            progress.show("starting")
            table = self._open_while_importing(table, earlier, cleanup)
            # A full collection would walk the million objects that TensorFlow imported.
            gc.freeze()
            cleanup.callback(gc.unfreeze)
            progress.total_rows = table.rows
            return self._run(runner or self._runner(), table, earlier, folder, progress)

    def _runner(self) -> Any:
        from tft_sparse.engines.beam.runner import Runner

        return Runner(self.beam_args)

    def _open_while_importing(
        self, table: "tables.Table | None", earlier: Manifest | None, cleanup: contextlib.ExitStack
    ) -> "tables.Table":
        """Inferring a schema and importing TensorFlow each take seconds, and a core apiece."""

        def open_table() -> "tables.Table":
            opened = table or tables.open_table(
                self.input,
                self.read,
                fitted=earlier.input_schema if earlier else None,
                exclude=written_by_us(self.output),
            )
            self.splits.columns(cleanup.enter_context(opened).features)
            return opened

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            opening = pool.submit(open_table)
            # Long enough to report a missing file at once, and for the reader's own imports.
            with contextlib.suppress(TimeoutError):
                opening.result(timeout=0.5)
            quiet.load_tensorflow(self.verbose, "tft_sparse.beam")
            return opening.result()

    def _run(
        self,
        runner: Any,
        table: "tables.Table",
        earlier: Manifest | None,
        folder: OutputFolder,
        progress: Progress,
    ) -> tuple[Manifest, list[str]]:
        import apache_beam as beam

        from tft_sparse.job import publishing, write
        from tft_sparse.job.fit import Fit
        from tft_sparse.job.source import Source
        from tft_sparse.transform import saving

        source = Source(table, self.splits, runner.workers, progress.run)
        if earlier and self.transform:
            copy = files.join(folder.staging, "transform")
            fit = beam.Create([saving.copy_earlier(self.transform, earlier, copy)])
        else:
            fit = Fit(source, self._function(), folder.staging)
        steps = write.Write(source, folder.staging, self.write)
        runner.execute(lambda pipeline: pipeline | "Fit" >> fit | "Write" >> steps)
        outcome = write.read_outcome(folder.staging)
        if outcome is None:
            raise Error(
                f"The workers left no result in {self.output}. Every worker must see the same "
                "storage at that path."
            )
        fitted, written = outcome
        if written.rows_rejected > self.read.max_bad_rows:
            raise Error(
                f"{written.rows_rejected} rows break the schema, more than --max-bad-rows "
                f"{self.read.max_bad_rows} allows. Run without that option to see the first."
            )
        table.check_unchanged()
        schema = earlier.input_schema if earlier else table.describe()
        contents = publishing.Contents(self.input, schema, self.splits.names, self.write)
        return publishing.publish(folder, contents, fitted, written)

    def _function(self) -> Callable[..., Any]:
        if isinstance(self.preprocessing, str):
            return user_function.load(*user_function.locate(self.preprocessing))
        return dict if self.preprocessing is None else self.preprocessing
