import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB

from nimdtl import compare
from nimdtl.datasets import make_cohort
from nimdtl.metrics import classification_metrics, delong_test
from nimdtl.model_selection import TargetKFold

TARGET = ("sMCI", "pMCI")


def people(X):
    return set(X.index.get_level_values("participant_id"))


def trained_and_tested(result, fits):
    """The people of each fold. The fit on everyone comes second."""
    folds = result.predictions.query("model == 'Spy'").groupby(["repeat", "fold"])
    in_order = zip([fits[0], *fits[2:]], folds, strict=True)
    return [(people(X), set(fold["participant_id"])) for (X, _, _), (_, fold) in in_order]


@pytest.mark.parametrize(("cv", "n_tested"), [(3, 20), ("80/20", 12)])
def test_everyone_but_the_test_people_trains(cohort, spy, cv, n_tested):
    result = compare([spy[0]], cohort.X, cohort.y, target=TARGET, cv=cv, n_repeats=2)
    folds = trained_and_tested(result, spy[1])
    for trained, tested in folds:
        assert trained == people(cohort.X) - tested
        assert len(tested) == n_tested
    assert len({frozenset(tested) for _, tested in folds}) == len(folds)
    assert (result.folds["n_test"] == n_tested).all()


def test_validation_people_neither_train_nor_test(cohort, spy):
    result = compare([spy[0]], cohort.X, cohort.y, target=TARGET, cv="80/10/10")
    [(trained, tested)] = trained_and_tested(result, spy[1])
    rows = result.validation.predictions
    validated = set(rows["participant_id"])
    assert (len(tested), len(validated), len(tested | validated)) == (6, 6, 12)
    assert trained == people(cohort.X) - tested - validated
    model = spy[0].set_params(target=TARGET).fit(*spy[1][0])
    np.testing.assert_allclose(rows["risk"], model.predict_risk(cohort.X.iloc[rows["row"]]))
    auc = roc_auc_score(rows["positive"], rows["score"])
    assert result.validation.summary["auc"].item() == pytest.approx(auc)


@pytest.mark.filterwarnings("error")
def test_a_site_leaves_with_its_auxiliary_people(cohort, spy):
    site = cohort.participants["site"]
    result = compare(
        ["pooled", spy[0]],
        cohort.X.assign(site=site),
        cohort.y,
        target=TARGET,
        cv="site",
        site="site",
    )
    left_out = result.folds.query("model == 'Spy'")["site"]
    assert left_out.tolist() == sorted(set(site))
    for name, (trained, tested) in zip(left_out, trained_and_tested(result, spy[1]), strict=True):
        assert trained == people(site[site != name])
        assert tested == people(site[(site == name) & cohort.y.isin(TARGET)])


def test_a_site_with_one_class_trains_but_is_not_tested(cohort):
    site = cohort.participants["site"].astype(str)
    site = site.mask((site == site.iloc[0]) & (cohort.y == "sMCI"), "clinic")
    with pytest.warns(UserWarning, match="sites clinic, .* never tested"):
        result = compare(
            ["pooled"], cohort.X.assign(site=site), cohort.y, target=TARGET, cv="site", site="site"
        )
    assert result.folds["site"].nunique() == 3
    assert result.folds["auc"].notna().all()


def test_an_external_cohort_meets_frozen_models(cohort, spy):
    other = make_cohort(25, n_regions=8, max_visits=2, random_state=1)
    external = other.X.iloc[:, ::-1], other.y
    result = compare([spy[0], GaussianNB()], cohort.X, cohort.y, target=TARGET, external=external)
    assert all(X.equals(cohort.X) for X, _, _ in spy[1])

    tested = other.y.isin(TARGET).to_numpy()
    a, b = (model.predict_risk(other.X[tested]) for model in result.models.values())
    np.testing.assert_allclose(result.predictions["risk"], [*a, *b])
    about = {"groups": np.asarray(other.groups)[tested], "pos_label": "pMCI"}
    interval = classification_metrics(other.y[tested], a, **about).loc["auc"]
    np.testing.assert_allclose(result.summary.loc["Spy", ["auc", "auc_low", "auc_high"]], interval)
    p_value = delong_test(other.y[tested], a, b, **about).p_value
    assert result.comparisons["p_value"].item() == pytest.approx(p_value)


def test_an_external_cohort_may_share_no_one(cohort):
    other = make_cohort(10, n_regions=8, random_state=1)

    def run(*external):
        compare(["pooled"], cohort.X, cohort.y, target=TARGET, external=external)

    shared = np.asarray(cohort.groups)[0]
    with pytest.raises(ValueError, match=f"1 people are in both .*{shared}"):
        run(other.X, other.y, [shared, *range(39)])
    copied = other.X.copy()
    copied.iloc[3] = cohort.X.iloc[7]
    with pytest.raises(ValueError, match=r"Row 3 of the external cohort .* row 7"):
        run(copied, other.y)
    with pytest.raises(ValueError, match="columns differ"):
        run(other.X.iloc[:, 1:], other.y)


def test_folds_of_ones_own(cohort, assert_same):
    def run(cv, **settings):
        return compare(["pooled"], cohort.X, cohort.y, target=TARGET, cv=cv, **settings)

    splitter = TargetKFold(TARGET, 3, n_repeats=2)
    assert_same(run(splitter), run(3, n_repeats=2))
    assert_same(run(splitter.split(cohort.X, cohort.y)), run(3, n_repeats=2))
    assert len(run(GroupKFold(3)).predictions) == cohort.y.isin(TARGET).sum()
    with pytest.raises(ValueError, match="rows in both training and test"):
        run(KFold(3, shuffle=True, random_state=0))
    stable = (cohort.y == "sMCI").to_numpy()
    with pytest.raises(ValueError, match="lack one class of"):
        run([(np.flatnonzero(~stable), np.flatnonzero(stable))])
    with pytest.raises(ValueError, match="fixed folds"):
        run(splitter, n_repeats=2)
    with pytest.raises(ValueError, match="needs `site`"):
        run("site")


def test_a_site_in_two_spellings_is_held_out_whole():
    study = make_cohort(20, 6)
    site = np.resize(["north", "south", "NORTH", "South "], 80)
    X = study.X.assign(site=site)
    result = compare("pooled", X, study.y, target=study.target, site="site", cv="site")
    assert sorted(result.folds["site"].unique()) == ["north", "south"]
