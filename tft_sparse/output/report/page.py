"""HTML pages: each is one file, with no script and no link to anything outside it."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report import cards, charts
from tft_sparse.output.report.figures import count, number, percent, size, visible
from tft_sparse.output.report.findings import findings
from tft_sparse.output.report.tally import Tally, pooled

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tft_sparse.output.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(count=count, number=number, percent=percent, visible=visible)
_TEMPLATES.filters["json"] = functools.partial(json.dumps, ensure_ascii=False)


def fill(template: str, **values: Any) -> str:
    # The templates' own line breaks would show as spaces. Users' text holds no bare ">".
    return _TEMPLATES.get_template(template).render(values).replace(">\n", ">")


def render(
    manifest: Manifest,
    tallies: Mapping[str, Tally],
    tokens: Callable[[str, int], Sequence[bytes]],
    rejected: Sequence[Mapping[str, Any]],
) -> str:
    """The report of an output that has passed its round trip.

    `tallies` is by split; `tokens(name, limit)` gives a vocabulary's first known tokens;
    `rejected` holds the fields of some rejected rows.
    """
    splits = {}
    for split, shards in manifest.splits.items():
        rows, stored = sum(shard.rows for shard in shards), sum(shard.bytes for shard in shards)
        share = percent(rows / max(manifest.rows_written, 1))
        splits[split] = [number(rows), share, number(len(shards)), size(stored)]

    def card(place: int, name: str) -> cards.Card:
        own = {split: tally.features[name] for split, tally in tallies.items()}
        charted = place < cards.MOST_CHARTED
        tops = [charts.top(pooled(own.values()), tokens)] if charted else []
        description = cards.describe(manifest.features[name], manifest)
        return cards.card(name, description, own, tops, charted)

    drawn = (card(place, name) for place, name in enumerate(manifest.features))
    found = findings(manifest, tallies)
    return fill(
        "report.html",
        manifest=manifest,
        splits=splits,
        findings=found,
        cards=drawn,
        rejected=rejected,
    )
