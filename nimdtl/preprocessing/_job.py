"""One session's work, done in a process of its own.

ITK fixes its number of threads once per process, and more than one makes results vary. It also
ignores Ctrl-C, and a crash in it would take every other scan along.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from nimdtl.atlases import Atlas
from nimdtl.preprocessing._derivatives import atlas_entity
from nimdtl.preprocessing._dicom import as_image
from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._reading import read_t1
from nimdtl.preprocessing._sessions import Session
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


def run_isolated(session: Session, atlas: Atlas, options: Options, scratch: Path) -> Outcome:
    """Process a session, leaving its files in ``scratch / RESULTS``."""
    try:
        scan = read_t1(as_image(session.t1, scratch / "anat"))
    except ValueError as error:
        return Outcome(problem=f"{session.t1}: {error}")
    ids = np.array([0, *atlas.ids], np.min_scalar_type(atlas.ids[-1]))
    labels = Raster(atlas.positions, atlas.affine), ids, atlas_entity(atlas)
    task = Task(session.name, session.t1, session.pet, scan, *labels, options)
    inherited = {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(scratch)}
    child = subprocess.run(
        [sys.executable, "-P", "-m", "nimdtl.preprocessing._worker"],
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
