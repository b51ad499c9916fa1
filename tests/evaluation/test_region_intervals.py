import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from nimdtl import compare
from nimdtl.base import pattern_intervals
from nimdtl.base._effects import region_effects
from nimdtl.datasets import make_cohort
from nimdtl.evaluation._tables import cohort_effects


def plain_effects(values, positive, people=None, site=None):
    table = pd.DataFrame(values)
    people = np.arange(len(table)) if people is None else people
    return cohort_effects(table, positive, people, table[[]], site).to_numpy().T[:3]


def test_the_effect_is_that_of_a_regression_on_each_persons_mean():
    ols = pytest.importorskip("statsmodels.formula.api").ols
    random = np.random.default_rng(0)
    people = pd.DataFrame({"ill": np.arange(300) % 3 == 0, "age": random.normal(70, 5, 300)})
    people["site"] = random.choice(list("abc"), 300)
    scans = people.loc[people.index.repeat(random.integers(1, 4, 300))]
    noise = random.normal(size=len(scans)) * (1 + scans["ill"])
    scans = scans.assign(y=noise - scans["ill"] + 0.2 * scans["age"] + (scans["site"] == "b"))
    scans.loc[:9, "y"] = np.nan
    found = cohort_effects(scans[["y"]], scans["ill"], scans.index, scans[["age"]], scans["site"])

    fit = ols("y ~ ill + age + site", people.assign(y=scans["y"].groupby(level=0).mean())).fit()
    effect, error = (one["ill[T.True]"] / fit.scale**0.5 for one in (fit.params, fit.HC2_se))
    half = 1.97 * np.sqrt(error**2 + effect**2 / (2 * fit.df_resid))
    assert found.loc["y", "cohort_effect"] == pytest.approx(effect)
    np.testing.assert_allclose(found.loc["y"][:3], effect + half * np.array([0, -1, 1]), atol=1e-3)


@pytest.mark.parametrize(("n_ill", "n_well"), [(12, 12), (15, 100)])
def test_one_interval_in_twenty_excludes_zero_on_noise_with_repeat_scans(n_ill, n_well):
    random = np.random.default_rng(1)
    people = np.repeat(np.arange(n_ill + n_well), random.integers(1, 5, n_ill + n_well))
    ill = people < n_ill
    values = random.normal(size=(n_ill + n_well, 4000))[people] * (1 + ill[:, None])
    _, low, high = plain_effects(values + 0.3 * random.normal(size=values.shape), ill, people)
    assert 0.03 < np.mean((low > 0) | (high < 0)) < 0.065


def test_nothing_is_said_of_a_constant_or_where_the_site_is_the_class():
    ill = np.arange(20) < 10
    values = np.column_stack([np.arange(20.0), np.full(20, 0.1), np.full(20, np.nan)])
    assert np.isnan(plain_effects(values, ill)[0]).tolist() == [False, True, True]
    assert np.isnan(plain_effects(values, ill, site=pd.Series(ill))).all()


def test_the_cohorts_effect_is_cohens_d_whatever_the_model():
    cohort = make_cohort(30, n_regions=4)
    result = compare(["stage", "svm"], cohort.X, cohort.y, target=cohort.target, cv=2)
    t = stats.ttest_ind(cohort.X[cohort.y == "pMCI"], cohort.X[cohort.y == "sMCI"]).statistic
    np.testing.assert_allclose(result.regions["cohort_effect"], np.tile(t * (2 / 30) ** 0.5, 2))
    middle = result.regions[["pattern_low", "pattern_high"]].mean(axis=1)
    np.testing.assert_allclose(middle, result.regions["pattern"], atol=1e-12)


def test_a_patterns_interval_is_the_jackknife_over_people():
    random = np.random.default_rng(2)
    people = np.repeat(np.arange(20), random.integers(1, 4, 20))
    X = pd.DataFrame(random.normal(size=(len(people), 3)))
    model = LogisticRegression().fit(X, people % 2)
    pattern = region_effects(model, X)["pattern"]
    found = pattern_intervals(model, X, people >= 0, people, pattern)

    scores, Z = model.decision_function(X), stats.zscore(X.to_numpy())
    kept = [people != one for one in range(20)]
    left_out = [stats.zscore(scores[rows]) @ Z[rows] / rows.sum() for rows in kept]
    half = stats.t.ppf(0.975, 19) * np.sqrt(19 * np.var(left_out, axis=0))
    np.testing.assert_allclose(found["pattern_high"] - pattern, half)
