"""The arguments of a report, made from plain rows."""

import pyarrow as pa

from tft_sparse.output.manifest import Manifest, Shard, VocabularyEntry
from tft_sparse.output.report.tally import Tally
from tft_sparse.schema.features import Feature, value_type

IDS = Feature("dense", "int64", [4], [0, 4], "items")
ID_LISTS = Feature("list", "int64", [None], [0, 4], "items")
INTS = Feature("list", "int64", [None])
FLOATS = Feature("list", "float32", [None])
STRINGS = Feature("list", "string", [None])
HOT = Feature("coo", "float32", [5], None, "items")
SCALAR = Feature("dense", "int64", [])


def array(feature, rows):
    return pa.array(rows, pa.large_list(value_type(feature.dtype)))


def stored(name, feature, rows):
    """A positional feature's rows are dicts from column to value."""
    if feature.kind != "coo":
        return {feature.stored_keys(name)[0]: array(feature, rows)}
    values, columns = feature.stored_keys(name)
    return {
        values: array(feature, [list(row.values()) for row in rows]),
        columns: array(INTS, [list(row) for row in rows]),
    }


def summarize(feature, *, name="x", rejected=0, buckets=1, **splits):
    """The manifest and the tallies of one feature's rows, by split."""
    vocabularies = {"items": VocabularyEntry("items", 3, buckets)}
    tallies = {split: Tally({name: feature}, vocabularies) for split in splits}
    for split, rows in splits.items():
        tallies[split].add(stored(name, feature, rows))
    manifest = Manifest(
        written_by="a test",
        input=f"{name}.jsonl",
        input_schema={},
        features={name: feature},
        vocabularies=vocabularies,
        compression=None,
        splits={split: [Shard("part", 1234, "", len(rows), "")] for split, rows in splits.items()},
        rows_read=sum(map(len, splits.values())) + rejected,
        rows_rejected=rejected,
        rows_checked_alone=0,
        files=[],
    )
    return manifest, tallies
