"""The one description of a feature, whether `preprocessing_fn` takes it or gives it."""

import dataclasses
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pyarrow as pa

Kind = Literal["dense", "list", "ragged", "coo"]
DType = Literal["int64", "float32", "float64", "string"]


@dataclasses.dataclass(frozen=True)
class Feature:
    kind: Kind
    """A Tensor, a left-aligned SparseTensor, a RaggedTensor, or a positional SparseTensor."""
    dtype: DType
    """Only an input may be float64."""
    shape: list[int | None]
    """Without the batch; None where lengths vary."""
    id_range: list[int] | None = None
    """The smallest and largest possible id."""
    vocabulary: str | None = None
    """The vocabulary that gave these ids."""
    zero_is_padding: bool | None = dataclasses.field(default=None, compare=False)
    """For ids: False if 0 is a real token or bucket, as in stock TFT's. None if not known."""

    @property
    def depth(self) -> int:
        """How many levels of lists of varying length a row has."""
        return {"dense": 0, "ragged": self.shape.count(None)}.get(self.kind, 1)

    @property
    def arrow_type(self) -> "pa.DataType":
        """Always a list per row, as tfx-bsl expects; a dense row holds all its values flat."""
        import pyarrow as pa  # Reading a manifest should not wait for it.

        arrow_type = value_type(self.dtype)
        for _ in range(max(self.depth, 1)):
            arrow_type = pa.large_list(arrow_type)
        return arrow_type

    def stored_keys(self, name: str) -> list[str]:
        """Its keys in a tf.Example: the values, then inner row lengths or each axis's indices."""
        if self.kind == "coo":
            axes = range(len(self.shape))
            return [f"{name}$sparse_values", *(f"{name}$sparse_indices_{axis}" for axis in axes)]
        if self.kind == "ragged":
            levels = [level for level, size in enumerate(self.shape) if level and size is None]
            return [f"{name}$ragged_values", *(f"{name}$row_lengths_{level}" for level in levels)]
        return [name]


def value_type(dtype: DType) -> "pa.DataType":
    """The Arrow type of a feature's values."""
    import pyarrow as pa

    return pa.large_binary() if dtype == "string" else pa.type_for_alias(dtype)
