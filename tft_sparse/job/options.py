"""The job's options. Each field is a keyword of `tfs.run`, and each with a flag one of `run`."""

import json
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from tft_sparse.errors import Error
from tft_sparse.job.splits import SourceOptions
from tft_sparse.options import Options, flag
from tft_sparse.storage import files
from tft_sparse.tables.options import ReadOptions

Path = str | os.PathLike[str]


def json_text(text: str) -> Any:
    """argparse calls a bad value by this function's name."""
    return json.loads(text)


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options):
    transform: Path | None = field(
        default=None,
        metadata=flag("EARLIER_OUTPUT", "apply that output's transform instead of fitting one"),
    )
    keep_ids: Path | None = field(
        default=None,
        metadata=flag("EARLIER_OUTPUT", "refit, but let each of that output's tokens keep its id"),
    )
    custom_config: Any = field(
        default=None,
        metadata=flag("JSON", "for a function that takes custom_config", parse=json_text),
    )
    allow_rounding: str | Sequence[str] | None = field(
        default=None,
        metadata=flag(
            "A,B", "write these float64 outputs, or all, as float32 however large", form="names"
        ),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for keyword in ("transform", "keep_ids"):
            if (path := getattr(self, keyword)) is not None:
                self.settle(keyword, checked_path(path, self.flags()[keyword].name))
        for keyword in ("keep_ids", "custom_config", "allow_rounding"):
            if self.transform is not None and getattr(self, keyword) is not None:
                name = self.flags()[keyword].name
                raise Error(f"{name} is for fitting a transform, and --transform reuses one.")


@dataclass(frozen=True, kw_only=True)
class WriteOptions(Options):
    compression: Literal["gzip"] | None = field(
        default=None, metadata=flag("gzip", "compress the shards", choices=("gzip",))
    )
    shard_size: float = field(
        default=256,
        metadata=flag("MB", "the most in a shard, uncompressed (default: 256)", parse=float),
    )
    batch_check: bool = field(
        default=True, metadata=flag(None, "for functions that are random on purpose")
    )
    allow_empty: bool = field(
        default=False, metadata=flag(None, "permit an output or a split with no rows")
    )
    overwrite: bool = field(
        default=False, metadata=flag(None, "replace an earlier output once this one is whole")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.shard_size, numbers.Real) and 0 < self.shard_size < 1e9):
            raise Error(f"--shard-size is in megabytes, above 0, not {self.shard_size!r}.")

    @property
    def shard_bytes(self) -> int:
        return max(1, int(self.shard_size * 1e6))


@dataclass(frozen=True)
class Job(WriteOptions, FitOptions, SourceOptions, ReadOptions):
    input: Any
    output: Path
    preprocessing_fn: Callable[..., Mapping[str, Any]] | str | None = field(
        default=None,
        metadata=flag(
            "FILE.py[:NAME]", "the function to fit; or MODULE:NAME", name="--preprocessing"
        ),
    )
    _: KW_ONLY
    beam_args: Sequence[str] = ()
    spark: Any = None
    verbose: bool = field(default=False, metadata=flag(None, "show logs and tracebacks"))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("output", checked_path(self.output, "OUTPUT"))
        if isinstance(self.input, os.PathLike):
            self.settle("input", os.fspath(self.input))
        if self.spark is None and type(self.input).__module__.startswith("pyspark.sql"):
            self.settle("spark", self.input.sparkSession)
        if isinstance(self.preprocessing_fn, os.PathLike):
            self.settle("preprocessing_fn", os.fspath(self.preprocessing_fn))
        if not (isinstance(self.preprocessing_fn, str | None) or callable(self.preprocessing_fn)):
            raise Error(f"--preprocessing takes a function or a file: {self.preprocessing_fn!r}.")
        if self.preprocessing_fn is not None and self.transform is not None:
            raise Error("Give --preprocessing to fit a transform or --transform to reuse one.")
        if isinstance(self.beam_args, str):
            raise Error(f"`beam_args` is a list, such as [{self.beam_args!r}].")


def checked_path(path: Any, name: str) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Error(f"{name} takes the path of a folder, not {path!r}.")
    return files.absolute(path)


def input_name(input: Any) -> str:
    """What the manifest and the report call the input."""
    is_path = isinstance(input, str | os.PathLike)
    return os.fspath(input) if is_path else f"a {type(input).__name__} in memory"
