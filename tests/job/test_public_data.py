"""Real data through the job, read with stock TensorFlow, against plain Python."""

import collections
import json

import numpy as np
import pyarrow.parquet as pq

import tft_sparse as tfs
from tests.job.jobs import rows_of


def ids_of(rows):
    counts = collections.Counter(str(token) for row in rows for token in row)
    ranked = sorted(counts, key=lambda token: (counts[token], token.encode()), reverse=True)
    ids = {token: place + 2 for place, token in enumerate(ranked)}
    return [[ids[str(token)] for token in row] for row in rows]


def test_movie_casts_padded(public_data, tmp_path):
    def function(x):
        cast = tfs.compute_and_apply_vocabulary(x["cast"], name="cast")
        return {"cast": tfs.to_dense(cast, 8), "at_least_3": tfs.pad(cast, 3)}

    source = public_data / "movies/movies-2020s.json"
    tfs.run(source, tmp_path, function)
    casts = ids_of([movie["cast"] for movie in json.loads(source.read_text())])
    assert len(casts) == 1153
    assert rows_of(tmp_path) == [
        {"cast": (cast + [0] * 8)[:8], "at_least_3": cast + [0] * (3 - len(cast))} for cast in casts
    ]


def test_the_last_events_of_sessions_stay_parallel(public_data, tmp_path):
    def function(x):
        last = {key: tfs.truncate(x[f"events.{key}"], 20, keep="last") for key in KEYS}
        ids = tfs.compute_and_apply_vocabulary({"aid": last["aid"], "type": last["type"]})
        return {**ids, "ts": last["ts"]}

    source = public_data / "otto/sessions.jsonl"
    tfs.run(source, tmp_path, function)
    sessions = [json.loads(line)["events"][-20:] for line in source.read_text().splitlines()]
    aids, times, types = ([[e[key] for e in events] for events in sessions] for key in KEYS)
    assert rows_of(tmp_path) == [
        dict(zip(KEYS, row, strict=True))
        for row in zip(ids_of(aids), times, ids_of(types), strict=True)
    ]


KEYS = ("aid", "ts", "type")


def test_taxi_speeds_with_zeros_and_nulls(public_data, tmp_path):
    def speed(miles, seconds):
        if miles is None or seconds is None:
            return []
        return [float(np.float32(miles) / np.float32(seconds)) if seconds else 0.0]

    source = public_data / "chicago_taxi/data.parquet"
    tfs.run(source, tmp_path, lambda x: {"y": tfs.divide(x["trip_miles"], x["trip_seconds"])})
    trips = pq.read_table(source).to_pylist()
    assert {None, 0} <= {trip["trip_seconds"] for trip in trips}
    assert rows_of(tmp_path) == [{"y": speed(t["trip_miles"], t["trip_seconds"])} for t in trips]
