"""The steps under --transform."""

import pytest

import tft_sparse as tfs
from tests.steps.stepping import BY_USER, EVENTS, stepped

STEPS = {"next": "last", "history": 1, **BY_USER}


@pytest.fixture(scope="module")
def fit():
    return stepped(EVENTS, **STEPS)


def test_the_same_steps_give_the_same_rows_in_the_fitted_types(fit, tmp_path):
    assert stepped(EVENTS, earlier=fit, **STEPS).rows == fit.rows
    (path := tmp_path / "in.csv").write_text("user,item,ts,day\n1,2,2,x\n1,1,1,x\n1,3,3,y\n")
    assert stepped(path, earlier=fit, where="day = 'x'", **STEPS).rows == [
        {"user": ["1"], "item": ["1"], "ts": [1], "next.item": ["2"], "next.ts": [2]}
    ]


def test_the_fits_order_and_history_hold_unless_given(fit):
    assert stepped(EVENTS, earlier=fit, group_by="user", next="last").rows == fit.rows
    grouped = [{"user": "u1", "item": ["a", "b"], "ts": [1, 2], "next": {"item": "c", "ts": 3}}]
    assert stepped(grouped, earlier=fit).rows == fit.rows[:1]


def test_whole_histories_can_be_transformed_with_no_label(fit):
    first = stepped(EVENTS, earlier=fit, allow_absent="next", **BY_USER).rows[0]
    assert first == {"user": ["u1"], "item": ["c"], "ts": [3], "next.item": [], "next.ts": []}


def test_a_transform_fitted_on_lists_takes_a_log_and_its_steps():
    fit = stepped([{"user": "u", "item": ["a"]}])
    assert stepped(EVENTS, earlier=fit, **BY_USER).column("item") == [["a", "b", "c"], ["d"]]


def test_the_steps_see_columns_that_were_not_fitted_and_a_new_fill_holds():
    fit = stepped([{"geo": {"city": "Oslo"}}])
    rows = [{"geo": {"city": None, "zip": n}, "my split": "ab"[n % 2]} for n in range(3)]
    options = {"where": "geo.zip > 0", "split": "a,b", "split_by": "my split"}
    result = stepped(rows, earlier=fit, fill={"geo.city": "?"}, **options)
    assert result.splits == {"a": [{"geo.city": ["?"]}], "b": [{"geo.city": ["?"]}]}


def test_a_query_reads_its_input_as_at_the_fit(tmp_path):
    (path := tmp_path / "in.csv").write_text("code,n\nx,1\n")
    fit = stepped(path, query=(query := "SELECT code || '!' AS code FROM input"))
    path.write_text("code,n\n1.50,1\n")
    assert stepped(path, earlier=fit, query=query).rows == [{"code": ["1.50!"]}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "fitted on grouped events.*--group-by user"),
        (BY_USER, "Pass --next again"),
        ({**STEPS, "history": 2}, "fitted with --history 1"),
        ({**STEPS, "group_by": "ts"}, "would make 'user' a list"),
    ],
)
def test_steps_that_give_other_features_are_refused(fit, options, message):
    with pytest.raises(tfs.Error, match=message):
        stepped(EVENTS, earlier=fit, **options)
