"""Which split each row belongs to."""

import dataclasses
import math
import re
from collections.abc import Mapping

from tft_sparse.errors import Error
from tft_sparse.options import Options, flag

DEFAULT = "data"
_RESERVED = ("transform_fn", "transformed_metadata", "metadata", "fit", "rejected")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitOptions(Options):
    split: str | Mapping[str, float] | None = dataclasses.field(
        default=None, metadata=flag("train=80,eval=20", "shares of rows; analyzers see the first")
    )
    split_key: str | None = dataclasses.field(
        default=None, metadata=flag("COLUMN", "split by this column (default: the whole row)")
    )

    @property
    def splits(self) -> "Splits":
        return Splits.parse(self.split, self.split_key)


@dataclasses.dataclass(frozen=True)
class Splits:
    shares: dict[str, float]
    """Analyzers see the first split only."""
    key: str | None

    @classmethod
    def parse(cls, split: str | Mapping[str, float] | None, key: str | None) -> "Splits":
        if split is None:
            if key is not None:
                raise Error("--split-key needs --split, such as --split train=80,eval=20.")
            return cls({DEFAULT: 1}, None)
        if isinstance(split, str):
            pairs = [part.partition("=")[::2] for part in split.split(",")]
        else:
            pairs = [(name, str(share)) for name, share in split.items()]
        shares: dict[str, float] = {}
        for name, share in pairs:
            shares[_checked_name(name.strip(), shares)] = _checked_share(name, share)
        if not shares:
            raise Error("--split names no split. Try --split train=80,eval=20.")
        return cls(shares, key)

    @property
    def names(self) -> list[str]:
        return list(self.shares)

    def columns(self, features: Mapping[str, object]) -> list[str]:
        """The features whose values decide a row's split."""
        if self.key is not None and self.key not in features:
            raise Error(
                f"--split-key: the input has no column {self.key!r}. "
                f"It has: {', '.join(list(features)[:30])}."
            )
        if len(self.shares) == 1:
            return []
        return list(features) if self.key is None else [self.key]


def _checked_name(name: str, earlier: Mapping[str, float]) -> str:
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
            "as in train=80,eval=20."
        )
    return share
