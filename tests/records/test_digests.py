import pyarrow as pa
import pytest

from tft_sparse.records import digests


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        ([[1, 2], [2, 1]], pa.int64()),
        ([[0.0], [-0.0]], pa.float32()),
        ([[b"a", b"bc"], [b"ab", b"c"]], pa.large_binary()),
    ],
)
def test_a_rows_hash_does_not_depend_on_the_lengths_of_its_neighbours(rows, kind):
    uneven = pa.array([[], *rows], pa.large_list(kind))
    first, second = digests.row_hashes(uneven[1:]).tolist()
    assert digests.row_hashes(uneven)[1:].tolist() == [first, second]
    assert first != second
