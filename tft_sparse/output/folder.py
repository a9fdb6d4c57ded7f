"""Staging a new output and swapping it in. docs/output.md describes the protocol."""

import contextlib
import json
import os
import signal
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Self

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.claim import claim
from tft_sparse.output.manifest import NAME, Manifest, read_manifest
from tft_sparse.storage import files

_DISK_FULL = ("No space left on device", "Disk quota exceeded")


class OutputFolder:
    """A claimed output. Nothing outside `staging` changes until `commit`.

    Given `splits`, files in the way of their shards are refused on entry, before any work.
    `staging` takes over the staging folder of an earlier claim, filled since that was released.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        overwrite: bool = False,
        splits: Collection[str] = (),
        staging: str | None = None,
    ) -> None:
        self.path = files.absolute(output)
        self.staging = staging or self._at(f"{layout.WORK}/staging/{uuid.uuid4().hex}")
        self._resumed = staging is not None
        self._overwrite = overwrite
        self._splits = splits

    def __enter__(self) -> Self:
        try:
            with contextlib.ExitStack() as cleanup:
                self._prepare(cleanup)
                self._cleanup = cleanup.pop_all()
        except Error:
            raise
        except Exception as error:  # Each store has its own types for a missing bucket or right.
            self._explain_full_disk(error)
            raise Error(f"Cannot write to {self.path}: {error}") from error
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with _uninterrupted():
            self._cleanup.close()
        self._explain_full_disk(error)

    def commit(self, manifest: Manifest, staged: Mapping[str, str]) -> None:
        """Publishes the manifest's files, given where each is staged, and then the manifest."""
        new = {file.path: file.bytes for file in (*manifest.shards, *manifest.files)}
        paths = sorted(layout.listed(self.path, manifest))
        self._require_claim()
        waiting = {entry.path: entry.size for entry in files.walk(self.staging)}
        if lost := [path for path in paths if waiting.get(staged[path]) != new[path]]:
            raise Error(
                f"Files that the workers wrote for {self.path} are missing or cut: "
                f"{layout.some(lost)}. Every worker must see the same storage at that path."
            )
        old = self._replaceable(paths, manifest.splits)
        sources = [staged[path] for path in paths]
        files.flush(sources)
        staged_manifest = self._stage(NAME, manifest.to_json())
        journal = self._stage("journal.json", json.dumps([*old.items(), *new.items()]).encode())

        with _uninterrupted():
            self._require_claim()
            files.move([journal], [self._at(layout.JOURNAL)])
            files.flush([self._at(layout.WORK)])
            files.delete([self._at(NAME)])
            files.flush([self.path])
            self._delete(old)
            files.move(sources, [self._at(path) for path in paths])
            files.flush([*map(self._at, layout.parents(paths)), self.path])
            self._require_claim()
            files.move([staged_manifest], [self._at(NAME)])
            files.flush([self.path])
            files.delete([self._at(layout.JOURNAL)])

    def _prepare(self, cleanup: contextlib.ExitStack) -> None:
        if files.exists(self.path):
            raise Error(f"{self.path} is a file. OUTPUT must be a folder.")
        if files.is_local(self.path):
            missing = [
                folder for folder in layout.parents([self._at(NAME)]) if not os.path.lexists(folder)
            ]
            cleanup.callback(_remove_if_empty, [self._at(layout.WORK), *missing])
            self._refuse_links([layout.JOURNAL])
        self._claim = claim(self.path)
        cleanup.callback(self._claim.release)

        all_staging = self._at(f"{layout.WORK}/staging")
        cleanup.callback(_remove_if_empty, [all_staging])
        if not self._resumed:
            files.delete_tree(all_staging)
        if files.exists(self._at(layout.JOURNAL)):
            if not files.exists(self._at(NAME)):
                self._delete(_ours(self.path))
            files.delete([self._at(layout.JOURNAL)])

        if not self._overwrite and (present := layout.sizes(self.path)):
            held = "an output" if NAME in present else f"files ({layout.some(present)})"
            raise Error(
                f"{self.path} already exists and holds {held}. Choose another OUTPUT, or pass "
                "--overwrite, which replaces only what tft-sparse wrote."
            )
        self._replaceable(layout.ALWAYS_WRITTEN, self._splits)
        cleanup.callback(files.delete_tree, self.staging)
        if files.is_local(self.path):
            os.makedirs(self.staging, exist_ok=True)

    def _replaceable(self, paths: Collection[str], splits: Collection[str]) -> dict[str, int]:
        """The earlier output's files and sizes; raises if anybody else's are in the way."""
        try:
            ours = _ours(self.path)
        except Error as error:
            raise Error(f"Cannot tell which files --overwrite may replace. {error}") from None
        wanted = {*paths, NAME}
        folders = {*layout.parents(wanted), *splits}
        self._refuse_links([*ours, *wanted, *(f"{split}/" for split in splits)])
        present = layout.sizes(self.path)
        in_the_way = [
            path
            for path in present.keys() - ours - {NAME}
            if path in folders
            or wanted.intersection([path, *layout.parents([path])])
            or layout.would_mix_in(path, splits)
        ]
        in_the_way += [path for path in wanted if os.path.isdir(self._at(path))]
        if in_the_way:
            raise Error(
                f"{self.path} holds files that tft-sparse did not write, and that the new output "
                f"would replace or mix with: {layout.some(in_the_way)}. "
                "Move them, or choose another OUTPUT."
            )
        return {path: size for path, size in present.items() if path in ours}

    def _refuse_links(self, paths: Iterable[str]) -> None:
        for folder in map(self._at, layout.parents(paths)):
            if os.path.islink(folder):
                raise Error(
                    f"{folder} is a link, and tft-sparse changes nothing outside OUTPUT. "
                    "Remove the link, or choose another OUTPUT."
                )

    def _delete(self, paths: Collection[str]) -> None:
        self._refuse_links(paths)
        files.delete([self._at(path) for path in paths])
        _remove_if_empty(map(self._at, layout.parents(paths)))

    def _stage(self, name: str, content: bytes) -> str:
        path = files.join(self.staging, f".commit-{name}")
        files.write(path, content)
        files.flush([path])
        return path

    def _require_claim(self) -> None:
        if not self._claim.is_held():
            raise Error(
                f"This run lost its claim on {self.path}: the folder was deleted, or another run "
                "took it over. Run the job again."
            )

    def _explain_full_disk(self, error: BaseException | None) -> None:
        # Runners and TensorFlow pass on the system's words, but not its error number.
        cause = error
        while isinstance(cause, Exception):
            for words in _DISK_FULL:
                if words in str(cause):
                    raise Error(
                        f"{words}: the disk of {self.path}, or of the temporary folder, is full. "
                        "Free some space and run the job again."
                    ) from error
            cause = cause.__cause__ or cause.__context__

    def _at(self, path: str) -> str:
        return files.join(self.path, path)


def written_by_us(output: str | os.PathLike[str]) -> Callable[[str], bool]:
    """A test of whether an absolute path is something that this tool wrote below `output`."""
    output = files.absolute(output)
    prefix = files.join(_resolved(output), "")
    ours = {*_ours(output), NAME}

    def is_ours(path: str) -> bool:
        path = _resolved(path)
        relative = path.removeprefix(prefix)
        return path != relative and (relative in ours or relative.split("/")[0] == layout.WORK)

    return is_ours


def _resolved(path: str) -> str:
    return os.path.realpath(path) if files.is_local(path) else path


def _ours(output: str) -> set[str]:
    """The files of a finished output, or those that a swap left when it was cut short."""
    if files.exists(files.join(output, NAME)):
        return layout.listed(output, read_manifest(output))
    journal = files.join(output, layout.JOURNAL)
    if not files.exists(journal):
        return set()
    try:
        entries = {(path, size) for path, size in json.loads(files.read(journal))}
    except (ValueError, TypeError):
        raise Error(f"{journal} is damaged. Delete the output by hand and run again.") from None
    layout.require_inside(output, [path for path, _ in entries])
    # The journal also names files that never arrived, so another size means somebody else's.
    return {path for path, _ in entries & layout.sizes(output).items()}


def _remove_if_empty(folders: Iterable[str]) -> None:
    for folder in filter(files.is_local, folders):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM until the block ends."""
    held: list[int] = []
    try:
        with contextlib.ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    handler = signal.signal(number, lambda number, _: held.append(number))
                    restore.callback(signal.signal, number, handler)
            yield
    finally:
        if held:
            signal.raise_signal(held[0])
