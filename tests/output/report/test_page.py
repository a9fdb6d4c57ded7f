import html.parser
import math

import pytest

from tests.output.report.reports import FLOATS, HOT, IDS, INTS, SCALAR, STRINGS, summarize
from tft_sparse.output.report.page import render
from tft_sparse.schema.features import Feature

HOSTILE = '"></code><script>alert(1)</script><img src=x>'


class Page(html.parser.HTMLParser):
    def __init__(self, feature, tokens=(b"a", b"b", b"c"), rows=(), **arguments):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(render(*summarize(feature, **arguments), lambda _, n: list(tokens[:n]), rows))
        self.text = "|".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts += [data] if data.strip() else []

    @property
    def bars(self):
        return [value for key, value in self.attributes if key == "title"]


def test_the_figures_of_ids():
    page = Page(IDS, train=[[3, 3, 2, 0], [0, 0, 0, 0]], eval=[[1, 3, 0, 0]])
    for expected in (
        "3 rows written",
        "train|2|66.7%|1|1.23 kB",
        "Round trip passed",
        "Not checked: whether a row gives the same result alone",
        "Empty rows|50%|0%",
        "Padding|62.5%|50%",
        "Unknown tokens|0%|50%",
        "Top tokens|b|60%|a|20%",
    ):
        assert expected in page.text
    rows = [1, 0, 0, 1, 0, 0, 1, 0]
    assert page.bars == [f"length {n % 4}: {r} row{'s' * (1 - r)}" for n, r in enumerate(rows)]


def test_a_numbers_values_are_charted_split_by_split_on_one_axis():
    page = Page(INTS, train=[[1], [1], [1], [3], []], eval=[[2]])
    assert "Values|train|eval|1|3" in page.text
    assert page.bars == ["1: 75%", "2: 0%", "3: 25%", "1: 0%", "2: 100%", "3: 0%"]


@pytest.mark.parametrize("start", [0, 1_700_000_000_000])
def test_outliers_and_large_offsets_leave_the_histogram_its_shape(start):
    page = Page(SCALAR, data=[[start + n % 320] for n in range(3200)] + [[start + 10**9]])
    assert f"≤ {start + 3:,}|≥ {start + 322:,}" in page.text
    assert all(2 < float(bar.split(": ")[1][:-1]) <= 4.1 for bar in page.bars)
    assert "or more" in page.bars[-1]


def test_extreme_numbers_are_charted():
    assert len(Page(SCALAR, data=[[-(2**63)], [2**63 - 1]]).bars) in (32, 33)
    assert Page(SCALAR, data=[[2**62], [2**62 + 1024]]).bars
    assert Page(FLOATS, data=[[-3e38, 3e38, math.inf]]).bars[-1].endswith("50%")


def test_multi_hot_shows_its_top_tokens_and_unknown_rate():
    page = Page(HOT, data=[{1: 1.0, 3: 1.0}, {3: 1.0, 4: 1.0}])
    assert "Unknown tokens|25%" in page.text
    assert "Top tokens|b|50%|c|25%" in page.text
    assert "Top columns|0|100%" in Page(Feature("coo", "float32", [3]), data=[{0: 1.0}]).text


def test_the_figures_of_numbers():
    page = Page(FLOATS, data=[[-1.5, math.nan], [0, 4.5]])
    assert "Zeros|25%|Smallest|-1.5|Mean|1|Largest|4.5|NaN|1" in page.text
    assert "Top values|7|75%|0|25%" in Page(SCALAR, data=[[7], [7], [0], [7]]).text


def test_a_fixed_width_of_numbers_cannot_tell_zeros_from_padding():
    page = Page(Feature("dense", "float32", [2]), data=[[0, 0], [math.nan, 1]])
    assert "Rows of zeros|50%|Zeros or padding|50%" in page.text
    assert page.bars == ["length 0: 1 row", "length 1: 0 rows", "length 2: 1 row"]


def test_long_rows_fall_in_the_right_bars():
    bars = Page(INTS, data=[[1] * length for length in (0, 127, 128, 300)]).bars
    assert [bar for bar in bars if "0 rows" not in bar] == [
        f"length {lengths}: 1 row" for lengths in ("0", "64 to 127", "128 to 255", "256 to 300")
    ]


def test_what_is_not_exact_says_so():
    assert "in a sample of 2,500" in Page(STRINGS, data=[[b"a"] * 5000]).text
    assert "in a sample" not in Page(STRINGS, data=[[b"a"] * 4000]).text
    assert "Values, sampled" in Page(FLOATS, data=[range(5000)]).text
    assert "among the first 1,000" in Page(IDS, data=[[2, 9000, 9000, 0]]).text


@pytest.mark.parametrize("feature", [IDS, INTS, FLOATS, STRINGS, SCALAR, HOT])
def test_an_output_of_no_rows(feature):
    assert "No row was written." in Page(feature, train=[], eval=[]).text


def test_users_text_stays_text_and_nothing_is_fetched():
    rejected = {"file": HOSTILE, "row": 3, "column": HOSTILE, "reason": HOSTILE, "content": HOSTILE}
    tokens = (HOSTILE.encode(), b"\xff\n\xe2\x80\xae", b"")
    splits = {"<script>": [[2, 3, 4, 1]]}
    page = Page(IDS, tokens, [rejected], name=HOSTILE + "\udcff", rejected=5, **splits)
    assert not page.tags & {"script", "img", "link", "a"}
    assert not {key for key, _ in page.attributes} & {"src", "href"}
    assert "url(" not in page.text
    assert f"{HOSTILE}|25%|\\xff\\n\\u202e|25%|empty string" in page.text
    assert (
        f"Here are 1; all are in rejected/.|File|Row|Column|Reason|As read|{HOSTILE}|3" in page.text
    )
    page.text.encode()
