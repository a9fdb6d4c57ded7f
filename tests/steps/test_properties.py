"""Every step and their combinations against plain Python, with NULLs, ties and skewed keys."""

import pytest

import tft_sparse as tfs
from tests.steps.cases import cases, in_one_order
from tests.steps.stepping import EVENTS, in_files, stepped
from tft_sparse.tables.steps.sorting import _SortPass


@pytest.mark.parametrize("case", list(cases(20)))
def test_steps_agree_with_plain_python(tmp_path, small_pieces, case):
    result = stepped(in_files(tmp_path / "in", case.table, 4), **case.options)
    ordered = in_one_order if case.options.keys() & {"group_by", "shuffle"} else list
    assert {name: ordered(rows) for name, rows in result.splits.items()} == {
        name: ordered(rows) for name, rows in case.splits.items()
    }
    assert result.counts == case.counts
    assert len(result.rejected) == case.counts["rows_rejected"] + case.counts["examples_rejected"]


def test_the_order_of_rows_does_not_depend_on_the_workers(tmp_path, small_pieces):
    (case,) = cases(1)
    folder = in_files(tmp_path / "in", case.table, 4)
    one, three = (stepped(folder, workers=workers, **case.options) for workers in (1, 3))
    assert one.splits == three.splits


@pytest.mark.parametrize("copies", [0, 2])
def test_rows_that_a_shuffle_loses_or_doubles_stop_the_job(monkeypatch, copies):
    dealt = _SortPass._dealt
    monkeypatch.setattr(_SortPass, "_dealt", lambda *given: list(dealt(*given)) * copies)
    with pytest.raises(tfs.Error, match=f"4 rows went into grouping, but {4 * copies} came out"):
        stepped(EVENTS, group_by="user")
