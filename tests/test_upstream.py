"""Fails, naming the name, when TFT or Beam moves something private that the package uses."""

import ast
import functools
import importlib
import inspect
import pkgutil
import types

import apache_beam as beam
import pytest

from tft_sparse import upstream
from tft_sparse.upstream import beam_sdk


@pytest.mark.parametrize("name", [each.name for each in pkgutil.iter_modules(upstream.__path__)])
def test_every_name_taken_from_a_module_is_still_there(name):
    module = importlib.import_module(f"{upstream.__name__}.{name}")
    nodes = ast.walk(ast.parse(inspect.getsource(module)))
    dotted = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    paths = [name.split(".") for name in dotted if name.replace(".", "").isidentifier()]
    taken = [path for path in paths if isinstance(vars(module).get(path[0]), types.ModuleType)]
    for path in taken:
        functools.reduce(getattr, path, module)


def test_the_private_methods_are_still_there():
    assert callable(beam.PTransform._extract_input_pvalues)
    assert "--direct_num_workers" in beam_sdk.option_parser().format_usage()
