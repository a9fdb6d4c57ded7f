import dataclasses
import pathlib

from tft_sparse.output import manifest


def test_the_docs_describe_every_field_of_this_format_version():
    page = (pathlib.Path(__file__).parents[2] / "docs/output.md").read_text()
    kinds = (manifest.Manifest, manifest.Shard, manifest.Feature, manifest.VocabularyEntry)
    names = [field.name for kind in kinds for field in dataclasses.fields(kind)]
    assert f"format version {manifest.FORMAT_VERSION}" in page
    assert [name for name in names if f"`{name}`" not in page] == []
