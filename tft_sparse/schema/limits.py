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

_DAY = 86_400_000_000
_DAYS = (-719_162, 2_932_896)
_INSTANTS = (_DAYS[0] * _DAY, (_DAYS[1] + 1) * _DAY - 1)
TIME_RANGES = {
    "DATE": (*_DAYS, "days since 1970"),
    "TIME": (0, _DAY, "microseconds since midnight"),
    **dict.fromkeys(["DATETIME", "TIMESTAMP"], (*_INSTANTS, "microseconds since 1970")),
}
"""The years 1 to 9999 in each type's unit. A bare integer outside them is in some other unit."""

# BigQuery allows 10,000 columns, 15 levels of records (30 with their lists) and 100 MB rows.
MAX_FEATURES = 20_000
MAX_NESTING = 64
MAX_ROW_BYTES = 256 << 20


def batch_bytes(columns: int) -> int:
    """Each column costs some Python calls for each batch, so a wide table takes larger ones."""
    return BATCH_BYTES * min(max(columns // 50, 1), 4)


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
