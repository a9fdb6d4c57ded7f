import math

import pytest

from tests.output.report.reports import FLOATS, HOT, ID_LISTS, IDS, INTS, SCALAR, STRINGS, summarize
from tft_sparse.output.report.findings import findings


@pytest.mark.parametrize(
    ("feature", "splits", "expected"),
    [
        (INTS, {"data": []}, "No row was written."),
        (INTS, {"train": [[1]], "eval": []}, "The split 'eval' has no rows."),
        (INTS, {"data": [[1]], "rejected": 2}, "2 rows of 3 broke the schema."),
        (STRINGS, {"data": [[], []]}, "'x' is empty in every row."),
        (IDS, {"data": [[0, 0, 0, 0]]}, "'x' is empty in every row."),
        (INTS, {"train": [[1]], "eval": [[]]}, "'x' is empty in every row of eval."),
        (FLOATS, {"data": [[1, math.nan], [math.nan]]}, "'x' holds 2 NaNs"),
        (FLOATS, {"data": [[1, -math.inf]]}, "'x' holds 1 infinite value."),
        (FLOATS, {"data": [[1.7e9]]}, "'x' holds numbers as large as 1,700,000,000"),
        (SCALAR, {"data": [[3]] * 30}, "'x' is 3 in every row."),
        (HOT, {"data": [{1: 1.0, 2: 1.0}]}, "'x' has 50% unknown tokens."),
        (ID_LISTS, {"data": [[1, 2]]}, "'x' has 50% unknown tokens."),
        (
            IDS,
            {"train": [[2, 3, 0, 0]], "eval": [[1, 1, 1, 2], [0, 0, 0, 0]]},
            "'x' has 75% unknown tokens in eval, against 0% in train.",
        ),
        (
            INTS,
            {"train": [[1]] * 30, "eval": [[1], []] * 15},
            "'x' is empty in 50% of the rows of eval, against 0% in train.",
        ),
        (IDS, {"data": [[2, 0, 0, 0]] + [[0] * 4] * 4}, "'x' is 95% padding"),
    ],
)
def test_each_fault_gives_one_finding(feature, splits, expected):
    (finding,) = findings(*summarize(feature, **splits))
    assert finding.startswith(expected)


@pytest.mark.parametrize(
    ("feature", "rows"),
    [
        (IDS, [[2, 3, 0, 0], [0, 0, 0, 0], [4, 2, 2, 1]]),
        (FLOATS, [[0.5], []]),
        (STRINGS, [[b""], [b"a"]]),
        (SCALAR, [[0], [1]]),
    ],
)
def test_sound_data_gives_none(feature, rows):
    assert findings(*summarize(feature, train=rows * 40, eval=rows * 20)) == []
