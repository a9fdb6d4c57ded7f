"""Holds the package's public names, and the rules of docs/architecture.md."""

import ast
import pathlib

import tft_sparse as tfs

PACKAGE = pathlib.Path(tfs.__file__).parent
SOURCES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}

LAYERS = """
    __version__ errors
    upstream options
    storage
    schema engines
    tables output rows
    mappers records
    coo
    analyzers
    transform
    job loading
    beam cli testing
    __init__ __main__
"""
LAYER_OF = {name: n for n, line in enumerate(LAYERS.splitlines()) for name in line.split()}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_run_one_way():
    upward = [
        (".".join(module), name[1])
        for module, tree in SOURCES.items()
        for name in imports(tree)
        if name[0] == "tft_sparse" and name[1:] and name[1] != module[0]
        if LAYER_OF[name[1]] >= LAYER_OF[module[0]]
    ]
    assert upward == []


def test_the_package_stands_alone_and_its_readers_need_no_tensorflow():
    for module, tree in SOURCES.items():
        plain = module[0] in ("output", "schema", "storage", "tables")
        banned = {"pipelines", "benchmarks", "tests", *["tensorflow"] * plain}
        assert not banned & {name[0] for name in imports(tree)}, module


def test_only_the_upstream_modules_reach_into_other_objects():
    def is_private(name):
        return name == "__internal__" or (name.startswith("_") and not name.endswith("__"))

    reaches = [
        (".".join(module), node.attr)
        for module, tree in SOURCES.items()
        if not module[0].startswith("upstream")
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr != "_replace"
        if ast.unparse(node.value) not in ("self", "super()")
    ]
    assert reaches == []


def test_the_public_names():
    expected = """
        Error beam coo testing run compare load_dataset load_transform load_vocabulary
        left_align to_ragged to_sparse pad truncate to_dense from_dense lengths mask
        add subtract multiply divide map_values
        boolean_mask concat unique sort get contains fill_missing split ngrams flatten
        reduce_sum reduce_mean reduce_min reduce_max
        cross cumsum diff hash is_first isin positions reverse shift slice time_part value_for_key
        max_length length_quantile statistics quantile scale_to_z_score scale_to_0_1 bucketize
        vocabulary apply_vocabulary compute_and_apply_vocabulary vocabulary_size multi_hot tfidf
        count_encode target_encode lookup
    """
    assert tfs.__all__ == sorted(expected.split())
    assert all(getattr(tfs, name) for name in tfs.__all__)
    assert tfs.coo.__all__ == ["add", "annotate", "divide", "from_lists", "multiply", "to_lists"]
    assert tfs.beam.__all__ == ["CheckRoundTrip", "ReadTFRecords", "ReadTable", "WriteTFRecords"]
