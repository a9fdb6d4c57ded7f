"""Staging a new output and swapping it in. docs/output.md describes the protocol."""

import contextlib
import dataclasses
import errno
import os
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Self

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.journal import Journal
from tft_sparse.output.manifest import NAME, Manifest, read_manifest
from tft_sparse.storage import files
from tft_sparse.storage.backend import Claim


class OutputFolder:
    """A claimed output. Entering it finishes any commit that was cut short; from then on,
    nothing outside `staging` changes until `commit`.

    Given `splits`, files in the way of their shards are refused on entry, before any work.
    `staging` lets a worker commit what was staged under its launcher's claim, whether or not the
    launcher still holds that.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        overwrite: bool = False,
        splits: Collection[str] = (),
        staging: str | None = None,
    ) -> None:
        self.path = files.absolute(output)
        self.staging = staging or self._at(f"{layout.STAGING}/{uuid.uuid4().hex}")
        self._resumed = staging is not None
        self._overwrite = overwrite
        self._splits = splits
        self._is_committed = False
        self.recovered = False
        """Whether entering finished a commit that was cut short."""

    def __enter__(self) -> Self:
        try:
            with contextlib.ExitStack() as cleanup:
                self._prepare(cleanup)
                self._cleanup = cleanup.pop_all()
        except BlockingIOError:
            raise Error(
                f"Another run is writing {self.path}. Wait for it to end, or choose another OUTPUT."
            ) from None
        except OSError as error:
            self._explain_full_disk(error)
            raise Error(f"Cannot write to {self.path}: {error}") from error
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._explain_full_disk(error)
        finally:
            # The next run removes what is left, so a failure here must not hide the outcome.
            with _uninterrupted(), contextlib.suppress(OSError):
                self._cleanup.close()

    def commit(self, manifest: Manifest, staged: Mapping[str, str]) -> None:
        """Publishes the manifest's files, given where each is staged, and then the manifest."""
        paths = layout.listed(self.path, manifest)
        self._require_claim()
        waiting = {entry.path: entry.size for entry in files.walk(self.staging)}
        if lost := [f.path for f in manifest.all_files if waiting.get(staged[f.path]) != f.bytes]:
            raise Error(
                f"Files that the workers wrote for {self.path} are missing or cut: "
                f"{layout.some(lost)}. Every worker must see the same storage at that path."
            )
        old = self._replaceable(paths, manifest.splits)
        sources = [staged[path] for path in paths]
        work = self._at(f"{layout.WORK}/")
        relative = {path: staged[path].removeprefix(work) for path in paths}
        files.flush([*sources, *(work + folder for folder in layout.parents(relative.values()))])
        journal = Journal(self.path, manifest, relative, old)
        try:
            with _uninterrupted():
                self._require_claim()
                journal.write()
                self._finish(journal)
                self._is_committed = True
        except OSError as error:
            self._explain_full_disk(error)
            raise Error(
                f"Could not move the new files into {self.path}: {error}. Nothing is lost. "
                "Run the same command again, and leave the folder as it is until then."
            ) from error

    def _finish(self, journal: Journal) -> None:
        self._require_claim()
        journal.swap()
        self._require_claim()
        journal.publish()
        files.delete([self._at(layout.JOURNAL)])

    def _prepare(self, cleanup: contextlib.ExitStack) -> None:
        storage = files.backend(self.path)
        if files.exists(self.path):
            raise Error(f"{self.path} is a file. OUTPUT must be a folder.")
        for folder in reversed(layout.parents([self._at(layout.JOURNAL)])):
            if folder == self._at(layout.WORK) or not storage.is_folder(folder):
                cleanup.callback(storage.remove_if_empty, folder)
        layout.refuse_links(self.path, [f"{layout.STAGING}/"])
        self._claim = self._take_claim()
        cleanup.callback(self._claim.release)
        cleanup.callback(storage.remove_if_empty, self._at(layout.STAGING))

        # A commit that never ended is no reason to refuse the command that began it.
        replaceable = self._recover() or self._overwrite
        if not self._resumed:
            files.delete_tree(self._at(layout.STAGING))
        if not replaceable and (present := layout.sizes(self.path)):
            held = "an output" if NAME in present else f"files ({layout.some(present)})"
            raise Error(
                f"{self.path} already exists and holds {held}. Choose another OUTPUT, or pass "
                "--overwrite, which replaces only what tft-sparse wrote."
            )
        self._replaceable(layout.ALWAYS_WRITTEN, self._splits)
        cleanup.callback(self._discard_staging)
        if not self._resumed:
            files.write(self._marker, b"")

    @property
    def _marker(self) -> str:
        return files.join(self.staging, ".claimed")

    def _take_claim(self) -> Claim:
        try:
            return files.claim(self._at(layout.WORK))
        except BlockingIOError:
            if self._resumed and files.exists(self._marker):
                return _LaunchersClaim(self._marker)
            raise

    def _discard_staging(self) -> None:
        """The staged files stay for a swap that is under way, or for a worker's next attempt."""
        is_needed = self._resumed and not (self._is_committed or self.recovered)
        if not is_needed and not files.exists(self._at(layout.JOURNAL)):
            files.delete_tree(self.staging)

    def _recover(self) -> bool:
        """Deals with a journal that a dead run left. Says whether that run's swap was cut short."""
        # With a manifest, the swap had not begun or was over.
        journal = None if files.exists(self._at(NAME)) else Journal.read(self.path)
        with _uninterrupted():
            if journal and journal.can_finish():
                self._replaceable(journal.staged, journal.manifest.splits)
                self._finish(journal)
                self.recovered = True
            elif files.exists(self._at(layout.JOURNAL)):
                if journal:
                    journal.delete(_ours(self.path))
                files.delete([self._at(layout.JOURNAL)])
        return journal is not None

    def _replaceable(self, paths: Collection[str], splits: Collection[str]) -> dict[str, int]:
        """The earlier output's files and sizes; raises if anybody else's are in the way."""
        try:
            ours = _ours(self.path)
        except Error as error:
            raise Error(f"Cannot tell which files --overwrite may replace. {error}") from None
        wanted = {*paths, NAME}
        folders = {*layout.parents(wanted), *splits}
        layout.refuse_links(self.path, [*ours, *wanted, *(f"{split}/" for split in splits)])
        present = layout.sizes(self.path)
        in_the_way = [
            path
            for path in present.keys() - ours - {NAME}
            if path in folders
            or wanted.intersection([path, *layout.parents([path])])
            or layout.would_mix_in(path, splits)
        ]
        storage = files.backend(self.path)
        in_the_way += [path for path in wanted if storage.is_folder(self._at(path))]
        if in_the_way:
            raise Error(
                f"{self.path} holds files that tft-sparse did not write, and that the new output "
                f"would replace or mix with: {layout.some(in_the_way)}. "
                "Move them, or choose another OUTPUT."
            )
        return {path: size for path, size in present.items() if path in ours}

    def _require_claim(self) -> None:
        if not self._claim.is_held():
            raise Error(
                f"This run lost its claim on {self.path}: the folder was deleted, or another run "
                "took it over. Run the job again."
            )

    def _explain_full_disk(self, error: BaseException | None) -> None:
        if isinstance(error, Error) or not isinstance(error, Exception):
            return
        # Runners and TensorFlow pass on no error number, so the disks are asked as well.
        places = (self.path, tempfile.gettempdir())
        is_full = any(files.backend(place).is_full(place) for place in places)
        cause: BaseException | None = error
        while cause and not is_full:
            is_full = getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            cause = cause.__cause__ or cause.__context__
        if is_full:
            raise Error(
                f"The disk of {self.path}, or of the temporary folder, is full. "
                "Free some space and run the job again."
            ) from error

    def _at(self, path: str) -> str:
        return files.join(self.path, path)


@dataclasses.dataclass(frozen=True)
class _LaunchersClaim:
    """Holds while the launcher's marker is there: any other run that claims OUTPUT deletes it."""

    marker: str

    def is_held(self) -> bool:
        return files.exists(self.marker)

    def release(self) -> None:
        pass


def written_by_us(output: str | os.PathLike[str]) -> Callable[[str], bool]:
    """A test of whether an absolute path is something that this tool wrote below `output`."""
    output = files.absolute(output)
    storage = files.backend(output)
    prefix = files.join(storage.resolved(output), "")
    ours = {*_ours(output), NAME}

    def is_ours(path: str) -> bool:
        path = storage.resolved(path)
        relative = path.removeprefix(prefix)
        return path != relative and (relative in ours or relative.split("/")[0] == layout.WORK)

    return is_ours


def _ours(output: str) -> set[str]:
    """The files of a finished output, or those that a swap left when it was cut short."""
    if files.exists(files.join(output, NAME)):
        return layout.listed(output, read_manifest(output))
    journal = Journal.read(output)
    return journal.own_files(layout.sizes(output)) if journal else set()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM until the block ends."""
    held: list[int] = []
    try:
        with contextlib.ExitStack() as restore:
            in_main_thread = threading.current_thread() is threading.main_thread()
            for number in (signal.SIGINT, signal.SIGTERM):
                # A handler that was set outside Python shows as None, and could not be put back.
                if in_main_thread and signal.getsignal(number) is not None:
                    handler = signal.signal(number, lambda number, _: held.append(number))
                    restore.callback(signal.signal, number, handler)
            yield
    finally:
        for each in dict.fromkeys(held):
            signal.raise_signal(each)
