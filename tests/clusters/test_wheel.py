"""What a user sees of the installed wheel."""

import pathlib
import re
import shlex
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.cluster

ROOT = pathlib.Path(__file__).parents[2]
SCRIPT = """
import tft_sparse as tfs

reveal_type(tfs.pad)
reveal_type(tfs.run)
tfs.run("in", "out", max_bad_rows=10, compression="gzip").rows_written + 1
tfs.run("in", "out", max_bad_rowz=10)
tfs.run("in", "out", max_bad_rows="ten")
tfs.pad([[1]], 2, sid="left")
tfs.paddle
"""


def test_mypy_sees_the_parameters(wheel_only, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    # Skipping other packages' own annotations saves minutes, and changes nothing about ours.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-apache_beam.*,google.*,keras.*,numba.*,pyarrow.*,pyspark.*,tensorflow.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    python = shutil.which("python", path=wheel_only["PATH"])
    mypy = [sys.executable, "-m", "mypy", "--python-executable", python, "script.py"]
    said = subprocess.run(mypy, cwd=tmp_path, env=wheel_only, capture_output=True, text=True).stdout
    by_line = {n: "".join(s for s in said.splitlines() if f".py:{n}:" in s) for n in range(4, 11)}
    assert "length:" in by_line[4] and "side:" in by_line[4], said
    assert "preprocessing_fn:" in by_line[5] and "group_by:" in by_line[5]
    assert by_line[6] == ""
    assert 'Unexpected keyword argument "max_bad_rowz"' in by_line[7]
    assert 'incompatible type "str"' in by_line[8]
    assert 'Unexpected keyword argument "sid"' in by_line[9]
    assert 'no attribute "paddle"' in by_line[10]


def test_the_readmes_job_runs(wheel_only, tmp_path):
    readme = (ROOT / "README.md").read_text()
    shutil.copytree(ROOT / "pipelines/samples", tmp_path / "pipelines/samples")
    (tmp_path / "features.py").write_text(re.search(r"```python\n(.*?)```", readme, re.S)[1])
    command = re.search(r"^tft-sparse run .*", readme.replace("\\\n", ""), re.M)[0]
    said = subprocess.check_output(shlex.split(command), cwd=tmp_path, env=wheel_only, text=True)
    assert "Wrote 40 rows of 2 features" in said and "Round trip passed" in said
