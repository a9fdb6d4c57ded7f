"""What an earlier run's steps mean for reading new data to the same features."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column
from tft_sparse.tables.steps.next_events import NEXT
from tft_sparse.tables.steps.options import StepOptions


@dataclasses.dataclass(frozen=True)
class Fitted:
    description: Mapping[str, Any]
    """Of the examples, as the manifest's `input_schema`."""
    steps: Mapping[str, Any]
    """As the manifest's `steps`; empty if there were none."""

    @property
    def columns(self) -> list[Column]:
        return list(map(Column.from_description, self.description["features"].values()))

    def completed(self, options: StepOptions) -> StepOptions:
        """The options, with the fit's order and length of histories, as at serving."""
        history, same = self.steps.get("history"), {}
        if history and (options.history or history) > history:
            raise Error(
                f"The transform was fitted with --history {history}, and a served request is cut "
                "to that. Fit it again for longer histories."
            )
        if history and not options.history:
            same["history"] = history
        events = self.steps.get("events") or []
        own = {name for name in self.description["features"] if not name.startswith(f"{NEXT}.")}
        is_default = options.group_by and own <= {*events, *options.group_by}
        if (history or options.next) and events and not (options.events or is_default):
            same["events"] = events
        if options.group_by and not options.order_by:
            same["order_by"] = self.steps.get("order_by")
        return dataclasses.replace(options, **same)

    def source_columns(self, options: StepOptions) -> list[Column]:
        """The columns from which these steps make the fitted ones."""
        columns = self.columns
        if options.next or (options.group_by and self.steps.get("next")):
            columns = [column for column in columns if not column.name.startswith(f"{NEXT}.")]
        if options.group_by:
            columns = [c if c.name in options.group_by else _ungrouped(c) for c in columns]
        return columns

    def refuse_ungrouped(self, found: Mapping[str, Column]) -> None:
        """Each single event would otherwise be read as a history of one."""
        for column in self.columns:
            own = found.get(column.name)
            if own and own.lists < column.lists and own.type != "NULL":
                keys = ",".join(self.steps["group_by"])
                raise Error(
                    f"The transform was fitted on grouped events, but {column.name!r} is not a "
                    f"list of them in this input. Pass --group-by {keys} again."
                )


def _ungrouped(column: Column) -> Column:
    if not column.lists:
        raise Error(
            f"--group-by would make {column.name!r} a list, but the transform was fitted on one "
            "value in each row."
        )
    at = column.path.index(None)
    path = (*column.path[:at], *column.path[at + 1 :])
    return dataclasses.replace(column, path=path, required=False, shape=(), loose=False)
