"""One rule for values serves `fit`, `compare`, `adapt` and `predict`, row by row."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from nimdtl import StageTransferClassifier, adapt_model, compare, load_model, save_model
from nimdtl._features import Provenance, Screen
from nimdtl.cohort import read_cohort
from nimdtl.confounds import ComBat, ConfoundRegressor, adjusted
from nimdtl.datasets import make_cohort
from nimdtl.exceptions import ImpossibleValueWarning, UnlikeTrainingError, UnlikeTrainingWarning
from nimdtl.model_selection import TargetKFold, target_scorer
from nimdtl.workflows import evaluate_cohort, fit_cohort, predict_cohort

pytestmark = pytest.mark.filterwarnings("ignore::nimdtl.exceptions.ImpossibleValueWarning")

STUDY = make_cohort(40, n_regions=12, n_sites=2, age_effect=1.0, site_effect=0.5)
REGIONS, TARGET = list(STUDY.X), STUDY.target
REGION, WIDE = REGIONS[:2]
TYPICAL = STUDY.X[REGION].mean()
ROUTES = {
    "names": lambda model: model,
    "adjusted": lambda model: adjusted(model, ["age", "sex"], "site"),
    "own": lambda model: make_pipeline(
        ComBat("site", ["age", "sex"]), ConfoundRegressor(["age", "sex"]), model
    ),
    "copied": lambda model: make_pipeline(FunctionTransformer(pd.DataFrame.copy), model),
}
USED, MISSING, REFUSED = "used", "missing", "refused"
VERDICTS = [
    (REGION, 0, MISSING),
    (REGION, -4, MISSING),
    (REGION, -2.5, MISSING),
    (REGION, 9999, MISSING),
    (REGION, TYPICAL * 1000, MISSING),
    (REGION, TYPICAL / 3, USED),
    (WIDE, 0, MISSING),
    ("Left-vessel", 0, USED),
    ("Left-vessel", 900, USED),
    ("clinical__abeta", 150, USED),
    ("clinical__abeta", 0.9, REFUSED),
    ("clinical__MMSE", 9, USED),
    ("clinical__MMSE", 88, MISSING),
    ("clinical__MMSE", "high", REFUSED),
    ("clinical__ICV", 1.5e6, REFUSED),
    ("clinical__hand", "both", MISSING),
    ("confound__age", 999, MISSING),
    ("confound__age", 41, USED),
    ("confound__sex", 2, REFUSED),
    ("confound__sex", 9, MISSING),
    ("site__site", "elsewhere", REFUSED),
]


def make_table():
    rng, people = np.random.default_rng(0), STUDY.participants
    return STUDY.X.assign(
        **{WIDE: STUDY.X[WIDE] * rng.lognormal(0, 0.4, 160)},
        **{"Left-vessel": np.where(rng.random(160) < 0.1, 0, rng.uniform(8, 14, 160))},
        clinical__abeta=rng.normal(900, 150, 160),
        clinical__MMSE=rng.integers(24, 31, 160),
        clinical__ICV=people["icv"],
        clinical__hand=rng.choice(["l", "r"], 160),
        confound__age=people["age"],
        confound__sex=rng.integers(0, 2, 160),
        site__site=people["site"],
    )


TABLE = make_table()


def fitted(route="names", table=TABLE):
    return ROUTES[route](StageTransferClassifier(TARGET)).fit(table, STUDY.y)


def changed(column, value, table=TABLE):
    new = table.astype({column: object})
    new.loc[new.index[0], column] = value
    return new.infer_objects()


def verdict(model, column, value, n_rows):
    try:
        risk = model.decision_function(changed(column, value)[:n_rows])[0]
    except UnlikeTrainingError as error:
        causes = pickle.loads(pickle.dumps(error)).causes
        return REFUSED if np.flatnonzero(causes != "").tolist() == [0] else causes
    if column == "site__site":
        return USED
    return MISSING if risk == model.decision_function(changed(column, np.nan)[:1])[0] else USED


@pytest.mark.parametrize("route", ["names", "adjusted", "own", "adapted", "saved"])
def test_a_value_has_one_verdict_alone_and_in_a_batch(route, tmp_path):
    model = fitted(route if route in ROUTES else "names")
    if route == "adapted":
        local = TABLE["site__site"] == TABLE["site__site"].iloc[0]
        model = adapt_model(model, TABLE[local], STUDY.y[local])
    if route == "saved":
        save_model(model, tmp_path / "model")
        model = load_model(tmp_path / "model")
    for column, value, expected in VERDICTS:
        for n_rows in (1,) if route == "adapted" else (1, 60):
            assert verdict(model, column, value, n_rows) == expected, (column, value, n_rows)


# In training, text makes a column categories, and `compare` asks about a code such as 9999.
@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [one for one in VERDICTS[:-3] if not isinstance(one[1], str) and one[1] != 9999],
)
def test_fit_and_compare_give_the_same_verdict(column, value, expected):
    new = changed(column, value)
    if expected == REFUSED:
        for run in (
            lambda: fitted(table=new),
            lambda: compare("pooled", new, STUDY.y, target=TARGET),
        ):
            with pytest.raises(UnlikeTrainingError, match=new.index[0]):
                run()
        return
    as_missing = fitted(table=changed(column, np.nan)).coef_
    assert np.allclose(fitted(table=new).coef_, as_missing) == (expected == MISSING)
    seen = compare("pooled", new, STUDY.y, target=TARGET, cv=2).features
    assert seen.iloc[0].isna().sum() == (expected == MISSING)


@pytest.mark.parametrize("route", ROUTES)
def test_an_impossible_value_is_counted_behind_any_step(route):
    model = fitted(route)
    with pytest.warns(ImpossibleValueWarning, match=f"{REGION} 1"):
        found = model.predict_proba(changed(REGION, 0)[:3])
    np.testing.assert_array_equal(found, model.predict_proba(changed(REGION, np.nan)[:3]))


@pytest.mark.parametrize("factor", [0, 0.001, 0.3, 3, 1000, np.nan])
def test_a_row_in_other_units_or_without_values_is_refused(factor):
    new = TABLE.copy()
    new.loc[new.index[0], [*REGIONS, "Left-vessel"]] *= factor
    for run in (fitted().predict, lambda table: fitted(table=table)):
        with pytest.raises(UnlikeTrainingError, match="1 of 160"):
            run(new)


def test_the_commands_list_a_refused_row_and_go_on(tmp_path):
    new = TABLE.copy()
    new.loc[new.index[0], REGIONS] /= 1000
    cohort = read_cohort(new.join(STUDY.y), features=new, diagnosis="diagnosis")
    model, used = fit_cohort(cohort, target=TARGET)
    result = evaluate_cohort(cohort, tmp_path, target=TARGET, models=["pooled"], cv=2)
    for ledger in (used.ledger, result.ledger):
        assert ledger["participant_id"].tolist() == [new.index[0]]
    found = predict_cohort(model, new, features=new)[0]
    assert found["refused"].notna().tolist() == [True] + [False] * 159
    np.testing.assert_allclose(
        found["risk"][1:],
        StageTransferClassifier(TARGET).fit(new[1:], STUDY.y[1:]).predict_risk(new[1:]),
    )


damages = st.lists(
    st.tuples(
        st.integers(0, 159),
        st.sampled_from(
            [[name] for name in TABLE.select_dtypes("number")] + [REGIONS, REGIONS[:6]]
        ),
        st.sampled_from([0, -1, 1e-3, 0.04, 0.45, 0.55, 1.9, 2.1, 28, 1e3, np.nan]),
    ),
    max_size=6,
)


@settings(max_examples=40)
@given(damages, st.sampled_from(["names", "adjusted"]))
def test_predict_takes_what_fit_took_and_answers_alike_everywhere(damage, route):
    table = TABLE.astype(dict.fromkeys(TABLE.select_dtypes("number"), float))
    for row, columns, factor in damage:
        table.loc[table.index[row], columns] *= factor
    try:
        model = fitted(route, table)
    except UnlikeTrainingError:
        assume(False)
    risks = model.predict_risk(table)
    assert np.isfinite(risks).all()
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model"))
        loaded = load_model(Path(folder, "model"))
    np.testing.assert_array_equal(loaded.predict_risk(table), risks)
    for row, *_ in damage:
        assert loaded.predict_risk(table.iloc[[row]])[0] == pytest.approx(risks[row], abs=1e-12)


def test_no_fold_fails_for_one_unusual_person():
    table = changed("clinical__hand", "both", changed("clinical__MMSE", 3, changed(REGION, 0)))
    folds = {"cv": TargetKFold(TARGET), "scoring": target_scorer(), "error_score": "raise"}
    assert cross_val_score(StageTransferClassifier(TARGET), table, STUDY.y, **folds).mean() > 0.5


@pytest.mark.parametrize(
    ("column", "recode"),
    [
        ("clinical__abeta", lambda values: values * 10),
        ("clinical__abeta", lambda values: values / 10),
        ("confound__age", lambda values: values * 12),
        ("confound__sex", lambda values: values + 1),
        ("clinical__hand", lambda values: values.map({"l": "left", "r": "right"})),
        (REGION, lambda values: values * 10),
    ],
)
def test_a_column_in_another_unit_stops_a_command(column, recode):
    model, new = fitted(), TABLE.assign(**{column: recode(TABLE[column])})
    name = column.removeprefix("confound__")
    with pytest.raises(ValueError, match=rf"{name}.*scale"):
        predict_cohort(model, new, features=new)
    with pytest.raises(ValueError, match=rf"{name}.*scale"):
        compare(
            "pooled", TABLE, STUDY.y, target=TARGET, external=(new.rename("x{}".format), [*STUDY.y])
        )


def test_a_shifted_batch_is_pointed_to_adapt(recwarn):
    home, new = make_cohort(100), make_cohort((0, 50, 50, 0), random_state=1).X
    model = StageTransferClassifier(TARGET).fit(home.X, home.y)
    predict_cohort(model, features=new)
    assert not recwarn
    with pytest.warns(UnlikeTrainingWarning, match="adapt"):
        predict_cohort(model, features=new * np.where(new.columns.str.contains("Hipp"), 0.85, 1))


def test_whole_numbers_of_an_unknown_confound_are_numbers():
    years = pd.Series(8 + np.arange(160) % 11, TABLE.index)
    people = STUDY.participants.assign(years=years)
    cohort = read_cohort(people, features=STUDY.X, diagnosis="diagnosis", confounds=["years"])
    assert "years" in next(note for note in cohort.notes if "--categorical" in note)
    model = fit_cohort(cohort, target=TARGET)[0]
    new = [STUDY.X[:1].assign(years=value) for value in (17, 18, 19)]
    scores = [model.decision_function(row)[0] for row in new]
    assert scores[2] - scores[1] == pytest.approx(scores[1] - scores[0], rel=0.05)


def test_minus_one_among_z_scores_is_no_code():
    Z = ((STUDY.X - STUDY.X.mean()) / STUDY.X.std()).round(1)
    assert (Z == -1).any(axis=None)
    assert not Screen.fit(Z, Provenance()).read(Z).impossible


def test_zero_is_the_floor_of_an_assay_and_of_a_scaled_region():
    scaled = (STUDY.X - STUDY.X.min()) / (STUDY.X.max() - STUDY.X.min())
    for table in (scaled, changed("clinical__abeta", 0).filter(like="abeta")):
        assert not Screen.fit(table, Provenance()).read(table).impossible


def test_the_limits_hold_no_ones_value():
    table = TABLE.select_dtypes(float)
    limits = Screen.fit(table, Provenance()).limits
    assert not np.isin(limits[limits != 0], table).any()


def real_tables(folder):
    for path in sorted([*folder.glob("oasis[12]/*.csv"), *folder.glob("ixi_thickness/*.csv")]):
        table = pd.read_csv(path).select_dtypes("number")
        yield path.name, table if table.shape[1] > 20 else table.add_prefix("clinical__")


@pytest.mark.parametrize("small", [False, True])
def test_real_people_are_taken_and_other_units_are_not(real_data, small):
    for name, table in real_tables(real_data):
        for seed in range(1000, 1010):
            order = np.random.default_rng(seed).permutation(len(table))
            train, test = np.split(order, [20 if small else len(table) // 2])
            screen, new = Screen.fit(table.iloc[train], Provenance()), table.iloc[test]
            assert (screen.read(new).causes != "").mean() < 0.01, name
            assert sum(map(len, screen.read(new).impossible.values())) <= 0.01 * new.size, name
            for factor in (0, 0.001, 0.1, 1000) if table.shape[1] > 20 else ():
                assert (screen.read(new * factor).causes != "").all(), (name, factor)


def test_some_regions_in_another_unit_are_refused_not_imputed():
    study = make_cohort(20, 30)
    model = StageTransferClassifier(study.target).fit(study.X, study.y)
    rows = study.X[:2].copy()
    rows.iloc[:, 4:6] *= np.array([[1000], [1e15]])  # The second is a failed scan.
    with pytest.raises(UnlikeTrainingError, match=study.X.columns[4]) as error:
        model.predict_risk(rows)
    assert (error.value.causes != "").tolist() == [True, False]


def test_a_batch_of_training_patients_is_in_the_same_unit():
    marker = np.random.default_rng(0).lognormal(0, 0.4, 200) * np.repeat([0.1, 0.7], [175, 25])
    table = make_cohort(50, 5).X.assign(clinical__ptau217=marker)
    screen = Screen.fit(table, Provenance())
    assert (screen.check_batch(table[175:], "them").causes == "").all()
    with pytest.raises(ValueError, match=r"ptau217.*scale"):
        screen.check_batch(table.assign(clinical__ptau217=20 * marker), "them")


@pytest.mark.parametrize(
    ("name", "training", "value", "is_impossible"),
    [
        ("MMSE", np.arange(11, 31), 41.5, True),
        ("MMSE", np.arange(11, 31), -2.5, True),
        ("MMSE", np.arange(11, 31) + 0.37, 30.6, False),  # Adjusted by an earlier step.
        ("forgetting", np.arange(-1, 19) % 13 - 1, -1, False),
    ],
)
def test_the_ends_of_a_score(name, training, value, is_impossible):
    table = make_cohort(5, 5).X.assign(**{f"clinical__{name}": training})
    row = table[:1].assign(**{f"clinical__{name}": value})
    assert bool(Screen.fit(table, Provenance()).read(row).impossible) == is_impossible


def test_age_in_months_is_another_unit():
    table = make_cohort(5, 5).X.assign(clinical__age=np.linspace(60, 90, 20))
    found = Screen.fit(table, Provenance()).read(table[:2].assign(clinical__age=[840, 999]))
    assert (found.causes != "").tolist() == [True, False]
