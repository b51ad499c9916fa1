import numpy as np
import pytest

from nimdtl import MDTLClassifier, UnlikeTrainingError
from nimdtl._features import Shared, fit_with_people
from nimdtl.baselines import make_model
from nimdtl.datasets import make_cohort


@pytest.mark.parametrize("name", ["stage", "mdtl", "ot", "pooled", "cka", "tradaboost"])
def test_equals_the_model_on_those_columns_alone(name):
    cohort = make_cohort(20, 8, modalities=("gm", "fdg"), missing_fdg=0.1)
    fdg = cohort.X.filter(like="fdg__")
    has_pet = fdg.notna().any(axis=1)
    expected = fit_with_people(
        make_model(name, cohort.target), fdg, cohort.y, fold=Shared()
    ).predict_risk(fdg[has_pet])
    model = make_model(f"{name}@fdg", cohort.target).fit(cohort.X, cohort.y)
    np.testing.assert_allclose(model.predict_risk(cohort.X[has_pet]), expected, atol=1e-6)
    with pytest.raises(UnlikeTrainingError, match="Too few"):
        model.predict_risk(cohort.X[~has_pet])
    assert not model.support_[:8].any()


@pytest.mark.parametrize(
    ("name", "task"), [("sdtl1", ("NC", "AD")), ("sdtl2", ("NC", ["sMCI", "pMCI"]))]
)
def test_single_domain_transfer_follows_chengs_table_1(small, name, task):
    expected = MDTLClassifier(small.target, auxiliary=[task]).fit(small.X, small.y)
    model = make_model(name, small.target).fit(small.X, small.y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)


def test_refusals(small):
    with pytest.raises(ValueError, match="prefixes"):
        make_model("svm@fdg", small.target).fit(small.X, small.y)
    with pytest.raises(ValueError, match="task 2"):
        make_model("sdtl2").fit(small.Zt, small.yt)
