"""Which split each row belongs to."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.options import Options, flag
from tft_sparse.tables.steps.options import StepOptions

DEFAULT = "data"
_RESERVED = ("transform_fn", "transformed_metadata", "metadata", "fit", "rejected")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitOptions(Options):
    split: str | Mapping[str, float] | Sequence[str] | None = dataclasses.field(
        default=None,
        metadata=flag(
            "train=80,eval=20", "shares, or names for --split-by; analyzers see the first"
        ),
    )
    split_key: str | None = dataclasses.field(
        default=None, metadata=flag("COLUMN", "split by this column (default: the whole row)")
    )

    @property
    def splits(self) -> "Splits":
        return Splits.parse(self.split, self.split_key)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SourceOptions(SplitOptions, StepOptions):
    """All that lies between reading an input and the job's passes."""

    split_input: Mapping[str, Any] | None = dataclasses.field(
        default=None,
        metadata=flag("NAME=INPUT", "a further split from its own input; repeatable", form="pairs"),
    )

    @property
    def splits(self) -> "Splits":
        if self.split_by is not None:
            splits = Splits.named(self.split, self.split_key, self.split_by)
        else:
            splits = Splits.parse(
                self.split, self.split_key, "train" if self.split_input else DEFAULT
            )
        if self.group_by and len(splits.shares) > 1:
            splits = dataclasses.replace(splits, key=splits.key or tuple(self.group_by))
        for name, input in (self.split_input or {}).items():
            if isinstance(input, str) and not input:
                raise Error(f"--split-input gives no input for {name!r}.")
            name = _checked_name(name, splits.names)
            splits = dataclasses.replace(splits, others=(*splits.others, name))
        return splits


@dataclasses.dataclass(frozen=True)
class Splits:
    """Analyzers see the first split only."""

    own: tuple[str, ...]
    """The splits of the main input."""
    shares: dict[str, float] = dataclasses.field(default_factory=dict)
    """Empty where an expression names each row's split."""
    key: tuple[str, ...] = ()
    """The columns that are hashed; by default the whole row is."""
    by: str | None = None
    others: tuple[str, ...] = ()
    """The splits that have an input of their own."""

    @classmethod
    def parse(cls, split: Any, key: str | None, only: str = DEFAULT) -> "Splits":
        if split is None:
            if key is not None:
                raise Error("--split-key needs --split, such as --split train=80,eval=20.")
            return cls((only,), {only: 1})
        shares = {name: _checked_share(name, share) for name, share in _pairs(split).items()}
        return cls(tuple(shares), shares, () if key is None else (key,))

    @classmethod
    def named(cls, split: Any, key: str | None, by: str) -> "Splits":
        if split is None:
            raise Error("--split-by needs the splits' names, such as --split train,eval.")
        pairs = _pairs(split)
        if key is not None or any(pairs.values()):
            raise Error(
                "--split-by names each row's split, so shares and --split-key do not apply. "
                f"Give only the names: --split {','.join(pairs)}."
            )
        return cls(tuple(pairs), by=by)

    @property
    def names(self) -> list[str]:
        return [*self.own, *self.others]

    def columns(self, features: Mapping[str, object]) -> list[str]:
        """The features whose hash decides a row's split."""
        for key in self.key:
            if key not in features:
                raise Error(
                    f"--split-key: the input has no column {key!r}. "
                    f"It has: {', '.join(list(features)[:30])}."
                )
        return list(self.key or features) if len(self.shares) > 1 else []

    def describe(self) -> dict[str, Any] | None:
        """The rule, for the manifest."""
        if len(self.names) == 1 and self.by is None:
            return None
        rule = (
            {"by": self.by} if self.by else {"shares": self.shares, "key": list(self.key) or None}
        )
        return {"names": self.names, **rule, "own_inputs": list(self.others)}


def _pairs(split: Any) -> dict[str, str]:
    """Each split's name, and its share as text, which may be empty."""
    if isinstance(split, Mapping):
        given = [(name, str(share)) for name, share in split.items()]
    elif isinstance(split, str | list | tuple):
        parts = split.split(",") if isinstance(split, str) else split
        given = [str(part).partition("=")[::2] for part in parts]
    else:
        given = []
    if not given:
        raise Error("--split names no split. Try --split train=80,eval=20.")
    pairs: dict[str, str] = {}
    for name, share in given:
        pairs[_checked_name(str(name).strip(), pairs)] = share
    return pairs


def _checked_name(name: str, earlier: Iterable[str]) -> str:
    if not re.fullmatch(r"\w[\w-]{0,99}", name) or name.lower() in _RESERVED:
        raise Error(
            f"--split: {name!r} cannot name a split's folder. Use letters, digits, _ and -, "
            f"and none of {', '.join(_RESERVED)}."
        )
    if name.casefold() in map(str.casefold, earlier):
        raise Error(f"--split names {name!r} twice.")
    return name


def _checked_share(name: str, text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%"))
    except ValueError:
        share = math.nan
    if not 0 < share < math.inf:
        raise Error(
            f"--split: the share of {name!r} is {text!r}, but must be a number above 0, "
            "as in train=80,eval=20. Names alone go with --split-by."
        )
    return share
