"""The job on a standalone Spark master with two workers, which see only the installed wheel."""

import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import threading

import cloudpickle
import pytest

import tft_sparse as tfs
from tests.clusters import saboteur
from tests.clusters.jobs import ROWS, arguments, check_steps, written
from tests.clusters.servers import serving, wait_until
from tests.job.jobs import rows_of
from tft_sparse import cli
from tft_sparse.engines import progress
from tft_sparse.engines.beam import options as beam_options
from tft_sparse.job.launcher import launch
from tft_sparse.job.options import Job
from tft_sparse.storage import files

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("private_network")]

MASTER = "spark://127.0.0.1:7077"
PASSES = {"analyzing", "analyzing (1)", "writing"}


@pytest.fixture(scope="module")
def cluster(wheel_only, s3, tmp_path_factory):
    """Gives the environment for a launcher, which has this process's settings too."""
    import pyspark

    folder = tmp_path_factory.mktemp("spark")
    (folder / "events").mkdir()
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.eventLog.dir": folder / "events",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": 2,
        "spark.sql.warehouse.dir": folder / "warehouse",
    }
    (folder / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
    home = pathlib.Path(pyspark.__file__).parent
    for_spark = {
        "SPARK_HOME": str(home),
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": shutil.which("python", path=wheel_only["PATH"]),
    }
    environment = {**os.environ, **wheel_only, **for_spark}
    run = [home / "bin/spark-class"]
    with contextlib.ExitStack() as servers, pytest.MonkeyPatch.context() as patch:
        master = [*run, "org.apache.spark.deploy.master.Master", "--host", "127.0.0.1"]
        servers.enter_context(serving(master, 7077, folder, env=environment))
        for number in (2, 3):  # Spark speculates only on another host.
            worker = [*run, "org.apache.spark.deploy.worker.Worker", MASTER, "--cores", 1]
            worker += ["--host", f"127.0.0.{number}", "--work-dir", folder / f"work{number}"]
            worker += ["--port", port := 7080 + number]
            own = {**environment, "SPARK_LOCAL_IP": f"127.0.0.{number}"}
            servers.enter_context(serving(worker, port, folder, f"127.0.0.{number}", env=own))
        for name, value in for_spark.items():
            patch.setenv(name, value)
        yield environment


def test_the_command_on_an_object_store(folder, expected, cluster, s3, tmp_path):
    for path in (folder / "in").iterdir():
        files.copy(str(path), f"{s3}/spark/in/{path.name}")
    on_spark = ["--runner", "SparkRunner", "--spark_master_url", MASTER]
    command = arguments(folder, f"{s3}/spark/out", *on_spark, input=f"{s3}/spark/in")
    ran = subprocess.run(
        ["tft-sparse", *command], env=cluster, cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert written(f"{s3}/spark/out") == expected
    assert "run on the Spark driver" in ran.stderr and len(ran.stderr.splitlines()) < 10

    (log,) = pathlib.Path(cluster["SPARK_CONF_DIR"], "events").iterdir()
    events = map(json.loads, log.read_text().splitlines())
    mapped = [event for event in events if event.get("Task Type") == "ShuffleMapTask"]
    assert {task["Task Info"]["Host"] for task in mapped} == {"127.0.0.2", "127.0.0.3"}


@pytest.fixture(scope="module")
def spark(cluster):
    import pyspark

    speculating = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.speculation.multiplier": "1",
        "spark.speculation.efficiency.enabled": "false",
        "spark.log.level": "OFF",
        "spark.ui.showConsoleProgress": "false",
    }
    cloudpickle.register_pickle_by_value(saboteur)
    on_interrupt = signal.getsignal(signal.SIGINT)
    builder = pyspark.sql.SparkSession.builder.master(MASTER).config(map=speculating)
    with builder.getOrCreate() as session:
        signal.signal(signal.SIGINT, on_interrupt)
        yield session


def sabotaged(spark, folder, output, mischief):
    """Runs the job, and gives what each pass's saboteur noted."""
    (notes := output.with_name("notes")).mkdir()
    job = Job.of(cli.parsers()[0].parse_args(arguments(folder, output)))
    launch(job, saboteur.Sabotaged(spark, beam_options.parse([]), mischief, notes))
    return {note.name: note.read_text() for note in notes.iterdir()}


@pytest.mark.parametrize("mischief", [saboteur.straggle, saboteur.kill_the_executor])
def test_a_task_that_runs_twice_in_each_pass_doubles_and_loses_nothing(
    folder, expected, spark, tmp_path, mischief
):
    notes = sabotaged(spark, folder, tmp_path / "out", mischief)
    assert notes == dict.fromkeys(PASSES, "done again")
    assert written(tmp_path / "out") == expected
    assert not (tmp_path / "out/.tft-sparse").exists()


def test_the_steps(spark, tmp_path):
    check_steps(tmp_path, spark=spark)


def test_a_dataframe_is_computed_once_and_its_progress_is_shown(spark, tmp_path, monkeypatch):
    from pyspark.sql import functions

    token = functions.udf(lambda _: os.urandom(8).hex()).asNondeterministic()
    frame = spark.range(ROWS, numPartitions=3).withColumn("token", token("id"))

    def function(x):
        return {"id": x["id"], "token": tfs.compute_and_apply_vocabulary(x["token"], name="t")}

    shown = []
    monkeypatch.setattr(progress.Progress, "advance", lambda _, *step: shown.append(step))
    tfs.run(frame, tmp_path, function)
    rows = rows_of(tmp_path)
    assert [row["id"] for row in rows] == [[number] for number in range(ROWS)]
    assert sorted(row["token"][0] for row in rows) == list(range(2, ROWS + 2))
    assert sum(rows for step, rows in shown if step == "writing") == ROWS
    assert tfs.run(frame.limit(0), tmp_path / "none", allow_empty=True).features.keys() == {
        "id",
        "token",
    }


def test_executors_run_the_launchers_copy_and_a_mistake_comes_back_short(spark, tmp_path):
    def function(x):
        return {"rate": tfs.divide(x["x"], x["y"])}

    with pytest.raises(tfs.Error, match=r"^tfs\.divide: row 0 has 2 values") as raised:
        tfs.run([{"x": [1, 2], "y": [1, 2, 3]}], tmp_path / "out", function, spark=spark)
    assert len(str(raised.value).splitlines()) < 4
    assert f"tft_sparse-{tfs.__version__}.zip/tft_sparse/job/" in str(raised.value.__cause__)
    assert not (tmp_path / "out").exists()


def test_ctrl_c_cancels_the_spark_job(folder, spark, tmp_path):
    def interrupt():
        wait_until((tmp_path / "notes/hanging").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        sabotaged(spark, folder, tmp_path / "out", saboteur.hang)
    signal.signal(signal.SIGINT, before)
    assert list(spark.sparkContext.statusTracker().getActiveJobsIds()) == []
    assert not (tmp_path / "out").exists()
