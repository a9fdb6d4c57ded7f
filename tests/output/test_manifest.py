import dataclasses
import json
import pathlib
import shutil

import pytest

from tft_sparse.errors import Error
from tft_sparse.output import manifest as manifests
from tft_sparse.output.manifest import parse_manifest, read_manifest
from tft_sparse.output.verify import read_listed, verify

FORMAT_1 = pathlib.Path(__file__).parents[1] / "stored/format-1"


@pytest.fixture
def manifest():
    old = read_manifest(str(FORMAT_1))
    schema = {**old.input_schema, "fill": "caf\udce9", "share": 0.1}
    return dataclasses.replace(old, format_version=2, input_schema=schema)


def parsed(fields):
    return parse_manifest(json.dumps(fields).encode(), "manifest.json")


def leaves(node):
    """Each (container, key) that holds a number or text."""
    for key, item in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(item, dict | list):
            yield from leaves(item)
        elif item is not None:
            yield node, key


def test_the_docs_describe_every_field_of_this_format_version():
    page = (pathlib.Path(__file__).parents[2] / "docs/output.md").read_text()
    kinds = (manifests.Manifest, manifests.Shard, manifests.Feature, manifests.VocabularyEntry)
    names = [field.name for kind in kinds for field in dataclasses.fields(kind)]
    assert f"format version {manifests.FORMAT_VERSION}" in page
    assert [name for name in names if f"`{name}`" not in page] == []


def test_a_manifest_reads_back_however_its_text_is_laid_out(manifest):
    text = manifest.to_json()
    assert parse_manifest(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), "") == manifest
    assert parsed(json.loads(text)) == manifest


def test_any_altered_value_is_refused(manifest):
    fields = json.loads(manifest.to_json())
    for node, key in leaves(fields):
        value = node[key]
        node[key] = value + "x" if isinstance(value, str) else value - 1
        with pytest.raises(Error, match="altered"):
            parsed(fields)
        node[key] = value
    del fields["checksum"]
    with pytest.raises(Error, match="altered"):
        parsed(fields)


def test_unknown_fields_are_passed_over(manifest):
    fields = json.loads(manifest.to_json())
    for node in (fields, fields["features"]["user"], fields["splits"]["eval"][0]):
        node["note"] = "mine"
    assert parsed(fields) == manifest

    @dataclasses.dataclass(frozen=True)
    class Later(manifests.Manifest):
        new_field: int = 1

    assert parse_manifest(Later(**vars(manifest)).to_json(), "") == manifest


def test_an_unknown_kind_is_refused_in_either_format(manifest):
    for text in (manifest.to_json(), (FORMAT_1 / "manifest.json").read_bytes()):
        with pytest.raises(Error, match=r"features.hot.kind as 'graph'.*Upgrade"):
            parse_manifest(text.replace(b'"coo"', b'"graph"'), "manifest.json")


@pytest.mark.parametrize(
    ("counts", "adds_up"),
    [
        ({"rows_read": 7}, True),
        ({"rows_read": 8}, False),
        ({"rows_read": 9, "rows_filtered": 2}, True),
        ({"rows_read": 50, "groups": 6}, True),
        ({"rows_read": 50, "groups": 7}, False),
        ({"rows_read": 5, "groups": 6}, False),
        ({"rows_read": 50, "groups": 3, "examples": 8, "examples_rejected": 2}, True),
        ({"rows_read": 50, "groups": 6, "examples": 8}, False),
    ],
)
def test_every_row_is_accounted_for(manifest, counts, adds_up):
    assert (manifest.rows_written, manifest.rows_rejected) == (6, 1)
    assert (dataclasses.replace(manifest, **counts).miscount() is None) == adds_up


def test_a_listed_file_is_checked_as_it_is_read(tmp_path):
    output = str(shutil.copytree(FORMAT_1, tmp_path / "out"))
    manifest = verify(output)
    path = manifest.vocabularies["items"].path
    content = read_listed(output, manifest, path)
    (tmp_path / "out" / path).write_bytes(content.upper())
    with pytest.raises(Error, match=f"{path} is altered"):
        read_listed(output, manifest, path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"num_oov_buckets": 1', '"num_oov_buckets": 2'),
        ('"tokens": 3', '"tokens": 2'),
        ('"rows_read": 7', '"rows_read": 8'),
    ],
)
def test_format_1_is_checked_against_itself_and_its_files(tmp_path, old, new):
    path = shutil.copytree(FORMAT_1, tmp_path / "out") / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(Error, match=r"manifest\.json is altered"):
        verify(path.parent)
