"""Splits by shares: a key keeps its split, whatever type its column has today."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tft_sparse as tfs
from tests.job.jobs import rows_of
from tft_sparse.job.splitting import split_places

ROWS = range(24)
NUMBERS = [row * 37 - 99 for row in ROWS]
TEXT = [f"u{row}".encode() for row in ROWS]
FRACTIONS = [row + 0.5 for row in ROWS]
BY_NUMBER = "aababbbbabbbaaaaaaabbbaa"
"""Like the other strings of splits here, what release 0.1 gave."""


def splits(*, by_key=True, **columns):
    batch = pa.record_batch(columns)
    places = split_places(batch, list(columns), {"a": 1, "b": 1}, by_key)
    return "".join("ab"[place] for place in places)


def lists(values, kind):
    rows = [value if isinstance(value, list) else [value] for value in values]
    return pa.array(rows, pa.large_list(kind))


@pytest.mark.parametrize(
    ("keys", "kind", "expected"),
    [
        (NUMBERS, pa.int64(), BY_NUMBER),
        (TEXT, pa.large_binary(), "aaaaabbabbbbaabbbbbbbaba"),
        ([f"0{row}" for row in ROWS], pa.large_binary(), "aababbaaababababbbbaaaaa"),
        (FRACTIONS, pa.float32(), "bbbaabbaabaabbaaababaaaa"),
        (FRACTIONS, pa.float64(), "bbbaabbaabaabbaaababaaaa"),
        ([[row, row + 1] for row in ROWS], pa.int64(), "aaabaaaaaaaaabaababbabaa"),
        ([["a", f"{row}b"] for row in ROWS], pa.large_binary(), "baabbbbaaabbbbaababaabbb"),
    ],
)
def test_the_hash_of_a_key_never_changes(keys, kind, expected):
    assert splits(key=lists(keys, kind)) == expected


def test_the_hash_of_a_whole_row_never_changes():
    row, k, f = (
        lists(ROWS, pa.int64()),
        lists(TEXT, pa.large_binary()),
        lists(FRACTIONS, pa.float32()),
    )
    assert splits(row=row, k=k, f=f, by_key=False) == "bbbbabaabbabbababbbabbaa"


@pytest.mark.parametrize("by_key", [True, False])
@pytest.mark.parametrize(
    ("spell", "kind"),
    [
        (float, pa.float32()),
        (float, pa.float64()),
        (str, pa.large_binary()),
        ("{}.0".format, pa.large_binary()),
    ],
)
def test_a_whole_number_is_one_value_in_every_type(spell, kind, by_key):
    rows = [[number, 0, 7][: number % 4] for number in range(-100, 100)]
    spelt = lists([list(map(spell, row)) for row in rows], kind)
    assert splits(key=spelt, by_key=by_key) == splits(key=lists(rows, pa.int64()), by_key=by_key)


def test_text_is_a_number_as_far_as_int64_goes():
    ends = [*range(2**63 - 20, 2**63), *range(-(2**63), -(2**63) + 20)]
    beyond = [str(2**63), str(-(2**63) - 1), "9" * 30, "-", "", b"1\xff"]
    texts = lists([*map(str, ends), *beyond], pa.large_binary())
    assert splits(key=texts)[: len(ends)] == splits(key=lists(ends, pa.int64()))


@pytest.mark.parametrize(
    "keys", [[*map(float, NUMBERS), None], [*map(str, NUMBERS), "guest"]], ids=["NULL", "guest"]
)
def test_one_odd_key_moves_no_other_row(tmp_path, keys):
    pq.write_table(pa.table({"row": range(len(keys)), "user": keys}), tmp_path / "in.parquet")
    tfs.run(tmp_path / "in.parquet", tmp_path / "out", split="a=1,b=1", split_key="user")
    second = {row["row"][0] for row in rows_of(tmp_path / "out", "b")}
    assert "".join("ab"[row in second] for row in ROWS) == BY_NUMBER
