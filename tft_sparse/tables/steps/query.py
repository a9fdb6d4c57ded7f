"""--query on files and tables in memory: DuckDB runs it once, and its result is the input."""

import dataclasses
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tft_sparse.engines import progress
from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.storage import files
from tft_sparse.tables.batches import RejectedRow
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.redaction import Redactor
from tft_sparse.tables.steps import sql
from tft_sparse.tables.steps.step import Counts, Read, empty_batch
from tft_sparse.tables.table import Table, check_bad_rows


@dataclasses.dataclass(frozen=True)
class QueryResult:
    path: str
    """A Parquet file."""
    rows_read: int
    rejected: list[RejectedRow]
    """The input's bad rows, which the query did not see."""


def check_query(text: str) -> None:
    """Before the input is opened, so that a typo costs no survey."""
    if not isinstance(text, str):
        raise Error(f"--query takes SQL as text, not {text!r}.")
    with sql.explained("--query"), sql.connect() as connection:
        kinds = [statement.type for statement in connection.extract_statements(text)]
    if kinds != [duckdb.StatementType.SELECT]:
        raise Error('--query takes one SELECT statement, such as "SELECT * FROM input".')


def run_query(table: Table, text: str, scratch: str, options: ReadOptions) -> QueryResult:
    names = sql.Mentions(text).columns(table.columns)
    rows, counts = Read(table.only(names)), Counts()
    rejected: list[RejectedRow] = []
    sql.refuse_twins(rows.schema(names), "--query")
    path = files.join(scratch, "steps", uuid.uuid4().hex, "query-result.parquet")
    with sql.explained("--query"), sql.spilling(scratch) as connection:
        # A table and not a stream, as a query may go through `input` more than once.
        connection.from_arrow(pa.table(empty_batch(rows.schema(names)))).create("input")
        _refuse_intervals(connection.sql(text))
        for part in rows.plan(names, 1):
            for block in rows.read(part, names, counts):
                rejected += block.unreadable
                check_bad_rows(len(rejected), rejected, options.max_bad_rows)
                progress.advance(scratch, "querying", len(block.rows))
                connection.from_arrow(pa.table(block.rows)).insert_into("input")
        table.check_unchanged()
        result = connection.sql(text).to_arrow_reader(limits.BATCH_ROWS)
        with files.open_write(path) as stream, pq.ParquetWriter(stream, result.schema) as writer:
            while (batch := _next_batch(result)) is not None:
                writer.write_batch(batch)
    # Bad rows are published, so they hold no column that the query or --columns leaves out.
    chosen = tuple(f"{name}." for name in options.columns or names)
    redact = Redactor(name for name in names if f"{name}.".startswith(chosen))
    return QueryResult(path, counts["read"], list(map(redact, rejected)))


def _next_batch(result: pa.RecordBatchReader) -> pa.RecordBatch | None:
    try:
        return next(result, None)
    except (OSError, pa.ArrowException) as error:  # What Arrow makes of a failure in DuckDB.
        raise Error(f"--query: {error}") from None


def _refuse_intervals(result: duckdb.DuckDBPyRelation) -> None:
    for name, type in zip(result.columns, result.types, strict=True):
        if str(type).rstrip("[]") == "INTERVAL":
            raise Error(
                f"--query: the column {name!r} is an INTERVAL, which is no number. "
                "Wrap it in epoch(...) to get seconds."
            )
