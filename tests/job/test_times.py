"""A time is never read in a unit other than its column's."""

import datetime

import pytest

import tft_sparse as tfs

MONDAY = datetime.datetime(2025, 6, 2, 15, tzinfo=datetime.UTC)


def weekday(time, **unit):
    def function(x):
        return {"y": tfs.time_part(tfs.truncate(tfs.reverse(x["t"]), 1), "weekday", **unit)}

    return tfs.testing.transform(function, [{"t": [time]}])[0]["y"]


def test_the_job_knows_a_date_from_a_timestamp():
    assert weekday(MONDAY) == weekday(MONDAY.date(), unit="d") == [0]
    assert weekday(int(MONDAY.timestamp()), unit="s") == [0]
    with pytest.raises(tfs.Error, match=r'a date column\. Pass unit="d"'):
        weekday(MONDAY.date())
    with pytest.raises(tfs.Error, match=r'a timestamp column\. Pass unit="us"'):
        weekday(MONDAY, unit="s")


def test_a_request_in_float_seconds_is_refused(tmp_path):
    tfs.run([{"t": MONDAY}], tmp_path, lambda x: {"hour": tfs.time_part(x["t"], "hour")})
    transform = tfs.load_transform(tmp_path)
    assert transform([{"t": int(MONDAY.timestamp()) * 10**6}])["hour"].to_list() == [[15]]
    with pytest.raises(tfs.Error, match="is not TIMESTAMP"):
        transform([{"t": MONDAY.timestamp()}])
