"""What a table's values mean: codes for a gap, categories, and the order of the diagnoses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nimdtl import GMMasker, StageTransferClassifier, StageTransferDecoder, compare
from nimdtl.cli import main
from nimdtl.cohort import as_cohort, read_cohort
from nimdtl.confounds import ConfoundRegressor, adjusted
from nimdtl.datasets import make_cohort, write_scans
from nimdtl.domains import Roles, resolve_stages
from nimdtl.exceptions import ImpossibleValueWarning
from nimdtl.workflows import fit_cohort, predict_cohort

TARGET = ("sMCI", "pMCI")
REGIONS = ["Left-Hippocampus", "Right-Hippocampus", "Left-Amygdala"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(3500, 300, (80, 3)), columns=REGIONS)
    return frame.assign(
        dx=["NC", "sMCI", "pMCI", "AD"] * 20,
        age=rng.integers(60, 92, 80).astype(float),
        MMSE=rng.integers(18, 31, 80).astype(float),
        TOTAL13=np.linspace(4, 60, 80),
        EDUC=rng.integers(6, 21, 80).astype(float),
        NACCICV=rng.normal(1500, 120, 80),
        fluency=rng.integers(5, 40, 80).astype(float),
        sex=rng.choice(["F", "M"], 80),
        code=rng.integers(1, 5, 80),
    ).set_axis(pd.Index([f"s{k:02}" for k in range(80)], name="participant_id"))


def read(table, **options):
    return read_cohort(table, diagnosis="dx", features=table, columns=REGIONS, **options)


def from_arguments(table, name):
    roles = Roles.named([] if name in REGIONS else [name])
    return as_cohort(table[[*REGIONS, *roles.confounds]], table["dx"], roles=roles)


def from_table(table, name):
    return read(table, confounds=[] if name in REGIONS else [name])


DOORS = pytest.mark.parametrize("door", [from_table, from_arguments])


@DOORS
@pytest.mark.parametrize(
    ("name", "code"),
    [
        *[("age", code) for code in (-1, -4, 0, 999)],
        *[("MMSE", code) for code in (88, 96, 31)],
        *[("EDUC", 99), ("NACCICV", 9999.999), ("TOTAL13", -1)],
        *[("Left-Hippocampus", code) for code in (0, -1, -4, -3211.5)],
    ],
)
def test_an_impossible_value_is_missing_and_counted(table, door, name, code):
    table.loc[["s03", "s40"], name] = code
    before, cohort = table.copy(), door(table, name)
    np.testing.assert_array_equal(cohort.table[name], table[name].mask(table[name] == code))
    assert f"taken as missing: {name} 2 (" in str(cohort)
    pd.testing.assert_frame_equal(table, before)


@DOORS
@pytest.mark.parametrize(
    ("name", "code"),
    [("fluency", 96), ("fluency", -1), (REGIONS[0], 9999), (REGIONS[0], 999)],
)
def test_a_code_that_could_be_a_value_is_questioned(table, door, name, code):
    table.loc[["s03", "s40", "s41"], name] = code
    with pytest.raises(ValueError, match=rf"'{name}', rows s?0?3, s?40, s?41: .*--missing {code}"):
        door(table, name)


def test_missing_settles_the_question_and_spares_a_real_age(table):
    table.loc["s03", "fluency"], table.loc["s04", "age"] = 88, 88
    options = {"confounds": ["age", "fluency"]}
    assert read(table, missing=[88], **options).covariates.isna().sum().tolist() == [0, 1]
    assert read(table, missing=[], **options).covariates.notna().all(axis=None)
    assert np.isnan(read(table, missing=["age=88"], **options).covariates["age"]["s04"])
    table = table.astype({"MMSE": object})
    table.loc["s05", "MMSE"] = "refused"
    assert read(table, clinical=["MMSE"], missing=["Refused"]).features.isna().sum().sum() == 1


@pytest.mark.parametrize(
    "recode",
    [lambda v: v * 12, lambda v: (v - v.mean()) / v.std(), lambda v: v - 75, np.log],
)
def test_an_age_in_other_units_is_left_alone(table, recode):
    table["age"] = recode(table["age"])
    np.testing.assert_array_equal(from_table(table, "age").table["age"], table["age"])


@given(st.integers(0, 999), st.sampled_from([0, 1, 2, 3]))
def test_z_scores_and_structures_that_may_be_absent_keep_their_values(seed, mean):
    rng = np.random.default_rng(seed)
    columns = {
        "Left-Amygdala": np.append(rng.normal(0, 1, 200), -4),
        "Left-Caudate": rng.poisson(mean, 201),
    }
    assert as_cohort(pd.DataFrame(columns)).features.notna().all(axis=None)


@DOORS
@pytest.mark.parametrize(("name", "value"), [("MMSE", 9), ("EDUC", 8), ("age", 99), ("naming", 9)])
def test_a_possible_value_is_no_code(table, door, name, value):
    table["naming"] = 21.0 + np.arange(80) % 10
    table.loc[["s03", "s40", "s41"], name] = value
    np.testing.assert_array_equal(door(table, name).table[name], table[name])


def test_codes_are_no_diagnoses(table):
    table["dx"] = [1, 2, 3, 4] * 19 + [-4, -1, 9, 9]
    with pytest.raises(ValueError, match=r"'dx', rows 78, 79: 9 "):
        read(table)
    for cohort in read(table, missing=[9]), read(table, exclude=[9]):
        assert cohort.y.value_counts().to_dict() == dict.fromkeys([1, 2, 3, 4], 19)
        assert len(cohort.ledger) == 4
    with pytest.raises(ValueError, match=r"-4 .*code"):
        compare("stage", table[REGIONS], table["dx"].replace(-1, 1), target=(2, 3))
    assert len(read(table.assign(dx=["0,5", "1,0", "−4", "-1,0"] * 20))) == 40
    assert len(read(table.assign(dx=[-1, 1] * 40))) == 80


@DOORS
@pytest.mark.parametrize("name", ["SITE", "centre_id"])
def test_numbered_sites_are_removed_as_named_ones_are(table, door, name):
    table[REGIONS] += np.array([0, 500, 500, 0, 0])[table["code"], None]
    numbered = door(table.assign(**{name: table["code"]}), name).table
    named = numbered.assign(**{name: [f"site {k}" for k in table["code"]]})
    step = ConfoundRegressor([name])
    np.testing.assert_allclose(step.fit_transform(numbered), step.fit_transform(named))


@DOORS
def test_a_confound_may_have_few_gaps_only(table, door):
    gaps = table.assign(age=table["age"].mask(np.arange(80) < 3))
    assert "Not adjusted for age, which is missing: 3." in door(gaps, "age").notes
    for empty in (
        np.arange(80) < 40,
        np.full(80, True),
        (table["dx"] == "AD")[:60].reindex(table.index, fill_value=False),
    ):
        with pytest.raises(ValueError, match=f"'age'.* {empty.sum()} of"):
            door(table.assign(age=table["age"].mask(empty)), "age")


def test_a_bare_adjustment_refuses_what_it_cannot_remove(table):
    model = adjusted(StageTransferClassifier(TARGET), ["age"])
    X = table[[*REGIONS, "age"]]
    with pytest.warns(ImpossibleValueWarning, match="999"):
        model.fit(X.replace({"age": {X["age"].iloc[0]: 999}}), table["dx"])
    with pytest.raises(ValueError, match="40 of 80"):
        model.fit(X.assign(age=X["age"].mask(np.arange(80) < 40)), table["dx"])


def test_the_regressors_default_is_the_commands(table):
    X, y = table[[*REGIONS, "age"]], table["dx"]
    found = ConfoundRegressor(["age"]).fit_transform(X, y)
    assert found.equals(ConfoundRegressor(["age"], reference="all").fit_transform(X, y))


@pytest.mark.parametrize("order", ["AD NC pMCI sMCI", "NC pMCI sMCI AD", "AD pMCI sMCI NC"])
def test_stages_against_the_usual_names_are_refused(table, order):
    with pytest.raises(ValueError, match="healthy"):
        compare("stage", table[REGIONS], table["dx"], target=TARGET, stages=order.split())


def test_stages_against_the_target_are_refused(table):
    y = table["dx"].map({"NC": "a", "sMCI": "b", "pMCI": "c", "AD": "d"})
    with pytest.raises(ValueError, match="other way"):
        StageTransferClassifier(("b", "c"), stages=list("acbd")).fit(table[REGIONS], y)
    unsure = ["CN", "pMCI", "EMCI"]
    assert resolve_stages(unsure, unsure) == [("CN",), ("pMCI",), ("EMCI",)]


def test_two_classes_of_unknown_order_need_a_target(table):
    cohort = read(table.assign(dx=["AD", "nAD"] * 40))
    for run in (fit_cohort, lambda cohort: compare("stage", cohort)):
        with pytest.raises(ValueError, match="--target"):
            run(cohort)
    assert fit_cohort(cohort, target=("nAD", "AD"))[0].pos_label_ == "AD"


def test_a_confound_that_is_clinical_too_stays_a_feature(table):
    table["age"] += 25 * table["dx"].isin(["pMCI", "AD"]) - 10
    X, both = table[[*REGIONS, "age"]], {"confounds": ["age"], "clinical": ["age"]}
    settings = {"target": TARGET, "cv": 2}
    for result in (
        compare("stage", read(table, **both), **settings),
        compare("stage", X, table["dx"], **both, **settings),
    ):
        seen = result.models["stage"][:-1].transform(result.features)
        np.testing.assert_array_equal(seen["clinical__age"], table["age"])


def test_categories_are_read_again_as_they_were_fitted(table, tmp_path):
    ill = table["dx"].isin(["pMCI", "AD"])
    table["code"] = np.where(ill, 2, [1] * 40 + [3] * 40)
    cohort = read(table, clinical=["sex", "code"], categorical=["code"], confounds=["age"])
    model, _ = fit_cohort(cohort, tmp_path / "m.nimdtl", target=TARGET)
    risk = model.predict_risk(cohort.X)
    assert risk[ill].min() > risk[~ill].max()
    for rows in (slice(None), slice(2, 3)):
        new = table.iloc[rows].assign(sex=lambda t: t["sex"].str.lower())
        found, _ = predict_cohort(tmp_path / "m.nimdtl", new, features=new)
        np.testing.assert_allclose(found["probability"], risk[rows])
    with pytest.warns(ImpossibleValueWarning, match="code"):
        model.predict(cohort.X.assign(clinical__code=7))


def test_text_is_a_clinical_category_in_compare(table):
    X = table[REGIONS].assign(
        genotype=np.where(table["dx"].isin(["pMCI", "AD"]), "e4", table["sex"])
    )
    result = compare("stage", X, table["dx"], target=TARGET, clinical=["genotype"], cv=2)
    assert result.summary["auc"]["stage"] > 0.95


def test_an_external_cohort_has_the_training_cohorts_categories(table):
    own, other = (
        read(part, confounds=["code"], categorical=["code"]) for part in (table[:68], table[68:])
    )
    result = compare("stage", own, external=other, target=TARGET)
    assert result.features["code"].tolist() == table["code"].astype(str).tolist()


@pytest.mark.parametrize("command", ["evaluate", "fit"])
def test_a_dry_run_shows_the_study_and_writes_nothing(command, tmp_path, monkeypatch, capsys):
    study = make_cohort(10, n_regions=6)
    people = study.participants.assign(diagnosis=study.y.astype(object).mask(np.arange(40) < 1))
    monkeypatch.chdir(tmp_path)
    people.to_csv("p.csv")
    study.X.to_csv("x.csv")
    line = "p.csv --features x.csv --target sMCI pMCI --confounds age sex --out o --dry-run"
    assert main([command, *line.split()]) == 0
    shown = capsys.readouterr().out
    for part in (
        *("39 rows of 39 people", "pMCI (10)", "Regions: 6", "Confounds: age, sex (categories: 2)"),
        *(
            "Ids: the column 'participant_id'",
            "Left out, no diagnosis: 1",
            "stages: NC < sMCI < pMCI < AD",
        ),
    ):
        assert part in shown
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.csv", "x.csv"]


def test_a_decoder_checks_the_columns_beside_its_scans(tmp_path, capsys):
    study = write_scans(make_cohort(3), tmp_path)
    coded, empty = (study.assign(age=[age, *study["age"][1:]]) for age in (999, np.nan))
    decoder = StageTransferDecoder(
        GMMasker(), TARGET, confounds=["age"], covariates=["age", "sex"]
    ).fit(coded, study["diagnosis"])
    assert {"clinical__age", "clinical__sex=m"} <= set(decoder.estimator_[-1].feature_names_in_)
    assert decoder.predict_risk(coded[:1]) == decoder.predict_risk(empty[:1])

    out = tmp_path / "gm.tsv"
    assert main(["extract", "--gm", str(tmp_path / "gm"), "--out", str(out), "--dry-run"]) == 0
    assert "Scans: 12 of gm, modulated" in capsys.readouterr().out
    assert not out.exists()
