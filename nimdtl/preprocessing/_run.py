"""Preprocessing a study, with each session in a process of its own."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from nimdtl._records import SPREADSHEET_SUFFIXES, read_table, write_table
from nimdtl._utils.feature_names import some_of
from nimdtl._utils.parallel import map_jobs
from nimdtl.atlases import Atlas, load_atlas
from nimdtl.cohort import Files
from nimdtl.exceptions import NimdtlWarning
from nimdtl.preprocessing._derivatives import (
    QUALITY_PAGE,
    TABLE,
    Derivatives,
    atlas_entity,
    checksums,
    quality_page,
    tabulate,
)
from nimdtl.preprocessing._dicom import as_image, read_t1
from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._sessions import Session, sessions_from_files, sessions_from_table
from nimdtl.preprocessing._task import OUTCOME, RESULTS, Options, Outcome, Task

_THREAD_VARIABLES = (
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# glibc would hand each large array back to the system, and spend a tenth of the time on that.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}

_TABLE_SUFFIXES = (".tsv", ".csv", *SPREADSHEET_SUFFIXES)
_WIDEST_FWHM_MM = 30


def run_isolated(session: Session, atlas: Atlas, options: Options, scratch: Path) -> Outcome:
    """Process a session, leaving its files in ``scratch / RESULTS``.

    ITK fixes its number of threads once per process, and more than one makes results vary. It also
    ignores Ctrl-C, and a crash in it would take every other scan along.
    """
    try:
        scan = read_t1(as_image(session.t1, scratch / "anat"))
    except ValueError as error:
        return Outcome(problem=f"{session.t1}: {error}")
    ids = np.array([0, *atlas.ids], np.min_scalar_type(atlas.ids[-1]))
    labels = Raster(atlas.positions, atlas.affine), ids, atlas_entity(atlas)
    task = Task(session.name, session.t1, session.pets, scan, *labels, options)
    inherited = {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(scratch)}
    child = subprocess.run(
        [sys.executable, "-P", "-c", "from nimdtl.preprocessing._task import main; main()"],
        input=pickle.dumps((task, scratch), protocol=5),
        env=os.environ | inherited | _KEEP_MEMORY | dict.fromkeys(_THREAD_VARIABLES, "1"),
        capture_output=True,
        check=False,
    )
    if child.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    if child.returncode:
        shutil.rmtree(scratch / RESULTS, ignore_errors=True)
        said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = said or "If memory ran out, run again with fewer jobs."
        ended = f"its process ended with status {child.returncode}"
        return Outcome(problem=f"{session.t1}: {ended}. {cause}")
    return pickle.loads((scratch / OUTCOME).read_bytes())


def _sessions(t1: Files | pd.DataFrame, pet: Files | None, out: Path) -> list[Session]:
    named = [t1] if isinstance(t1, str | os.PathLike) else t1
    if isinstance(named, pd.DataFrame):
        table, folder = named, Path.cwd()
    elif len(paths := list(map(Path, named))) == 1 and paths[0].suffix.lower() in _TABLE_SUFFIXES:
        table, folder = read_table(paths[0].expanduser()), paths[0].expanduser().parent
    else:
        return sessions_from_files(paths, pet, out)
    if pet is not None:
        raise ValueError("With a table of scans, the PET scans go in its column `pet`.")
    return sessions_from_table(table, folder)


def _window(minutes: Any) -> tuple[float, float] | None:
    match np.ravel(minutes).tolist():
        case [None]:
            return None
        case [Real() as start, Real() as end] if 0 <= float(start) < float(end) < np.inf:
            return float(start), float(end)
    raise ValueError(
        "`pet_window` (--pet-window) must be a start and a later end, in minutes after "
        f"injection; got {minutes!r}."
    )


def _process(derivatives: Derivatives, session: Session) -> None:
    inputs = checksums(session)
    if not derivatives.is_finished(session, inputs):
        with tempfile.TemporaryDirectory(dir=derivatives.scratch) as scratch:
            outcome = run_isolated(session, derivatives.atlas, derivatives.options, Path(scratch))
            derivatives.store(session, inputs, outcome, Path(scratch) / RESULTS)


def preprocess(
    t1: Files | pd.DataFrame,
    pet: Files | None = None,
    *,
    out: str | os.PathLike[str],
    atlas: Any = "cerebra",
    pet_fwhm: float = 0,
    pet_window: tuple[float, float] | None = None,
    fast: bool = False,
    overwrite: bool = False,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> pd.DataFrame:
    """Turn raw T1 and PET scans into maps in the atlas's space.

    Needs ``pip install "nimdtl[preprocess]"``. A scan that fails leaves no map and does not stop
    the others. A rerun skips finished scans, and tries failed ones again.

    Parameters
    ----------
    t1 : path, glob, list of them, or DataFrame
        T1 scans, with or without the skull, or a folder of them; their paths must hold the ids.
        A scan is an image, or a folder of DICOM files. Or a table (a DataFrame or its file) with
        the columns ``participant_id`` and ``t1``, and optionally ``session_id`` and ``pet``.
    pet : path, glob or list, optional
        Static PET scans, or 4D files of frames. Each goes with the T1 scan of its id and visit,
        which may have one of each tracer.
    out : path
        The BIDS derivatives folder to write, with ``participants.tsv`` and ``quality.html``.
    atlas : str, path, image or atlas, default="cerebra"
        The atlas, in MNI space, to warp into each person's native space. The maps suit any atlas.
    pet_fwhm : float, default=0
        Smooth PET by a Gaussian of this width, in millimetres.
    pet_window : (float, float), optional
        Average PET from the first to the second of these minutes after injection, by the times
        in its sidecar. Otherwise all frames are averaged, and a whole dynamic scan fails.
    fast : bool, default=False
        Skip the 1 mm deformation. The deep nuclei and hippocampi then fit less closely.
    overwrite : bool, default=False
        Redo finished scans too. A file that nimdtl did not write is never replaced.
    n_jobs : int, optional
        How many sessions to process at once; -1 for one per core.
    random_state : int, default=0
        Seeds the registration's noise and sampling.
    verbose : int, default=0
        Show a progress bar if positive.

    Returns
    -------
    DataFrame
        ``participants.tsv``: for each session in `out`, its ``status`` (``"ok"``, ``"failed"`` or
        ``"pet-failed"``), its intracranial volume ``icv`` in mL (NaN without a skull), its scores
        and any ``problem``.

    Examples
    --------
    >>> from nimdtl.preprocessing import preprocess
    >>> table = preprocess("raw/*_T1w.nii.gz", out="derivatives")  # doctest: +SKIP
    """
    if not all(map(find_spec, ("picsl_greedy", "onnxruntime", "dcm2niix", "pydicom"))):
        raise ImportError(
            'Preprocessing needs an extra. Install it with: pip install "nimdtl[preprocess]"'
        )
    check_scalar(pet_fwhm, "pet_fwhm", Real)
    if not 0 <= pet_fwhm <= _WIDEST_FWHM_MM:
        raise ValueError(
            f"`pet_fwhm` (--pet-fwhm) must be 0 to {_WIDEST_FWHM_MM} mm; got {pet_fwhm}."
        )
    check_scalar(random_state, "random_state", Integral, min_val=0, max_val=2**31 - 2)
    root = Path(out).expanduser().resolve()
    sessions = _sessions(t1, pet, root)
    options = Options(float(pet_fwhm), _window(pet_window), bool(fast), int(random_state))
    derivatives = Derivatives(root, load_atlas(atlas), options)
    with derivatives.outputs.locked():
        derivatives.prepare(sessions, overwrite=overwrite)
        # Threads suffice, since each only waits for its session's own process.
        progress = "Preprocessing" if verbose else None
        job = partial(_process, derivatives)
        try:
            list(map_jobs(job, sessions, n_jobs=n_jobs, prefer="threads", progress=progress))
        finally:
            shutil.rmtree(derivatives.scratch, ignore_errors=True)
            # After an interruption too, so that the table describes the maps that are there.
            records, drafts = derivatives.records(), derivatives.outputs.drafts
            table = tabulate(records)
            write_table(table, drafts / TABLE)
            quality_page(records, table).save_as_html(drafts / QUALITY_PAGE)
            derivatives.outputs.publish(keep_earlier=True)
    if failed := [record for record in records if record["status"] != "ok"]:
        warnings.warn(
            f"{len(failed)} of {len(records)} failed, and are left out: "
            f"{some_of(record['name'] for record in failed)}. The first: {failed[0]['problem']}",
            NimdtlWarning,
            stacklevel=2,
        )
    return table
