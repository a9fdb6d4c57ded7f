"""A library call leaves its process as it found it. Only a fresh process can show that."""

import json
import os
import subprocess
import sys

HOST = """
import csv, gc, json, logging, os, signal, sys, threading, warnings
import tft_sparse as tfs

def state():
    from apache_beam.io.filesystems import FileSystems
    return repr({
        "environment": dict(os.environ),
        "path": sys.path,
        "root logger": (logging.root.level, logging.root.handlers, logging.root.filters),
        "gc": (gc.isenabled(), gc.get_freeze_count()),
        "csv": csv.field_size_limit(),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "stderr": os.fstat(2).st_ino,
        "beam": FileSystems._pipeline_options,
    })

both_inside = threading.Barrier(2, timeout=120)

def run(output, **options):
    both_inside.wait()
    tfs.run("rows.csv", output, "features.py", **options)

import tensorflow  # What importing it does to a process is its own affair.
before = state()
options = {"beam_args": ["--s3_endpoint_url=http://127.0.0.1:1"]}
other = threading.Thread(target=run, args=["second"], kwargs=options)
other.start()
run("first")
other.join()
print(json.dumps([before, state()]))
"""

FEATURES = """
import logging, os, threading
import tft_sparse as tfs

def speak():
    logging.getLogger("host").warning("a log line of the host")
    os.write(2, b"a raw line of the host\\n")

def preprocessing_fn(inputs):
    threading.Thread(target=speak).start()
    return {"id": tfs.compute_and_apply_vocabulary(inputs["user"], name="user")}
"""


def test_overlapping_runs_change_nothing_and_silence_nobody(tmp_path):
    (tmp_path / "rows.csv").write_text("user,n\nu1,1\nu2,2\n")
    (tmp_path / "features.py").write_text(FEATURES)
    environment = {name: v for name, v in os.environ.items() if not name.startswith("TF_")}
    host = subprocess.run(
        [sys.executable, "-c", HOST], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert host.returncode == 0, host.stderr
    before, after = json.loads(host.stdout)
    assert after.split(", '") == before.split(", '")
    assert "a log line of the host" in host.stderr and "a raw line of the host" in host.stderr
    assert all((tmp_path / output / "manifest.json").exists() for output in ("first", "second"))
