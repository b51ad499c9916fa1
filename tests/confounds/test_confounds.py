import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from nimdtl import StageTransferClassifier
from nimdtl._features import least_squares
from nimdtl.confounds import ComBat, ConfoundRegressor, adjusted
from nimdtl.datasets import make_cohort
from nimdtl.model_selection import target_scorer


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    site, age = rng.integers(3, size=150), rng.uniform(60, 90, 150)
    y = rng.choice(["NC", "MCI", "AD"], 150)
    noise = rng.normal(size=(150, 20)) * rng.uniform(0.5, 2, (3, 20))[site]
    values = noise + rng.normal(size=(3, 20))[site] - 0.1 * age[:, None] - 2 * (y == "AD")[:, None]
    X = pd.DataFrame(values).add_prefix("region")
    return X.assign(site=np.array(list("ABC"))[site], age=age, sex=rng.choice(["F", "M"], 150)), y


def regions(X):
    return X.filter(like="region")


def test_regressor_is_least_squares_on_the_healthiest(study):
    X, y = study
    design = np.column_stack([X["age"], X["sex"] == "M"])
    slopes = LinearRegression().fit(design[y == "NC"], regions(X)[y == "NC"]).coef_
    before = X.copy()
    found = ConfoundRegressor(["age", "sex"], reference="healthiest").fit_transform(X, y)
    np.testing.assert_allclose(regions(found), regions(X) - (design - design.mean(0)) @ slopes.T)
    assert list(found.columns) == [*regions(X), "site"]
    pd.testing.assert_frame_equal(X, before)


def test_combat_equals_neurocombat(study):
    neuroCombat = pytest.importorskip("neuroCombat").neuroCombat
    X, _ = study
    covariates = X[["site", "age", "sex"]].astype(object)
    expected = neuroCombat(regions(X).to_numpy().T, covariates, "site", ["sex"], ["age"])["data"].T
    found = ComBat("site", ["age", "sex"]).fit_transform(X)
    np.testing.assert_allclose(regions(found), expected.astype(float), atol=1e-4)


@pytest.mark.parametrize(
    "step",
    [
        ComBat("site", ["age"]),
        ConfoundRegressor(["age", "sex"], reference="healthiest"),
        ConfoundRegressor(["age", "sex"], reference="all"),
    ],
)
def test_rows_are_adjusted_alone_and_gaps_stay(study, step):
    X, y = study
    X.iloc[::3, 10:20] = np.nan
    X.loc[1, ["age", "sex"]] = np.nan
    X["region_constant"], X["region_empty"] = 2.0, np.nan
    together = step.fit(X, y).transform(X[X.columns[::-1]])
    alone = pd.concat([step.transform(X.iloc[[row]]) for row in range(4)])
    pd.testing.assert_frame_equal(alone, together[:4], check_exact=True)
    assert regions(together).isna().equals(regions(X).isna())
    np.testing.assert_allclose(together["region_constant"], 2)


def test_an_unseen_site_is_left_alone_or_refused(study):
    X, y = study
    new = X[:5].assign(site="D")
    with pytest.warns(UserWarning, match=r"\['d'\]"):
        assert regions(ComBat(unseen="keep").fit(X, y).transform(new)).equals(regions(new))
    with pytest.raises(ValueError, match="site"):
        ComBat().fit(X, y).transform(new)


def test_covariates_in_other_codes_or_units_are_noticed(study):
    X, y = study
    step = ConfoundRegressor(["age", "sex"]).fit(X.astype({"region0": object}), y)
    assert "region0" in step.features_
    assert step.transform(X.assign(sex=X["sex"].str.lower())).equals(step.transform(X))
    with pytest.raises(ValueError, match="'sex'"):
        step.transform(X.assign(sex="male"))
    with pytest.raises(ValueError, match=r"age.*scale"):
        step.transform(X.assign(age=X["age"] * 12))


def test_an_adjusted_model_takes_groups_and_gives_risks(study):
    X, y = study
    model, people = (
        adjusted(StageTransferClassifier(("MCI", "AD")), ["age", "sex"], "site"),
        X.index // 2,
    )
    risk = model.fit(X, y, groups=people).predict_risk(X)
    assert risk[y == "AD"].mean() > 0.8
    by_index = model.fit(X.set_axis(people.rename("subject")), y).predict_risk(X)
    assert risk.tolist() == by_index.tolist() != model.fit(X, y).predict_risk(X).tolist()


def test_mistakes_are_named(study):
    X, y = study
    with pytest.raises(ValueError, match=r"no column \['icv'\]"):
        ConfoundRegressor(["icv"]).fit(X, y)
    with pytest.raises(ValueError, match="categories"):
        ConfoundRegressor(["age"]).fit(X.astype({"age": str}), y)
    with pytest.raises(ValueError, match="too few"):
        ConfoundRegressor(["age", "sex"], reference="healthiest").fit(X[:6], ["NC"] + ["AD"] * 5)
    with pytest.raises(ValueError, match="150 sites"):
        ComBat("age").fit(X, y)


def confounded_aucs(kind, scenario, seed):
    """AUCs on new people: on clean features, on confounded ones, and after the adjustment."""
    cohort = make_cohort(500, n_regions=50, scenario=scenario, random_state=seed)
    rng = np.random.default_rng(seed)
    stage = cohort.y.map({name: k for k, name in enumerate(cohort.stages)}).to_numpy(int)
    clean = (cohort.X - cohort.X.mean()) / cohort.X.std()
    if kind == "site":
        covariate = rng.random(stage.size) < np.array([0.1, 0.2, 0.8, 0.9])[stage]
    else:
        covariate = rng.normal(stage)
    X = clean + np.outer(covariate, rng.normal(-0.3, 0.4, 50))
    train = rng.random(stage.size) < 0.4
    model = StageTransferClassifier((1, 2))
    pipeline = adjusted(model, site=kind) if kind == "site" else adjusted(model, [kind])
    cases = [(model, clean), (model, X), (pipeline, X.assign(**{kind: covariate}))]
    score = target_scorer()
    return [score(m.fit(X[train], stage[train]), X[~train], stage[~train]) for m, X in cases]


@pytest.mark.parametrize("kind", ["site", "age"])
@pytest.mark.parametrize("scenario", ["noise", "shared"])
def test_the_confound_goes_and_the_signal_stays(kind, scenario):
    aucs = [confounded_aucs(kind, scenario, seed) for seed in range(4)]
    clean, confounded, after = np.mean(aucs, axis=0)
    assert confounded > clean + 0.05
    assert after == pytest.approx(clean, abs=0.03)


@given(st.integers(0, 999), st.sampled_from([0, 0.1, 0.6, 0.95]))
def test_least_squares_with_gaps_is_the_shortest_solution_of_each_column(seed, share):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(30), np.eye(5)[rng.integers(5, size=30)], rng.random(30)])
    values = np.where(rng.random((30, 6)) < share, np.nan, rng.normal(size=(30, 6)))
    for column, coef in zip(values.T, least_squares(design, values).T, strict=True):
        rows = ~np.isnan(column)
        expected = np.linalg.lstsq(design[rows], column[rows], rcond=1e-10)[0]
        np.testing.assert_allclose(coef, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("adjuster", [ComBat(), ConfoundRegressor(["age"], reference="all")])
def test_a_constant_column_changes_no_other(adjuster):
    cohort = make_cohort(50, 30, site_effect=0.1)
    covariate = "site" if isinstance(adjuster, ComBat) else "age"
    X = cohort.X.join(cohort.participants[covariate])
    beside = adjuster.fit_transform(X.assign(constant=3.3), cohort.y)
    np.testing.assert_allclose(beside.drop(columns="constant"), adjuster.fit_transform(X, cohort.y))
