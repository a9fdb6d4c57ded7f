"""Globs, matched in one way on every kind of storage."""

import fnmatch
import re

_WILDCARD = re.compile(r"[*?\[]")


class Pattern:
    """`*`, `?` and `[...]` stay within one name, and a name of `**` stands for any folders.

    A pattern covers the files that it matches, and all files below the folders that it matches.
    """

    def __init__(self, pattern: str) -> None:
        fixed: str = _WILDCARD.split(pattern)[0]
        folder, _, self.prefix = fixed.rpartition("/")
        self.folder = folder or "/"
        self._start = len(folder) + 1
        self._names = pattern[self._start :].split("/")
        self._reached: dict[str, frozenset[int]] = {"": self._with_skips({0})}

    def covers(self, path: str) -> bool:
        return len(self._names) in self._positions(path[self._start :])

    def may_cover(self, path: str) -> bool:
        """Whether it covers `path`, or could cover something below it."""
        return bool(self._positions(path[self._start :]))

    def _positions(self, path: str) -> frozenset[int]:
        """Each number of the pattern's names that `path` may have used up."""
        if (known := self._reached.get(path)) is not None:
            return known
        folder, _, name = path.rpartition("/")
        after = set()
        for position in self._positions(folder):
            if position == len(self._names) or self._names[position] == "**":
                after.add(position)
            elif fnmatch.fnmatchcase(name, self._names[position]):
                after.add(position + 1)
        return self._reached.setdefault(path, self._with_skips(after))

    def _with_skips(self, positions: set[int]) -> frozenset[int]:
        for position, name in enumerate(self._names):
            if name == "**" and position in positions:
                positions.add(position + 1)
        return frozenset(positions)
