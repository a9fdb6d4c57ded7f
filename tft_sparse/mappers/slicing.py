"""Mappers that keep a run of each row."""

from tft_sparse.mappers import moves
from tft_sparse.rows import rows, scalars
from tft_sparse.rows.checks import public
from tft_sparse.rows.rows import AnyTensor
from tft_sparse.rows.scalars import Scalar


@public
def truncate(x: AnyTensor, length: Scalar, *, keep: str = "first") -> AnyTensor:
    """Shortens longer rows to `length`.

    Args:
        x: A feature.
        length: An int or an analyzer's result, such as `tfs.max_length(x)`.
        keep: Which values of a longer row stay: "first" or "last".

    Returns:
        Lists of at most `length` values.

    >>> truncate([[1, 2, 3, 4], [], [5]], 2, keep="last").to_list()
    [[3, 4], [], [5]]
    """
    return moves.truncated(rows.read(x), scalars.length(length)[1], keep).to_tensor()
