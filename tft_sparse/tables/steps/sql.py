"""SQL by DuckDB: connections that download nothing, and the user's text checked before it runs."""

import collections
import contextlib
import datetime
import functools
import json
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import duckdb
import pyarrow as pa

from tft_sparse.engines.spilling import spill_folder
from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column
from tft_sparse.tables.steps.step import Step, empty_batch

MEMORY = "512MB"
"""What one connection may hold before it spills to disk."""

_NAMING = ("column_names", "using_columns")
_CLOCKS = {
    "now get_current_timestamp transaction_timestamp": "TIMESTAMPTZ",
    "current_localtimestamp": "TIMESTAMP",
    "current_date today": "DATE",
}


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    """On one thread: the job has its own, and one gives the same order of rows every time."""
    config = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "threads": 1,
    }
    connection = duckdb.connect(config=config | settings)
    connection.sql("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@contextlib.contextmanager
def spilling(scratch: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection for more rows than fit in memory."""
    with (
        spill_folder(scratch) as spilt,
        connect(memory_limit=MEMORY, temp_directory=spilt) as connection,
    ):
        yield connection


@contextlib.contextmanager
def explained(flag: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise Error(f"{flag}: {str(error).strip()}") from None


def refuse_twins(schema: pa.Schema, flag: str) -> None:
    """DuckDB would take either for both."""
    for name, count in collections.Counter(map(str.lower, schema.names)).items():
        if count > 1:
            raise Error(f"{flag}: SQL ignores case, so it cannot tell two columns {name!r} apart.")


class Mentions:
    """The names in a statement, some of which are the columns that it reads."""

    def __init__(self, statement: str) -> None:
        with connect() as connection:
            found = connection.execute("SELECT json_serialize_sql(?)", [statement]).fetchall()
        nodes = list(_nodes(json.loads(found[0][0])))
        self.functions = {
            node["function_name"].lower() for node in nodes if "function_name" in node
        }
        paths = [node[key] for node in nodes for key in _NAMING if node.get(key)]
        self.names = {name for path in paths for name in path}
        tables = {
            node[key] for node in nodes if "table_name" in node for key in ("table_name", "alias")
        }
        # A star, a table as a value, a natural join and a position all read unnamed columns.
        self.all_columns = (
            not nodes[1:]
            or any(path[-1] in tables for path in paths)
            or any(
                node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
                or node.get("ref_type") == "NATURAL"
                or node.get("type") == "PIVOT"
                or node.get("column_name_alias")
                for node in nodes
            )
        )

    def columns(self, known: Mapping[str, Column]) -> list[str]:
        """Those under each field that is named. As in SQL, case matters only where it must."""
        fields = {str(column.path[0]) for column in known.values()}
        loosely = {name.lower() for name in self.names - fields}
        return [
            name
            for name, column in known.items()
            if self.all_columns
            or column.path[0] in self.names
            or str(column.path[0]).lower() in loosely
        ]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)


class Expression:
    """One value for each row, the same in every pass and on every worker."""

    def __init__(self, text: str, flag: str, type: str, fields: Collection[object] = ()) -> None:
        """`type` is the SQL type of the values. The name of one of `fields` needs no quotes."""
        if not isinstance(text, str) or not text.strip():
            raise Error(f"{flag} takes a SQL expression as text, not {text!r}.")
        self._text = '"' + text.replace('"', '""') + '"' if text in fields else text
        self._flag, self._type = flag, type
        self._now = datetime.datetime.now(datetime.UTC)
        self._threads = threading.local()
        self._fields: set[str | None] = set()
        with explained(flag):
            self.mentions = Mentions(f"SELECT {duckdb.SQLExpression(self._text)}")
        if random := self.mentions.functions & _volatile_functions():
            raise Error(
                f"{flag}: {min(random)}() would give other values in each pass over the input. "
                "To sample rows, hash a column instead, as in hash(user) % 100 < 10."
            )

    def bind(self, step: Step) -> list[str]:
        """The step's columns that it reads. Refuses what one row alone does not settle."""
        names = self.mentions.columns(step.columns)
        self._fields = {step.columns[name].path[0] for name in names}
        rows = self._selected(empty_batch(step.schema(names)))
        refuse_twins(rows.schema, self._flag)
        try:
            # As a filter it may hold no aggregate or window, which would see only its own batch.
            self._relation(rows).filter(self._parsed().isnull()).to_arrow_table()
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0].replace("WHERE clause", "it")
            listed = ", ".join(list(step.columns)[:30])
            raise Error(f"{self._flag}: {reason}\nThe columns are: {listed}.") from None
        return names

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        with explained(self._flag):
            values = self._relation(self._selected(batch)).project(self._parsed())
            return values.to_arrow_table().column(0).combine_chunks()

    def _selected(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.select([name for name in batch.schema.names if name in self._fields] or [0])

    def _parsed(self) -> duckdb.Expression:
        return duckdb.SQLExpression(self._text).cast(duckdb.sqltype(self._type))

    def _relation(self, batch: pa.RecordBatch) -> duckdb.DuckDBPyRelation:
        if not hasattr(self._threads, "connection"):
            self._threads.connection = connection = connect(enable_external_access=False)
            # The clock stands still at the start of the run.
            for names, type in _CLOCKS.items():
                for name in names.split():
                    value = f"CAST(TIMESTAMPTZ '{self._now}' AS {type})"
                    connection.sql(f'CREATE MACRO "{name}"() AS {value}')
        return self._threads.connection.from_arrow(pa.table(batch))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_threads"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _threads=threading.local())


@functools.cache
def _volatile_functions() -> frozenset[str]:
    with connect() as connection:
        volatile = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
        return frozenset(name for (name,) in connection.sql(volatile).fetchall()) - {"error"}
