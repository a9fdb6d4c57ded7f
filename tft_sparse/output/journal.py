"""The swap of an output's files, written down first so that any later run can finish it."""

import dataclasses
import json
from collections.abc import Collection
from typing import Self

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.manifest import NAME, Manifest, parse_manifest
from tft_sparse.storage import files


@dataclasses.dataclass(frozen=True)
class Journal:
    """All paths are relative to `output`, but those in `staged` to its work folder."""

    output: str
    manifest: Manifest
    staged: dict[str, str]
    """Where each of the new manifest's files waits."""
    old: dict[str, int]
    """The size of each file of the earlier output."""

    @classmethod
    def read(cls, output: str) -> Self | None:
        if not files.exists(path := files.join(output, layout.JOURNAL)):
            return None
        try:
            fields = json.loads(files.read(path))
            manifest = parse_manifest(fields["manifest"].encode(), path)
            staged = {file.path: fields["staged"][file.path] for file in manifest.all_files}
            journal = cls(output, manifest, staged, dict(fields["old"]))
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Error(f"{path} is damaged. Delete the output by hand and run again.") from None
        layout.require_inside(output, [*staged, *staged.values(), *journal.old])
        return journal

    def write(self) -> None:
        text = self.manifest.to_json().decode()
        fields = {"manifest": text, "staged": self.staged, "old": self.old}
        self._put(layout.JOURNAL, json.dumps(fields).encode())

    def own_files(self, present: dict[str, int]) -> set[str]:
        """Those of `present` that either output wrote. Another size means somebody else's."""
        new = {file.path: file.bytes for file in self.manifest.all_files}
        return {path for path, _ in present.items() & {*new.items(), *self.old.items()}}

    def can_finish(self) -> bool:
        """Whether each new file is still staged, or has arrived."""
        waiting, present = self._waiting(), layout.sizes(self.output)
        gone = [file for file in self.manifest.all_files if file.path not in waiting]
        return all(present.get(file.path) == file.bytes for file in gone) and all(
            files.sha256(self._at(file.path)) == file.sha256
            for file in gone
            if file.path in self.old
        )

    def swap(self) -> None:
        """Takes the earlier output's files away, and moves the new ones in. May be repeated."""
        files.delete([self._at(NAME)])
        files.flush([self.output])
        self.delete(self.own_files(layout.sizes(self.output)) - self.staged.keys())
        paths = sorted(self._waiting())
        files.move([self._staged(path) for path in paths], [self._at(path) for path in paths])
        files.flush([*map(self._at, layout.parents(self.staged)), self.output])

    def publish(self) -> None:
        self._put(NAME, self.manifest.to_json())

    def delete(self, paths: Collection[str]) -> None:
        layout.refuse_links(self.output, paths)
        files.delete([self._at(path) for path in paths])
        for folder in map(self._at, layout.parents(paths)):
            files.backend(folder).remove_if_empty(folder)

    def _waiting(self) -> set[str]:
        sizes = {entry.path: entry.size for entry in files.walk(self._at(layout.STAGING))}
        new = self.manifest.all_files
        return {file.path for file in new if sizes.get(self._staged(file.path)) == file.bytes}

    def _put(self, path: str, content: bytes) -> None:
        """Makes a file appear in one piece."""
        draft = f"{self._staged(min(self.staged))}.draft"
        files.write(draft, content)
        files.flush([draft])
        files.move([draft], [self._at(path)])
        files.flush([self._at(path).rpartition("/")[0]])

    def _staged(self, path: str) -> str:
        return files.join(self.output, layout.WORK, self.staged[path])

    def _at(self, path: str) -> str:
        return files.join(self.output, path)
