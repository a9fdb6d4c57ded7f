"""HTML pages: each is one file, with no script and no link to anything outside it."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report.cards import Tokens, card
from tft_sparse.output.report.figures import count, number, percent, size, visible
from tft_sparse.output.report.findings import findings
from tft_sparse.output.report.tally import Tally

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
    return _TEMPLATES.get_template(template).render(values)


def render(
    manifest: Manifest,
    tallies: Mapping[str, Tally],
    tokens: Tokens,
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
    cards = (
        card(name, {split: t.columns[name] for split, t in tallies.items()}, manifest, tokens)
        for name in manifest.features
    )
    found = findings(manifest, tallies)
    return fill(
        "report.html",
        manifest=manifest,
        splits=splits,
        findings=found,
        cards=cards,
        rejected=rejected,
    )
