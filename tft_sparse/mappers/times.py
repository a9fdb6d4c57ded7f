"""Calendar fields of epoch times."""

import datetime

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import marks, origins, rows, scalars
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.rows import AnyTensor, Rows

_PER_DAY = {"d": 1, "s": 86_400, "ms": 86_400_000, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}

# Years are counted from 1 March, which puts the leap day last. 1970 starts this many days after
# 1 March of the year 0.
_EPOCH = 719_468
_YEAR = [datetime.date(2003, 3, 1) + datetime.timedelta(days) for days in range(366)]
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1_461
_THURSDAY = 3


@public
def time_part(x: AnyTensor, part: str, *, unit: str = "us") -> AnyTensor:
    """One calendar field of each time, in UTC.

    Args:
        x: A feature of times since 1970. NaN is an error.
        part: "hour" (0 to 23), "weekday" (Monday is 0), "day" of the month or "month" (from 1).
        unit: What `x` counts: "s", "ms", "us", "ns", or "d" for days. Timestamp columns arrive in
            "us" and date columns in "d"; the job refuses any other unit for them.

    Returns:
        int64 lists of the same lengths.

    >>> time_part([[1700000000]], "hour", unit="s").to_list()
    [[22]]
    """
    scalars.choice(part, "part", "hour", "weekday", "day", "month")
    scalars.choice(unit, "unit", *_PER_DAY)
    if (part, unit) == ("hour", "d"):
        raise Error('`unit` is "d", but a date has no hour. Pass a timestamp and its unit.')
    lists = rows.read(x, nested=True)
    for own in origins.known_of(lists.values, lambda each: marks.of(each).time_unit) - {unit}:
        column = "date" if own == "d" else "timestamp"
        raise Error(f'`unit` is "{unit}", but `x` is a {column} column. Pass unit="{own}".')
    times = _whole(lists)
    if part == "hour":
        return lists.with_values(times // (_PER_DAY[unit] // 24) % 24).to_tensor()
    days = times // _PER_DAY[unit]
    if part == "weekday":
        return lists.with_values((days + _THURSDAY) % 7).to_tensor()
    # In quarter days, centuries and years have whole lengths.
    in_century = (4 * days + (4 * _EPOCH + 3)) % _DAYS_IN_400_YEARS
    in_year = tf.bitwise.bitwise_or(in_century, 3) % _DAYS_IN_4_YEARS
    fields = tf.constant([getattr(date, part) for date in _YEAR], tf.int64)
    return lists.with_values(tf.gather(fields, tf.bitwise.right_shift(in_year, 2))).to_tensor()


def _whole(lists: Rows) -> tf.Tensor:
    times = rows.numbers(lists.values, "x")
    if times.dtype.is_integer:
        return times
    check = fail_if(
        tf.math.is_nan(times) | (tf.abs(times) >= 2.0**63),
        "`x` holds {} in row {}, which is no time. Drop it with tfs.boolean_mask, or replace it "
        "with tfs.fill_missing.",
        lambda first: [tf.gather(times, first), lists.row_of(first)],
    )
    return tf.cast(tf.floor(after_check(check, times)), tf.int64)
