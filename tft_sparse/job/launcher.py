"""The job from start to end: claim the output, open the input, run the passes, and commit."""

import contextlib
import dataclasses
import importlib
import inspect
import logging
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, ParamSpec

from tft_sparse.engines.passes import Engine, StagedInput
from tft_sparse.engines.progress import Progress
from tft_sparse.errors import Error
from tft_sparse.job.options import Job, input_name
from tft_sparse.options import as_keywords, keywords_in_errors
from tft_sparse.output.folder import OutputFolder, written_by_us
from tft_sparse.output.manifest import NAME, Manifest, read_manifest
from tft_sparse.storage import files
from tft_sparse.tables.options import ReadOptions
from tft_sparse.transform import user_function
from tft_sparse.upstream import host

if TYPE_CHECKING:
    from tft_sparse.job.source import Source

FINDINGS_SHOWN = 5

Parameters = ParamSpec("Parameters")


def _taking(options: Callable[Parameters, Job]) -> Callable[Parameters, Manifest]:
    """Gives `run` the signature of `Job`, for editors, type checkers and `help` alike."""

    @keywords_in_errors()
    def run(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Manifest:
        """Reads a table, fits a transform, writes TFRecords, reads them back and publishes them.

        Every option of `tft-sparse run` is a keyword here: `--max-bad-rows 10` is
        `max_bad_rows=10`, and `--no-batch-check` is `batch_check=False`.

        Args:
            input: A file, folder, glob or bq:// table; a DataFrame, Arrow table or list of dicts.
            output: The folder to write.
            preprocessing_fn: The function to fit, or `FILE.py[:NAME]`. Without it or `transform`,
                the columns are written as they are.
            beam_args: Beam's options, such as `["--direct_num_workers=4"]`.
            spark: A SparkSession to run on. A Spark DataFrame as `input` brings its own.

        Returns:
            The output's manifest. The report's first findings are logged as warnings.

        Raises:
            tfs.Error: For a wrong option, bad data or a failed check. The output is as it was.

        >>> import tempfile, tft_sparse as tfs
        >>> with tempfile.TemporaryDirectory() as output:
        ...     tfs.run([{"tags": ["a", "b"]}, {"tags": []}], output).rows_written
        2
        """
        manifest, findings = launch(Job.from_keywords(*arguments, **keywords))
        for finding in findings[:FINDINGS_SHOWN]:
            logging.getLogger("tft_sparse").warning("%s", as_keywords(finding))
        return manifest

    signature = inspect.signature(options).replace(return_annotation=Manifest)
    vars(run)["__signature__"], run.__qualname__ = signature, "run"
    return run


run = _taking(Job)


def launch(
    job: Job, engine: Engine | None = None, load: Callable[[str], object] = importlib.import_module
) -> tuple[Manifest, list[str]]:
    """The output's manifest, and the report's findings.

    `engine` replaces the one that the job's options name, and `load` imports TensorFlow.
    """
    if isinstance(job.preprocessing_fn, str):
        user_function.locate(job.preprocessing_fn)
    with host.kept_as_it_is(), contextlib.ExitStack() as cleanup:

        def chosen_engine() -> Engine:
            from tft_sparse.engines.choosing import open_engine

            chosen = cleanup.enter_context(open_engine(job.beam_args, job.spark, job.verbose))
            chosen.require_reachable(*(p for p in (job.input, job.output) if isinstance(p, str)))
            return engine or chosen

        # Beam's options may hold a file system's address. Without any, its import can wait.
        early = chosen_engine() if job.beam_args or job.spark else None
        folder = cleanup.enter_context(OutputFolder(job.output, job.overwrite, job.splits.names))
        progress = cleanup.enter_context(Progress(folder.staging))
        earlier = None if job.transform is None else _earlier(str(job.transform), load)
        staged = early.stage(job.input, folder.staging) if early else None
        if early and early.has_own_account:
            job = dataclasses.replace(job, workers_use_own_account=True)
        with _meanwhile(lambda: load("tft_sparse.job.fit")):
            source = cleanup.enter_context(_open_source(job, earlier, staged, folder.staging))
        progress.total_rows = source.table.rows
        running = early or chosen_engine()
        return _run_passes(job, source, earlier, running, folder)


def _earlier(folder: str, load: Callable[[str], object]) -> Manifest:
    """Only a folder of stock TFT needs TensorFlow to be described."""
    if files.exists(files.join(folder, NAME)):
        return read_manifest(folder)
    load("tft_sparse.transform.folders")
    from tft_sparse.transform.folders import open_transform

    return open_transform(folder)


@contextlib.contextmanager
def _meanwhile(importing: Callable[[], object]) -> Iterator[None]:
    """Inferring a schema and importing TensorFlow each take seconds, and a core apiece.

    The block keeps this thread, where Ctrl-C arrives, and a head start to report a missing file.
    """
    timer = threading.Timer(0.5, importing)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
    importing()


def _open_source(
    job: Job, earlier: Manifest | None, staged: StagedInput | None, scratch: str
) -> contextlib.AbstractContextManager["Source"]:
    from tft_sparse.job.source import open_source

    is_ours, paths = written_by_us(job.output), staged.paths if staged else ()
    input = staged.folder if staged else job.input
    read = ReadOptions.of(job)
    return open_source(input, read, job, scratch, earlier, lambda p: p not in paths and is_ours(p))


def _run_passes(
    job: Job, source: "Source", earlier: Manifest | None, engine: Engine, folder: OutputFolder
) -> tuple[Manifest, list[str]]:
    from tft_sparse.job import fit, publishing, write
    from tft_sparse.job.options import FitOptions, WriteOptions

    table, staging = source.table, folder.staging
    fitting: fit.Fit | fit.Reuse
    if earlier:
        fitting = fit.Reuse(str(job.transform), earlier, staging)
    else:
        function = job.preprocessing_fn or dict
        if isinstance(function, str):
            function = user_function.load(*user_function.locate(function))
        function = user_function.with_config(function, job.custom_config)
        fitting = fit.Fit(table, function, staging, FitOptions.of(job))
        if table.doubt and not (fitting.names_a_column or job.split_key):
            raise Error(table.doubt)
    source = source.prepare(fitting.columns, engine)
    contents = publishing.Contents(
        input_name(job.input),
        earlier.input_schema if earlier else source.table.describe(),
        job.splits.names,
        WriteOptions.of(job),
        job.splits.describe(),
        source.steps,
    )
    last = write.WritePass(source, folder.staging, contents, job.max_bad_rows)
    prepared = engine.run([*fitting.passes(source), last], folder.staging)
    source.check_unchanged()
    return publishing.commit(folder, prepared)
