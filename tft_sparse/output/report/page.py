"""report.html: one file, with no script and no link to anything outside it."""

import importlib.resources
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report.cards import Tokens, card
from tft_sparse.output.report.figures import count, number, percent
from tft_sparse.output.report.findings import findings
from tft_sparse.output.report.markup import Markup, tag, visible
from tft_sparse.output.report.tally import Tally

_OPEN_FINDINGS = 8
_SHOWN_REJECTED = 20
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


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
    style = importlib.resources.files("tft_sparse.output.report").joinpath("page.css").read_text()
    source = visible(manifest.input, 300)
    cards = (
        card(name, {split: t.columns[name] for split, t in tallies.items()}, manifest, tokens)
        for name in manifest.features
    )
    body = tag(
        "main",
        tag("h1", f"{count(manifest.rows_written, 'row')} written"),
        tag("p", "from ", tag("code", source), f" by {manifest.written_by}", class_="note"),
        tag("div", _splits(manifest), _verdict(manifest), class_="summary"),
        _findings(findings(manifest, tallies)),
        tag("h2", count(len(manifest.features), "feature")),
        cards,
        _rejected(manifest, rejected[:_SHOWN_REJECTED]),
    )
    head = tag("head", _HEAD, tag("title", f"tft-sparse: {source}"), tag("style", Markup(style)))
    return "<!doctype html>\n" + tag("html", head, tag("body", body), lang="en")


def _splits(manifest: Manifest) -> Markup:
    lines = []
    for split, shards in manifest.splits.items():
        rows = sum(shard.rows for shard in shards)
        share = percent(rows / max(manifest.rows_written, 1))
        size = _size(sum(shard.bytes for shard in shards))
        cells = (tag("td", text) for text in (number(rows), share, number(len(shards)), size))
        lines.append(tag("tr", tag("th", visible(split, 40)), cells))
    head = tag("tr", (tag("th", text) for text in ("Split", "Rows", "Share", "Shards", "Size")))
    return tag("section", tag("table", tag("thead", head), tag("tbody", lines)))


def _size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def _verdict(manifest: Manifest) -> Markup:
    alone = (
        f"{count(manifest.rows_checked_alone, 'row')} gave the same result alone as in a batch."
        if manifest.rows_checked_alone
        else "Not checked: whether a row gives the same result alone as in a batch."
    )
    checks = (
        f"{manifest.rows_read:,} read = {manifest.rows_written:,} written + "
        f"{manifest.rows_rejected:,} rejected.",
        "Every row was read back unchanged, and every list is left-aligned.",
        alone,
    )
    items = tag("ul", (tag("li", check) for check in checks))
    return tag("section", tag("h3", "✓ Round trip passed"), items, class_="verdict")


def _findings(found: Sequence[str]) -> Iterator[Markup]:
    if not found:
        return
    items = [tag("li", visible(finding, 500)) for finding in found]
    first, rest = items[:_OPEN_FINDINGS], items[_OPEN_FINDINGS:]
    more = [tag("details", tag("summary", f"{len(rest):,} more"), tag("ul", rest))] if rest else []
    yield tag("section", tag("h3", "Worth a look"), tag("ul", first), more, class_="findings")


def _rejected(manifest: Manifest, rejected: Sequence[Mapping[str, Any]]) -> Iterator[Markup]:
    if not manifest.rows_rejected:
        return
    yield tag("h2", count(manifest.rows_rejected, "rejected row"))
    if len(rejected) < manifest.rows_rejected:
        yield tag("p", f"Here are {len(rejected)}; all are in rejected/.", class_="note")
    lines = []
    for row in rejected:
        content = json.dumps(row["content"], ensure_ascii=False, default=repr)
        texts = (row["file"], f"{row['row']}", row["column"] or "", row["reason"])
        cells = [tag("td", visible(text, 300)) for text in texts]
        lines.append(tag("tr", cells, tag("td", tag("code", visible(content, 200)))))
    head = tag("tr", (tag("th", text) for text in ("File", "Row", "Column", "Reason", "As read")))
    yield tag("section", tag("table", tag("thead", head), tag("tbody", lines)), class_="rejected")
