import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from nimdtl.atlases import load_atlas
from nimdtl.datasets import make_cohort


def auc(cohort, weights, negative="sMCI", positive="pMCI"):
    rows = cohort.y.isin([negative, positive])
    return roc_auc_score(cohort.y[rows] == positive, cohort.X[rows] @ weights)


def discriminant(cohort, negative, positive):
    rows = cohort.y.isin([negative, positive])
    return LinearDiscriminantAnalysis().fit(cohort.X[rows], cohort.y[rows] == positive).coef_[0]


def test_default_is_chengs_cohort_on_cerebra():
    cohort = make_cohort()
    assert cohort.y.value_counts().to_dict() == {"NC": 226, "sMCI": 228, "pMCI": 167, "AD": 186}
    assert list(cohort.X.columns) == list(load_atlas("cerebra").names)
    assert cohort.X.index.is_unique
    assert len(cohort.planted) == 18


@pytest.mark.parametrize(
    "settings",
    [{}, {"modalities": ("gm", "fdg"), "n_regions": 20}, {"best_auc": 0.65, "max_visits": 2}],
)
def test_no_fitted_classifier_beats_the_stated_best(settings):
    train, test = (make_cohort((0, 8000, 8000, 0), random_state=s, **settings) for s in (0, 1))
    assert auc(test, train.direction) == pytest.approx(train.best_auc, abs=0.012)
    gap = auc(test, train.direction) - auc(test, discriminant(train, "sMCI", "pMCI"))
    assert -0.002 < gap < 0.02


def test_effect_and_correlations():
    cohort = make_cohort((0, 4000, 4000, 0))
    stable, progressive = cohort.X[cohort.y == "sMCI"], cohort.X[cohort.y == "pMCI"]
    measured = (progressive.mean() - stable.mean()) / stable.std()
    np.testing.assert_allclose(measured, cohort.effect, atol=0.09)
    correlation = stable.corr()
    assert 0.35 < np.linalg.eigvalsh(correlation)[-1] / 102 < 0.55
    left = correlation["Left Hippocampus"]
    assert left["Right Hippocampus"] > max(0.65, left.drop(left.filter(like="Hippo").index).max())


@pytest.mark.parametrize(
    ("scenario", "outer", "transferred", "best"),
    [
        ("shared", (0.9, 0.97), (0.74, 0.8), 0.8),
        ("reversed", (0.9, 0.97), (0.2, 0.26), 0.8),
        ("useless", (0.94, 1), (0.46, 0.54), 0.8),
        ("target-only", (0.47, 0.53), (0, 1), 0.8),
        ("noise", (0.47, 0.53), (0.47, 0.53), 0.5),
    ],
)
def test_what_the_outer_stages_teach(scenario, outer, transferred, best):
    train, test = (make_cohort(3000, 40, scenario=scenario, random_state=s) for s in (0, 1))
    weights = discriminant(train, "NC", "AD")
    assert outer[0] < auc(test, weights, "NC", "AD") < outer[1]
    assert transferred[0] < auc(test, weights) < transferred[1]
    assert train.best_auc == best
    assert auc(test, discriminant(train, "sMCI", "pMCI")) == pytest.approx(best, abs=0.025)


@pytest.mark.parametrize("n_regions", [1, 2, 7, 93, 102, 103, 1000])
@pytest.mark.parametrize("modalities", [("fdg",), ("gm", "fdg")])
def test_any_number_of_regions(n_regions, modalities):
    cohort = make_cohort(3, n_regions, modalities=modalities)
    assert cohort.X.shape == (12, n_regions * len(modalities))
    assert cohort.X.columns.is_unique
    assert np.isfinite(cohort.X).all(axis=None)
    assert cohort.planted


def test_seed_sets_the_sample_only():
    first, again, other = (make_cohort(5, random_state=seed) for seed in (1, 1, 10))
    pd.testing.assert_frame_equal(first.X, again.X)
    pd.testing.assert_series_equal(first.direction, other.direction)
    assert not set(first.groups) & set(other.groups)
    assert not np.isin(first.X, other.X).any()


def test_visits_and_converters():
    cohort = make_cohort(500, 4, scenario="noise", max_visits=3, converters=0.4)
    paths = cohort.y.groupby(cohort.groups).agg(lambda y: ">".join(y.unique())).value_counts()
    assert set(paths.index) == {"NC", "sMCI", "pMCI", "pMCI>AD", "AD"}
    assert paths["pMCI>AD"] == pytest.approx(200, abs=35)
    visits = cohort.X.iloc[:, 0].unstack()
    assert visits["ses-1"].corr(visits["ses-2"]) == pytest.approx(0.9, abs=0.02)


def test_missing_pet_is_a_whole_scan():
    gaps = make_cohort(250, 6, modalities=("gm", "fdg"), missing_fdg=0.3).X.isna()
    assert not gaps.filter(like="gm__").any(axis=None)
    assert set(gaps.sum(axis=1)) == {0, 6}
    assert gaps.any(axis=1).mean() == pytest.approx(0.3, abs=0.05)


def test_covariates_have_the_stated_effects():
    effects = {"age_effect": 0.5, "sex_effect": 0.3, "head_size_effect": 0.8, "age_gap": 3}
    cohort = make_cohort(1500, scenario="noise", site_effect=0.4, **effects)
    people = cohort.participants
    design = pd.get_dummies(people["site"]).assign(
        age=people["age"] / 7, sex=people["sex"] == "M", icv=people["icv"] / 150
    )
    slopes = np.linalg.lstsq(design.to_numpy(float), cohort.X / cohort.healthy / 0.08, rcond=None)[
        0
    ]
    np.testing.assert_allclose(slopes[4:].mean(axis=1), [-0.5, 0.3, 0.8], atol=0.07)
    assert np.sqrt(slopes[:4].var(axis=0, ddof=1).mean()) == pytest.approx(0.4, abs=0.05)
    age = people.groupby("diagnosis")["age"].mean()
    assert age["AD"] - age["NC"] == pytest.approx(9, abs=0.8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modalities": "t1"}, "choose from gm"),
        ({"scenario": "hard"}, "choose from shared"),
        ({"n_subjects": (10, 10)}, "one each"),
        ({"n_subjects": 0}, "number of people"),
        ({"best_auc": 1}, "best_auc"),
        ({"missing_fdg": 0.1}, "shares"),
        ({"modalities": ("gm", "tau"), "missing": {"tau": 2}}, "shares"),
        ({"n_subjects": 10**9}, "ask for fewer"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        make_cohort(**settings)
