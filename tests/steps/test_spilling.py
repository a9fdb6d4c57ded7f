import itertools

import pytest

from tft_sparse.engines.passes import Pass
from tft_sparse.engines.spilling import Spilling


class Sums(Pass):
    """Sums the numbers below each part by their remainders. The part None never ends."""

    name = "summing"

    def __init__(self, parts):
        self.parts = parts

    def plan(self, earlier):
        return self.parts

    def map(self, part, earlier):
        return ((n % 3, n) for n in (itertools.count() if part is None else range(part)))

    def merge(self, key, values):
        return sum(values)

    def finish(self, merged, earlier):
        return [*earlier, dict(merged)]


def test_passes_run_in_order_and_leave_no_file(tmp_path):
    result = Spilling(2).run([Sums([2]), Sums([4, 0, 6])], str(tmp_path))
    assert result == [[{0: 0, 1: 1}], {0: 6, 1: 6, 2: 9}]
    assert not list(tmp_path.iterdir())


def test_a_failure_stops_the_other_threads(tmp_path):
    with pytest.raises(TypeError):
        Spilling(2).run([Sums([None, "no number"])], str(tmp_path))
    assert not list(tmp_path.iterdir())
