"""Beam steps under an engine that is not Beam: their inputs wait in files for the launcher."""

import os
import pickle
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from tft_sparse.engines.passes import FOR_BEAM, Earlier, Pass, Wrapped
from tft_sparse.storage import files


def with_staged_beam_steps(each: Pass, scratch: str) -> Pass:
    """The pass, made to run its Beam steps itself, in `finish`."""
    return each if each.beam_steps() is None else _Staged(each, scratch)


class _Staged(Wrapped):
    def map(self, part: Any, earlier: Earlier) -> Iterator[tuple[int, Any]]:
        path = files.join(self.scratch, "beam-inputs", uuid.uuid4().hex)
        with files.open_write(path) as staged:
            for key, value in self.inner.map(part, earlier):
                if key == FOR_BEAM:
                    pickle.dump(value, staged)
                else:
                    yield key, value
            pickle.dump(None, staged)
        yield FOR_BEAM, path

    def merge(self, key: int, values: Iterable[Any]) -> Any:
        return list(values) if key == FOR_BEAM else self.inner.merge(key, values)

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> Any:
        def with_beam_results() -> Iterator[tuple[int, Any]]:
            paths = []
            for key, value in merged:
                if key == FOR_BEAM:
                    paths = value
                else:
                    yield key, value
            yield from _run(self.inner.beam_steps(), paths)

        return self.inner.finish(with_beam_results(), earlier)


def _run(steps: Any, paths: list[str]) -> list[tuple[int, Any]]:
    import apache_beam as beam

    from tft_sparse.engines.beam.options import local_options

    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as folder:
        result = os.path.join(folder, "result")
        with beam.Pipeline(options=local_options()) as pipeline:
            pairs = pipeline | beam.Create(paths) | beam.FlatMap(_values) | steps
            pairs | beam.combiners.ToList() | beam.Map(_save, result)
        return pickle.loads(files.read(result))


def _values(path: str) -> Any:
    with files.open_read(path) as staged:
        while (value := pickle.load(staged)) is not None:
            yield value


def _save(pairs: Any, path: str) -> None:
    files.write(path, pickle.dumps(pairs))
