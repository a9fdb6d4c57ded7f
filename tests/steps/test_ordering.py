"""The quick sort and the quick `take`, against Arrow's own."""

import numpy as np
import pyarrow as pa
import pytest

from tft_sparse.tables.steps import ordering, taking

ROWS = 3000
KEYS = {
    "ends of int64": pa.array([-(2**63), -1, 0, 1, 2**62, 2**63 - 1]),
    "uint64": pa.array([0, 1, 2**63, 2**64 - 1], pa.uint64()),
    "text": pa.array(["", "a", "ab", "b", "é", "z" * 40], pa.large_string()),
    "floats": pa.array([-np.inf, -1.5, -0.0, 0.0, 1e-300, 2.0]),
    "times": pa.array([-5, 0, 2**55], pa.timestamp("ns", "UTC")),
    "dates": pa.array([-5, 0, 7], pa.date32()),
    "bools": pa.array([True, False]),
    "one value": pa.array([7]),
}


@pytest.mark.parametrize("first", KEYS)
def test_the_order_is_that_of_arrows_sort(first, tmp_path):
    random = np.random.default_rng(0)
    for second in KEYS:
        keys = [KEYS[n].take(random.integers(len(KEYS[n]), size=ROWS)) for n in (first, second)]
        rows = pa.record_batch([*keys, pa.array(np.arange(ROWS) << 45)], ["a", "b", "position"])
        pieces = [(piece.columns, piece) for piece in (rows[2000:], rows[:1], rows[1:2000])]
        ordered = pa.Table.from_batches(ordering.in_order(pieces, str(tmp_path)))
        expected = rows.sort_by([(name, "ascending") for name in rows.schema.names])
        assert ordered["position"].to_pylist() == expected["position"].to_pylist(), second


@pytest.mark.parametrize("count", [0, 1, 500])
def test_take_gives_what_arrows_does(count):
    random = np.random.default_rng(count)
    texts = pa.array([f"{n}é" * (n % 9) for n in range(100)], pa.large_string())
    with_null = pa.array([None, *texts.to_pylist()[1:]], pa.large_string())
    blank = pa.array([b""] * 100, pa.large_binary())
    rows = pa.record_batch([texts, with_null, blank, pa.array(range(100))], list("abcd"))[3:]
    places = random.integers(len(rows), size=count)
    taken = taking.take(rows, places)
    taken.validate(full=True)
    assert taken.equals(rows.take(places))
