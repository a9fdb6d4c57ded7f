"""How much is read at a time, and the most that an input may hold."""

from tft_sparse.errors import Error

BATCH_ROWS = 16_384
BATCH_BYTES = 16 << 20
PART_BYTES = 128 << 20
BLOCK_CELLS = 1 << 24
"""Rows times columns. An absent value takes room in a batch, though none in a file."""

# From these sizes on, a float cannot tell one whole number from the next.
EXACT_IN_FLOAT32 = 2**24
EXACT_IN_FLOAT64 = 2**53

# BigQuery allows 10,000 columns, 15 levels of records (30 with their lists) and 100 MB rows.
MAX_FEATURES = 20_000
MAX_NESTING = 64
MAX_ROW_BYTES = 256 << 20


def check_features(count: int) -> None:
    if count > MAX_FEATURES:
        raise Error(
            f"The input has more than {MAX_FEATURES:,} columns, which is the limit. If its keys "
            "are data, store them as a list of key and value records, or give --schema."
        )


def check_nesting(path: tuple[str | None, ...]) -> None:
    if len(path) > MAX_NESTING:
        raise Error(
            f"Column {path[0]!r} nests more than {MAX_NESTING} levels deep, which is the limit."
        )


def check_row_size(size: int, file: str) -> None:
    if size > MAX_ROW_BYTES:
        raise Error(f"{file} has a row of more than {MAX_ROW_BYTES >> 20} MB, which is the limit.")
