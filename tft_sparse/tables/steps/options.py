"""Which steps come between an input and `preprocessing_fn`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from tft_sparse.errors import Error
from tft_sparse.options import Options, flag


@dataclass(frozen=True, kw_only=True)
class StepOptions(Options):
    limit: int | None = field(
        default=None, metadata=flag("N", "only the first N rows that pass --where", parse=int)
    )
    group_by: Sequence[str] | None = field(
        default=None,
        metadata=flag("A,B", "one row per key; every other column becomes a list", form="names"),
    )
    order_by: Sequence[str] | None = field(
        default=None,
        metadata=flag("C,D", "the order of those lists (default: the files')", form="names"),
    )
    next: Literal["last", "all"] | None = field(
        default=None,
        metadata=flag(
            "last|all",
            "move the last event, or each in turn, to next.NAME and keep only earlier ones",
            choices=("last", "all"),
        ),
    )
    events: Sequence[str] | None = field(
        default=None,
        metadata=flag(
            "A,B", "the parallel lists to cut (default: all that --group-by made)", form="names"
        ),
    )
    history: int | None = field(
        default=None, metadata=flag("N", "keep at most the N latest events", parse=int)
    )
    split_by: str | None = field(
        default=None, metadata=flag("SQL", "a column or expression that names each row's split")
    )
    shuffle: bool = field(default=False, metadata=flag(None, "write each split in a random order"))
    seed: int | None = field(
        default=None, metadata=flag("N", "which random order (default: 0)", parse=int)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for keyword in ("limit", "history"):
            if (number := getattr(self, keyword)) is not None and number < 1:
                raise Error(f"--{keyword} must be 1 or more, not {number}.")
        if self.order_by and not self.group_by:
            raise Error("--order-by orders the events of a group, so it needs --group-by.")
        if self.next == "all" and self.history is None:
            raise Error(
                "--next all repeats a row's events in each of its examples, so it needs a bound "
                "such as --history 50."
            )
        cuts = "--next" if self.next else "--history" if self.history else None
        if cuts and not (self.group_by or self.events):
            raise Error(
                f"{cuts} needs lists of events. Make them with --group-by, or name the input's "
                "own with --events."
            )
        if self.events and not cuts:
            raise Error("--events names the lists to cut, so it needs --next or --history.")
        if self.seed is not None and not self.shuffle:
            raise Error("--seed picks a random order, so it needs --shuffle.")
