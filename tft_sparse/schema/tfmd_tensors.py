"""A tensor that a schema.pbtxt describes: TFMD's TensorRepresentation, as plain data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tft_sparse.schema.features import Kind


@dataclasses.dataclass(frozen=True)
class Representation:
    """How a column's values, and perhaps other columns, make one input of `preprocessing_fn`."""

    name: str
    kind: Kind
    shape: tuple[int, ...] = ()
    """Of a dense or positional row; -1 for a positional axis of unknown size."""
    default: str | None = None
    """What fills a dense row that is missing: a number's text, or bytes decoded as Latin-1."""
    indices: tuple[str, ...] = ()
    """The column of positions for each positional axis."""
    is_sorted: bool = False
    """Whether the schema promises positions in row-major order."""
    partitions: tuple[int | str, ...] = ()
    """A ragged tensor's inner axes, outermost first: a fixed length, or a column of lengths."""
    int32_splits: bool = False

    @property
    def other_columns(self) -> list[str]:
        """The columns that it needs besides the one that holds its values."""
        return [*self.indices, *(axis for axis in self.partitions if isinstance(axis, str))]

    def describe(self) -> dict[str, Any]:
        return {
            field.name: list(value) if isinstance(value, tuple) else value
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) != field.default
        }

    @classmethod
    def from_description(cls, entry: Mapping[str, Any]) -> "Representation":
        known: dict[str, Any] = {
            field.name: tuple(value) if isinstance(value := entry[field.name], list) else value
            for field in dataclasses.fields(cls)
            if field.name in entry
        }
        return cls(**known)
