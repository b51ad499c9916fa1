"""scikit-learn objects whose settings speak of the diagnoses, or of all the rows."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

from nimdtl import StageTransferClassifier, compare
from nimdtl.datasets import make_cohort
from nimdtl.model_selection import TargetKFold, target_scorer

COHORT = make_cohort(24, n_regions=6, best_auc=0.95)
OPTIONS = {"target": COHORT.target, "cv": 2}


def test_a_search_over_a_cohort_model_scores_the_target():
    search = GridSearchCV(StageTransferClassifier(), {"prior": [0.5]}, scoring="accuracy", cv=2)
    assert compare({"s": search}, COHORT.X, COHORT.y, **OPTIONS).models["s"].best_score_ > 0.7


def test_a_plain_classifier_may_name_the_diagnoses():
    model = LogisticRegression(class_weight={"sMCI": 1, "pMCI": 1000})
    options = {"cv": TargetKFold(COHORT.target, 2), "scoring": target_scorer(COHORT.target)}
    result = compare(
        [GridSearchCV(model, {"C": [1]}, **options)], COHORT.X / COHORT.healthy, COHORT.y, **OPTIONS
    )
    assert result.summary["sensitivity"].item() == 1
    assert result.summary["specificity"].item() == 0


def test_fractional_diagnoses_with_a_foreign_splitter():
    y = COHORT.y.map({"NC": 0, "sMCI": 0.5, "pMCI": 1, "AD": 2}).astype(float)
    result = compare("pooled", COHORT.X, y, target=(0.5, 1), cv=StratifiedGroupKFold(3))
    assert len(result.predictions) == 48


@pytest.mark.filterwarnings("ignore:The sites")
def test_an_empty_site_matters_only_when_sites_are_left_out():
    X = COHORT.X.assign(site=np.where(np.arange(96) == 3, None, np.arange(96) % 2))
    result = compare("pooled", X, COHORT.y, site="site", n_permutations=1, **OPTIONS)
    assert result.predictions["row"].nunique() == 48
    with pytest.raises(ValueError, match="1 rows have no site"):
        compare("pooled", X, COHORT.y, target=COHORT.target, site="site", cv="site")


def test_a_column_of_ids_is_refused():
    with pytest.raises(ValueError, match="an id must not be a feature"):
        compare(LogisticRegression(), COHORT.X.assign(RID=range(96)), COHORT.y, **OPTIONS)
