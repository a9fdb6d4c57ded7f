"""The round trip's hashes tell apart rows that hold the same values in other places."""

import pyarrow as pa
import pytest

from tft_sparse.records import digests


@pytest.mark.parametrize("hashes", [digests.feature_hashes, digests.format_1_hashes])
@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (pa.int64(), [[], [0], [0, 0], [1, 2], [2, 1], [2**32], [-(2**63)], [-(2**63)] * 2]),
        (pa.float32(), [[], [0.0], [-0.0], [0.0, 0.0], [1.0, 2.0], [2.0, 1.0], [float("nan")]]),
        (pa.large_binary(), [[], [b""], [b"\0"], [b"", b""], [b"ab"], [b"a", b"b"], [b"ab", b""]]),
        (pa.large_binary(), [[b"x" * at + b"y" + b"x" * (20 - at)] for at in range(21)]),
    ],
)
def test_a_rows_hash_is_its_own_whatever_its_batch(hashes, kind, rows):
    def of(lists, key="k"):
        return hashes({"feature": {key: lists}})[0].tolist()

    together = pa.array(rows, pa.large_list(kind))
    assert len(set(of(together) + of(together, "other"))) == 2 * len(rows)
    assert [of(together[at : at + 1])[0] for at in range(len(rows))] == of(together)
