"""A whole study on simulated scans, where the truth is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nimdtl._utils.files import Outputs, PathLike
from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort, write_scans
from nimdtl.evaluation import Comparison, results_folder
from nimdtl.workflows._evaluate import DEFAULT_MODELS, evaluate_cohort

SIMULATED = "The data are simulated: these figures say nothing about real patients."
_STUDY = "simulated"
_ID = "sub-" + "[0-9]" * 7
_STUDY_FILES = (
    "README.txt",
    "participants.tsv",
    f"gm/mwp1{_ID}.nii.gz",
    f"fdg/{_ID}_trc-18FFDG_pet.nii.gz",
)
_STRONGEST = 10


@dataclass(frozen=True)
class Demo:
    """The comparison, the best AUC that any model could reach, and how the maps fared.

    `found` counts, by model, the planted regions among its map's ten strongest.
    """

    result: Comparison
    best_auc: float
    planted: list[str]
    found: dict[str, int]

    def __str__(self) -> str:
        n_regions = self.result.regions["region"].nunique()
        chance = _STRONGEST * len(self.planted) / n_regions
        counts = ", ".join(f"{name} {count}" for name, count in self.found.items())
        return (
            f"{SIMULATED}\nThe best AUC that any model could reach is {self.best_auc:g}; in a "
            "small sample, an estimate can exceed it by chance.\n"
            f"{len(self.planted)} of {n_regions} regions have a simulated effect. How many of "
            f"each map's top {_STRONGEST} have one\n({chance:.1f} expected by chance): {counts}."
        )


def run_demo(
    out: PathLike = "demo",
    *,
    n_subjects: int | Sequence[int] = (150, 30, 30, 150),
    overwrite: bool = False,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Demo:
    """Simulate grey-matter and FDG scans and evaluate on them, as ``nimdtl demo`` does.

    Parameters
    ----------
    out : path, default="demo"
        A folder for the results, with the scans in ``simulated``. An earlier demo is replaced.
    n_subjects : int or four ints, default=(150, 30, 30, 150)
        People in the stages NC, sMCI, pMCI and AD. By default a small clinic's MCI patients, beside
        many controls and AD patients.
    overwrite : bool, default=False
        Also replace results that are not a demo's.
    n_jobs : int, optional
        How many cores to use; -1 for all.
    random_state : int, default=0
        Seeds the simulation and the folds.
    verbose : int, default=0
        Show progress if positive.

    Returns
    -------
    Demo
        With the comparison in ``result``, the best possible AUC in ``best_auc``, the regions that
        have an effect in ``planted``, and in ``found`` how many of them each model ranks in its
        top ten.

    Examples
    --------
    >>> from tempfile import mkdtemp
    >>> from nimdtl.workflows import run_demo
    >>> demo = run_demo(mkdtemp(), n_subjects=4)
    >>> list(demo.found)
    ['stage', 'mdtl', 'ot', 'target-only', 'pooled']
    """
    out = Path(out)
    settings = out / "run.json"
    overwrite = overwrite or (settings.is_file() and b'"demo": true' in settings.read_bytes())
    with results_folder(out, overwrite=overwrite):
        study = Outputs(out / _STUDY)
    truth = make_cohort(n_subjects, modalities=("gm", "fdg"), random_state=random_state)
    with study.locked():
        study.check(_STUDY_FILES, overwrite=True)
        write_scans(truth, study.drafts)
        (study.drafts / "README.txt").write_text(SIMULATED, encoding="utf-8")
        study.publish()
        scans: dict[str, Any] = {name: study.folder / name for name in ("gm", "fdg")}
        result = evaluate_cohort(
            read_cohort(study.folder / "participants.tsv", diagnosis="diagnosis", **scans),
            out,
            target=truth.target,
            record={"demo": True, "simulated": True},
            cache=study.drafts,  # Temporary, since the next demo writes new scans.
            overwrite=overwrite,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
    strength = result.regions.set_index(["model", "region"])["pattern"].abs()
    found = {
        name: int(strength[name].nlargest(_STRONGEST).index.isin(truth.planted).sum())
        for name in DEFAULT_MODELS
    }
    planted = [region for region in truth.planted if region in result.features]
    return Demo(result, truth.best_auc, planted, found)
