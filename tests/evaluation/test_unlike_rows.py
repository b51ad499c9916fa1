import warnings

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from nimdtl import compare
from nimdtl._utils.warnings import warning_notes
from nimdtl.datasets import make_cohort
from nimdtl.exceptions import UnlikeTrainingError

STUDY = make_cohort(20, n_regions=8)


@pytest.mark.parametrize("model", ["stage", GaussianNB()])
def test_an_external_cohort_in_other_units_is_refused(model):
    new = make_cohort(10, n_regions=8, random_state=1)
    X, y = new.X.to_numpy(copy=True), new.y.to_numpy()
    own = STUDY.X.to_numpy(), STUDY.y.to_numpy()
    with pytest.raises(ValueError, match="`external`"):
        compare([model], *own, target=STUDY.target, external=(X * 1000, y))
    X[0] /= 1000
    with pytest.raises(UnlikeTrainingError, match="1 of 40 rows"):
        compare([model], *own, target=STUDY.target, external=(X, y))


def test_an_external_cohort_with_one_column_in_other_units_is_refused():
    new = make_cohort(10, n_regions=8, random_state=1)
    X = new.X.rename(index="new-{}".format)
    X.iloc[:, 0] *= 10
    with pytest.raises(ValueError, match=f"{X.columns[0]}: on another scale"):
        compare(["stage"], STUDY.X, STUDY.y, target=STUDY.target, external=(X, new.y.to_numpy()))


def test_one_unusual_person_is_scored_in_a_fold():
    X = STUDY.X.copy()
    X.loc[STUDY.y.eq("pMCI").idxmax()] *= 0.55
    result = compare(["stage"], X, STUDY.y, target=STUDY.target, cv=3)
    assert result.predictions["risk"].notna().sum() == 40


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_report_has_the_warnings_of_folds_even_when_ignored_or_resumed(n_jobs, tmp_path):
    class Noisy(GaussianNB):
        def fit(self, X, y):
            if len(X) < 40:
                warnings.warn(f"Odd: {person} in /data/study/scan.nii", stacklevel=1)
            return super().fit(X, y)

    person = STUDY.X.index[0]
    settings = {"target": STUDY.target, "cv": 2, "checkpoint": tmp_path, "n_jobs": n_jobs}
    for _ in range(2):
        with warnings.catch_warnings(action="ignore"):
            result = compare([Noisy()], STUDY.X, STUDY.y, **settings)
        assert result.notes.count("Warning: Odd: [id] in [file]") == 1
    if n_jobs == 1:
        assert "Odd: [id] in [file]" in str(result.generate_report())


def test_notes_keep_counts_and_units():
    found = [UserWarning("my scans/Ann Lee.nii and C:\\x\\b of 0042: 12 rows in kBq/mL, 80/20")]
    notes = warning_notes(found, ["12", "0042"], ["my scans/Ann Lee.nii"])
    assert notes == ["Warning: [file] and [file] of [id]: 12 rows in kBq/mL, 80/20"]


def test_an_external_cohort_with_other_codes_in_a_clinical_column_is_refused():
    ours, theirs = (make_cohort(20, 8, random_state=seed) for seed in (0, 1))
    alleles = np.arange(len(ours.y)) % 3
    X = ours.X.assign(APOE4=alleles)
    new = theirs.X.assign(APOE4=np.array([33, 34, 44])[alleles]).rename("x{}".format)
    with pytest.raises(ValueError, match=r"(?s)`external`.*APOE4"):
        compare(
            "stage",
            X,
            ours.y,
            target=ours.target,
            clinical=["APOE4"],
            external=(new, theirs.y.to_numpy()),
        )
