"""Writing files atomically, and owning the outputs of a run.

Beside the outputs, hidden, are a lock and a folder of drafts while a run lasts, and afterwards a
record of each file's size and checksum. A file that was changed since belongs to the user.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import deflate
from filelock import FileLock, Timeout

PathLike = str | os.PathLike[str]

_DRAFT = ".nimdtl-{}.{}"


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    destination = Path(path)
    destination.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its ending, from which nibabel and matplotlib take the format.
    draft = destination.with_name(_DRAFT.format(uuid.uuid4().hex[:8], destination.name))
    try:
        yield draft
        draft.replace(destination)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(draft)):
            error.filename = str(destination)
        raise
    finally:
        draft.unlink(missing_ok=True)


def clear_drafts(folder: Path, name: str | None = None) -> None:
    """Delete what a killed `atomic_path` left: of one file, or of all at any depth."""
    pattern = _DRAFT.format("[0-9a-f]" * 8, name or "*")
    for draft in folder.glob(pattern) if name else folder.rglob(pattern):
        draft.unlink()


def without_folder(value: PathLike) -> str:
    """A path's last part, for files that people share. Text that is no path stays as it is."""
    text = os.fspath(value)
    # "M/F" is a column's name, and "/" alone may be a label.
    is_path = not isinstance(value, str) or text.startswith("~/") or os.path.lexists(text)
    return (Path(text).name or text) if is_path or Path(text).is_absolute() else text


RESULT_MAPS = tuple(
    f"maps/*_{kind}.nii.gz" for kind in ("pattern", "weight", "weight_std", "selection_frequency")
)
COHORT_MAPS = "maps/cohort_effect*.nii.gz"
_OUT = "`out` (--out)"


def is_result_map(path: Path) -> bool:
    """Whether an image is a brain map in a folder of results, and so not a scan."""
    patterns = (*RESULT_MAPS, COHORT_MAPS)
    return any(map(path.match, patterns)) and (path.parent.parent / "run.json").is_file()


def starts_with(path: Path, text: str) -> bool:
    """Whether a file exists and begins with this text."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(text.encode())) == text.encode()


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[PathLike], option: str = _OUT) -> None:
    """Raise if a file that would be replaced is one that the run reads, under any name."""
    replaced = {_inode(path): path for path in outputs if path.exists()}
    for path in inputs if replaced else ():
        if os.path.exists(path) and _inode(path) in replaced:  # noqa: PTH110 (any text, never raises)
            raise FileExistsError(
                f"{replaced[_inode(path)]} is an input of this run, and would be replaced. "
                f"Choose another {option}."
            )


def refuse_foreign(paths: Iterable[Path], own: Iterable[Path], option: str = _OUT) -> None:
    """Raise if a file that is not among nimdtl's own stands where an output goes."""
    foreign = sorted(filter(os.path.lexists, set(paths) - set(own)))
    if foreign:
        raise FileExistsError(
            f"{foreign[0]} has the name of an output, but nimdtl did not write it for this "
            "one, or it was changed since. It is never replaced: move it, or choose another "
            f"{option}."
        )


def _inode(path: PathLike) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino


def checksum(path: Path) -> list[int]:
    """A file's size and CRC. A file that was only moved or copied keeps them."""
    _, size, _, crc = file_stamp(path)
    return [size, crc]


@dataclass
class Outputs:
    """A run's outputs in `folder`. Write them under `drafts`, and then `publish`.

    `prefix` begins the names of the hidden files. `option` is how the user named the folder.
    """

    folder: Path
    prefix: str = ".nimdtl"
    option: str = _OUT

    @property
    def drafts(self) -> Path:
        return self.folder / f"{self.prefix}-drafts"

    @property
    def _record(self) -> Path:
        return self.folder / f"{self.prefix}-files.json"

    def earlier(self) -> list[Path]:
        """The files that an earlier run wrote, and that nobody has changed."""
        if not self._record.exists():
            return []
        try:
            recorded = dict(json.loads(self._record.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self._record} is damaged. Delete it, and run again.") from error
        inside = (name for name in recorded if not (Path(name).anchor or ".." in Path(name).parts))
        files = {self.folder / name: recorded[name] for name in inside}
        return [path for path in files if path.is_file() and checksum(path) == files[path]]

    def check(
        self, patterns: Sequence[str], *, overwrite: bool, inputs: Iterable[PathLike] = ()
    ) -> None:
        """Before the work starts, refuse any file with these names that must not be replaced."""
        earlier = self.earlier()
        found = (path for one in patterns for path in self.folder.glob(one))
        refuse_foreign(found, earlier, self.option)
        refuse_inputs(earlier, inputs, self.option)
        if earlier and not overwrite:
            raise FileExistsError(
                f"{self.folder} holds earlier results, such as {earlier[0].name}. Choose another "
                f"{self.option}, or replace them with `overwrite` (--overwrite)."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and clear the drafts of one that was killed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{self.prefix}-lock"
        lock = FileLock(path)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise FileExistsError(
                f"Another run is writing the same output in {self.folder}. Wait until it ends, "
                f"or choose another {self.option}. If that run was killed, delete {path}."
            ) from None
        except OSError as error:
            if error.filename:
                raise
            raise OSError(
                f"The file system of {self.folder} cannot lock files ({error.strerror}), as on "
                f"some network drives. Choose another {self.option}, and copy the results."
            ) from error
        try:
            shutil.rmtree(self.drafts, ignore_errors=True)
            self.drafts.mkdir()
            yield
        finally:
            shutil.rmtree(self.drafts, ignore_errors=True)
            # Safe while it is held: filelock rejects a lock on a file that was unlinked.
            # Windows refuses this, and there filelock removes the file itself.
            with suppress(PermissionError):
                path.unlink(missing_ok=True)
            lock.release()

    def publish(self, *, keep_earlier: bool = False) -> None:
        """Put the drafts in the place of the earlier files, or with `keep_earlier` among them."""
        drafts = (path for path in self.drafts.rglob("*") if path.is_file())
        new = {self.folder / path.relative_to(self.drafts): path for path in drafts}
        earlier = self.earlier()
        refuse_foreign(new, earlier, self.option)
        kept = {path: path for path in earlier if keep_earlier and path not in new}
        record = {
            path.relative_to(self.folder).as_posix(): checksum(content)
            for path, content in (kept | new).items()
        }
        draft = self.drafts / self._record.name
        draft.write_text(json.dumps(record), encoding="utf-8")
        # In this order, no file is ever there without a record that lists it.
        for path in set(earlier) - set(kept):
            path.unlink()
        draft.replace(self._record)
        for path, content in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            content.replace(path)
        if not record:
            self._record.unlink()


def file_stamp(path: PathLike) -> tuple[str, int, int, int]:
    """A value that changes when the file does."""
    file = Path(path).absolute()
    # Times alone miss a file that is rewritten within one tick of the clock.
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 18):
            checksum = deflate.crc32(block, checksum)
    status = file.stat()
    return str(file), status.st_size, status.st_mtime_ns, checksum
