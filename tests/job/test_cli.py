import json
import os
import pty
import re
import subprocess
import sys
import termios

import pytest

from tft_sparse.cli import main

FEATURES = """\
import tft_sparse as tfs

def preprocessing_fn(inputs):
    return {"ids": tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags"), "x": inputs["x"]}

def helper():
    return 1 / 0

def raises(inputs):
    return helper()

def pipe(inputs):
    raise BrokenPipeError

def misspelt(inputs):
    return {"y": inputs["tgas"]}

def dense_op(inputs):
    import tensorflow as tf
    return {"y": tf.strings.lower(inputs["tags"])}
"""
RUN = "run rows.jsonl out --preprocessing features.py"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "features.py").write_text(FEATURES)
    (tmp_path / "broken.py").write_text("def f(:\n")
    (tmp_path / "rows.jsonl").write_text('{"tags": ["a", "b", "a"], "x": NaN}\n{"x": 0.5}\n')
    (tmp_path / "corrupt.parquet").write_bytes(b"PAR1 and then nothing")

    def call(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return call


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_run_verify_head_and_schema(cli, tmp_path):
    status, out, err = cli(RUN)
    assert (status, err) == (0, "")
    assert out.startswith("Wrote 2 rows of 2 features in 1 shard to out")
    assert cli("verify out") == (0, "out is whole: 2 rows of 2 features in 1 shard.\n", "")
    assert cli("head out -n 1")[1] == '{"ids": [2, 3, 2], "x": ["NaN"]}\n'
    assert json.loads(cli("head rows.jsonl")[1].splitlines()[1]) == {"tags": [], "x": 0.5}
    assert cli("schema rows.jsonl")[1].splitlines()[1].split()[:2] == ["tags", "string"]

    before = snapshot(tmp_path / "out")
    status, _, err = cli(RUN)
    assert status == 1 and "--overwrite" in err
    assert cli(f"{RUN}:raises --overwrite")[0] == 1
    assert snapshot(tmp_path / "out") == before

    next((tmp_path / "out/data").iterdir()).write_bytes(b"")
    assert cli("verify out")[0] == cli("head out")[0] == 1


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run absent.jsonl out", ["absent.jsonl"]),
        ("run corrupt.parquet out", ["corrupt.parquet"]),
        ("run rows.jsonl out --columns tgas", ["'tgas'"]),
        (f"{RUN}:misspelt", ['features.py", line 16', "no column 'tgas'"]),
        (f"{RUN}:raises", ["in raises", "in helper", "return 1 / 0", "ZeroDivisionError"]),
        (f"{RUN}:dense_op", ["got SparseTensor(...)", "tfs.map_values(op, x)"]),
        (f"{RUN}:pipe", ["BrokenPipeError"]),
        (f"{RUN}:other", ["defines no function 'other'"]),
        ("run rows.jsonl out --preprocessing absent.py", ["no file absent.py"]),
        ("run rows.jsonl out --preprocessing absent:fn", ["no module 'absent'"]),
        ("run rows.jsonl out --preprocessing broken.py", ["broken.py", "SyntaxError"]),
        (f"{RUN} --transform elsewhere", ["--preprocessing", "--transform"]),
        (f"{RUN} --overwrit", ["Did you mean --overwrite?"]),
        (f"{RUN} --frobnicate=1", ["Unknown option --frobnicate"]),
        (f"{RUN} stray", ["stray"]),
        ("verify out", ["not a finished output"]),
    ],
)
def test_a_mistake_gives_a_few_lines_and_leaves_nothing(cli, tmp_path, line, expected):
    status, out, err = cli(line)
    assert (status, out) == (1, "")
    assert all(text in err for text in expected), err
    assert len(err.splitlines()) <= 8 and "Traceback" not in err and "site-packages" not in err
    assert not (tmp_path / "out").exists()


def test_a_terminal_shows_progress_and_no_noise(cli):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    environment = {name: v for name, v in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-m", "tft_sparse", *RUN.split()]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert re.search(r"analyzing: .*2/2", shown)
    assert "\n" not in shown


def test_help_imports_nothing_heavy():
    heavy = {"tensorflow", "apache_beam", "pyarrow", "pydantic", "duckdb", "numpy"}
    code = (
        f"import sys, tft_sparse.cli; tft_sparse.cli.parsers(); print({heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"


def test_head_prints_floats_as_they_were_typed(cli, tmp_path):
    (tmp_path / "prices.jsonl").write_text('{"price": [0.2, 1e30, null]}\n')
    assert cli("head prices.jsonl")[1] == '{"price": [0.2, 1e+30, "NaN"]}\n'


def test_head_prints_utf8_in_any_locale(tmp_path):
    (path := tmp_path / "names.jsonl").write_bytes(line := '{"name": "Zoë"}\n'.encode())
    command = [sys.executable, "-m", "tft_sparse", "head", path]
    assert subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "ascii"}) == line
