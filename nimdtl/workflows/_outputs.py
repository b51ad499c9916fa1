"""A single output file, with its ledger and its cache beside it."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nimdtl._records import write_table
from nimdtl._utils.files import Outputs, PathLike, clear_drafts, refuse_inputs
from nimdtl._utils.sidecars import record_beside
from nimdtl.atlases import label_table_beside

if TYPE_CHECKING:
    from nimdtl.cohort import Cohort


def files_read(cohort: "Cohort", masker: Any) -> list[PathLike]:
    """Return the files that a run on this cohort reads, and so must never replace."""
    settings = {} if masker is None else masker.get_params()
    named = [*cohort.files, *cohort.scans.to_numpy().ravel(), *settings.values()]
    paths = [Path(one).expanduser() for one in named if isinstance(one, str | os.PathLike)]
    voxels = [path.with_suffix(".img") for path in paths if path.suffix == ".hdr"]
    atlases = (one for key, one in settings.items() if key.endswith("atlas"))
    luts = (label_table_beside(Path(one)) for one in atlases if isinstance(one, str | os.PathLike))
    return [*paths, *voxels, *filter(None, luts)]


@dataclass
class SingleOutput:
    """Where a run keeps its features, and where it drafts the files that lie beside its output."""

    cache: PathLike | None
    ledger: Path | None = None
    record: Path | None = None

    def write_ledger(self, cohort: "Cohort") -> None:
        if self.ledger is not None and not cohort.ledger.empty:
            write_table(cohort.ledger, self.ledger)


@contextmanager
def single_output(
    out: PathLike | None,
    *,
    overwrite: bool,
    inputs: Iterable[PathLike],
    cache: PathLike | None = None,
) -> Iterator[SingleOutput]:
    """Hold the file `out` for this run, or refuse it at once. The caller writes it.

    Unless the caller names a `cache`, there is a hidden one until a run succeeds.
    """
    if out is None:
        yield SingleOutput(cache)
        return
    out, inputs = Path(out), list(inputs)
    if out.is_dir():
        raise IsADirectoryError(f"{out} is a folder. Give `out` (--out) the name of a file.")
    ledger = out.with_name(f"{out.stem}_ledger.tsv")

    beside = Outputs(out.parent, prefix=f".{out.name}.nimdtl")
    temporary = out.with_name(f"{beside.prefix}-cache")
    with beside.locked():
        refuse_inputs([out], inputs)
        if os.path.lexists(out) and not overwrite:
            raise FileExistsError(
                f"{out} exists already. Choose another `out` (--out), or replace it with "
                "`overwrite` (--overwrite)."
            )
        names = [ledger.name, record_beside(out).name]
        beside.check(list(map(glob.escape, names)), overwrite=overwrite, inputs=inputs)
        clear_drafts(out.parent, glob.escape(out.name))
        drafts = (beside.drafts / name for name in names)
        yield SingleOutput(temporary if cache is None else cache, *drafts)
        beside.publish()
        shutil.rmtree(temporary, ignore_errors=True)
