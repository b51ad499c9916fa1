"""From scans to a table of regions."""

from typing import Any

from nimdtl._features import structure_of
from nimdtl._tables import write_table
from nimdtl._utils.files import PathLike
from nimdtl.cohort import Cohort, write_record
from nimdtl.workflows._inputs import fitted_masker, measured
from nimdtl.workflows._outputs import files_read, single_output


def extract_cohort(
    cohort: Cohort,
    out: PathLike,
    *,
    masker: Any = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    cache: PathLike | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Cohort:
    """Write a row of regions for each scan, as ``nimdtl extract`` does.

    Parameters
    ----------
    cohort : Cohort
        From `nimdtl.cohort.read_cohort`.
    out : path
        A TSV or CSV file. Anyone left out is listed beside it, in ``*_ledger.tsv``. How the
        scans were made is recorded under the same name, with ``.json`` added.
    masker : masker, optional
        By default ``cohort.masker()``.
    skip_bad : bool, default=False
        Put scans that cannot be used in the ledger. By default one error lists them all.
    overwrite : bool, default=False
        Replace earlier results. An input of the run is never replaced.
    cache : path, optional
        A folder that keeps each scan's regions for later runs. Without it, they are kept beside
        `out` until a run succeeds.
    scheduler : str or cluster, optional
        A Dask scheduler to work on.
    n_jobs, verbose : int, optional
        Cores, -1 for all; and 1 for progress.

    Returns
    -------
    Cohort
        With the regions in ``features``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from nimdtl.cohort import read_cohort
    >>> from nimdtl.datasets import make_cohort, write_scans
    >>> from nimdtl.workflows import extract_cohort
    >>> folder = Path(mkdtemp())
    >>> _ = write_scans(make_cohort(2), folder)
    >>> extract_cohort(read_cohort(gm=folder / "gm"), folder / "gm.tsv").features.shape
    (8, 102)
    """
    masker = fitted_masker(cohort, masker)
    inputs = files_read(cohort, masker)
    with single_output(out, overwrite=overwrite, inputs=inputs, cache=cache) as output:
        running = {"scheduler": scheduler, "n_jobs": n_jobs, "verbose": verbose}
        cohort = measured(cohort, masker, skip_bad=skip_bad, memory=output.cache, **running)
        output.write_ledger(cohort)
        if output.record and cohort.making:
            write_record(cohort.making, output.record)
        # Without the tissue's name, these would be taken for the ventricles' own volumes.
        fluid = [name for name in cohort.features if "ventricle" in structure_of(name)]
        renamed = {name: f"{name} (GM)" for name in fluid if list(cohort.making) == ["gm"]}
        write_table(cohort.features.rename(columns=renamed), out)
    return cohort
