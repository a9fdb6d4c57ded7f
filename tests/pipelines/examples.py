"""The example pipelines are single files, outside any package."""

import pathlib
import runpy
import types

FOLDER = pathlib.Path(__file__).parents[2] / "pipelines"
SAMPLES = FOLDER / "samples"


def load(name):
    return types.SimpleNamespace(**runpy.run_path(str(FOLDER / f"{name}.py")))


def in_any_order(rows):
    return sorted(repr(sorted(row.items())) for row in rows)
