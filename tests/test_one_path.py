"""One cohort gives one model, by every route."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from nimdtl import (
    FDGMasker,
    MDTLDecoder,
    OTTransferDecoder,
    RegionDecoder,
    StageTransferClassifier,
    StageTransferDecoder,
    compare,
    load_model,
)
from nimdtl.cli import main
from nimdtl.cohort import read_cohort
from nimdtl.confounds import ComBat, ConfoundRegressor, adjusted
from nimdtl.datasets import make_cohort, write_scans
from nimdtl.feature_selection import AnovaSelector
from nimdtl.model_selection import TargetKFold, target_scorer
from nimdtl.workflows import evaluate_cohort, extract_cohort, fit_cohort, predict_cohort

TARGET = ("sMCI", "pMCI")
OPTIONS = {"target": TARGET, "cv": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_scans(
        make_cohort(12, modalities="fdg", age_effect=0.5, site_effect=0.5), folder, voxel_size=8
    )
    people = pd.read_csv(folder / "participants.tsv", sep="\t")
    people["MMSE"] = np.random.default_rng(0).integers(20, 31, len(people))
    people.to_csv(folder / "people.tsv", sep="\t", index=False)
    return folder


@pytest.fixture(scope="module")
def cohort(folder):
    roles = {"confounds": ["age", "sex"], "site": "site", "clinical": ["MMSE"]}
    return read_cohort(folder / "people.tsv", diagnosis="diagnosis", fdg=folder / "fdg", **roles)


@pytest.fixture(scope="module")
def expected(cohort):
    """The risks of the same model, put together by hand."""
    masker = FDGMasker(all_regions=False).fit()
    table = pd.DataFrame(masker.transform(list(cohort.scans["fdg"])), cohort.y.index)
    table.columns = masker.get_feature_names_out()
    table = table.join(cohort.features).join(cohort.covariates)
    table = ComBat("site", ["age", "sex"]).fit_transform(table, cohort.y)
    table = ConfoundRegressor(["age", "sex"], reference="all").fit_transform(table, cohort.y)
    assert table.shape[1] == 90 + 1
    return StageTransferClassifier(TARGET, measure="fdg").fit(table, cohort.y).predict_risk(table)


def test_decoders(cohort, expected):
    named = {"confounds": ["age", "sex"], "site": "site", "covariates": ["MMSE"]}
    for decoder in (
        StageTransferDecoder(target=TARGET).fit(cohort),
        StageTransferDecoder(cohort.masker(), TARGET).fit(cohort.X, cohort.y),
        StageTransferDecoder(target=TARGET, **named).fit(cohort.X, cohort.y),
        StageTransferDecoder(FDGMasker(), TARGET).fit(cohort),
        RegionDecoder(None, StageTransferClassifier(TARGET)).fit(cohort),
    ):
        for X in (cohort, cohort.X):
            np.testing.assert_allclose(decoder.predict_risk(X), expected, atol=1e-8)
        assert decoder.roles_.clinical == ("clinical__MMSE",)
        assert len(decoder.regions_) == 90


def test_compare(cohort, expected):
    table = cohort.extract()
    results = [
        compare("stage", cohort, **OPTIONS),
        compare({"stage": StageTransferDecoder()}, cohort.X, cohort.y, **OPTIONS),
        compare("stage", table, **OPTIONS),
        compare("stage", table.X, table.y, **OPTIONS),
    ]
    for result in results:
        risks = result.models["stage"].predict_risk(result.features)
        np.testing.assert_allclose(risks, expected, atol=1e-8)
        regions = result.regions["region"].str.removeprefix("fdg__")
        assert regions.tolist() == table.regions.columns.tolist()
        pd.testing.assert_frame_equal(result.predictions, results[0].predictions)


def through_a_file(X, folder):
    X.to_csv(folder / "X.csv")
    return pd.read_csv(folder / "X.csv", index_col=0)


@pytest.mark.parametrize(
    "step",
    [
        lambda X, _: X,
        lambda X, _: X.iloc[:, :5].join(X.iloc[:, 5:]),
        lambda X, _: X.rename(columns=str.lower),
        lambda X, _: X.rename(columns=str.upper),
        lambda X, _: X[X.columns[::-1]],
        through_a_file,
    ],
)
def test_the_names_carry_the_roles_and_the_measure(cohort, expected, step, tmp_path):
    table = cohort.extract()
    X, y = step(table.X, tmp_path), table.y
    named = [name.partition("__")[2] for name in X if name.lower().startswith("confound__")]
    [site] = [name.partition("__")[2] for name in X if name.lower().startswith("site__")]
    models = [
        StageTransferClassifier(TARGET).fit(X, y),
        adjusted(StageTransferClassifier(TARGET), named, site).fit(X, y),
        compare("stage", X, y, **OPTIONS).models["stage"],
    ]
    for model in models:
        for rows in (X, table.X, table.table):
            np.testing.assert_allclose(model.predict_risk(rows), expected, atol=1e-6)


def test_commands_read_the_roles_in_a_file_of_x(cohort, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort.extract().X.join(cohort.y).to_csv("X.csv")
    assert (
        main(["fit", "X.csv", "--features", "X.csv", "--target", "sMCI", "pMCI", "--out", "m"]) == 0
    )
    found = predict_cohort("m", "X.csv", features="X.csv")[0]
    np.testing.assert_allclose(found["risk"], expected, atol=1e-6)


def test_extracted_tables_give_the_same_model(cohort, expected, folder, tmp_path):
    extract_cohort(read_cohort(fdg=folder / "fdg"), tmp_path / "fdg.tsv")
    roles = {"confounds": ["age", "sex"], "site": "site", "clinical": ["MMSE"]}
    study = read_cohort(
        folder / "people.tsv", diagnosis="diagnosis", features=tmp_path / "fdg.tsv", **roles
    )
    for model in (
        fit_cohort(study, target=TARGET)[0],
        StageTransferClassifier(TARGET).fit(study.X, study.y),
    ):
        found = predict_cohort(model, folder / "people.tsv", features=tmp_path / "fdg.tsv")[0]
        np.testing.assert_allclose(found["risk"], expected, atol=1e-6)


def test_roles_follow_the_rows_through_scikit_learn(cohort):
    decoder, folds = StageTransferDecoder(target=TARGET), TargetKFold(TARGET, 2)
    aucs = cross_val_score(decoder, cohort.X, cohort.y, cv=folds, scoring=target_scorer())
    result = compare("stage", cohort, **OPTIONS)
    np.testing.assert_allclose(aucs, result.folds.query("model == 'stage'")["auc"], atol=1e-8)


def test_workflows_and_commands(cohort, expected, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    model, _ = fit_cohort(cohort, target=TARGET)
    np.testing.assert_allclose(model.predict_risk(cohort), expected, atol=1e-8)
    predictions, _ = predict_cohort(model, "people.tsv", fdg="fdg")
    np.testing.assert_allclose(predictions["risk"], expected, atol=1e-8)
    result = evaluate_cohort(cohort, tmp_path / "python", models=["stage"], **OPTIONS)
    risks = result.models["stage"].predict_risk(result.features)
    np.testing.assert_allclose(risks, expected, atol=1e-8)

    study = (
        "people.tsv --fdg fdg --target sMCI pMCI --confounds age sex --site site --clinical MMSE"
    )
    for command, out in (("fit", "model"), ("evaluate --cv 2", "command")):
        line = f"{command} {study} --models stage --n-jobs 1 --out".split()
        assert main([*line, str(tmp_path / out)]) == 0
    risks = load_model(tmp_path / "model").predict_risk(cohort)
    np.testing.assert_allclose(risks, expected, atol=1e-8)
    for name in ("predictions.tsv", "regions.tsv"):
        assert (tmp_path / "command" / name).read_text() == (tmp_path / "python" / name).read_text()


def test_a_route_that_cannot_honour_the_roles_stops(cohort):
    table = cohort.extract()
    model = StageTransferClassifier(TARGET)
    with pytest.raises(ValueError, match="would take them for features"):
        AnovaSelector(TARGET).fit(table.X.drop(columns=["confound__sex", "site__site"]), table.y)
    with pytest.raises(ValueError, match="several columns named"):
        model.fit(table.X.assign(age=70), table.y)
    with pytest.raises(ValueError, match="in one place"):
        adjusted(model, ["age"], "site").fit(table.X, table.y)
    with pytest.raises(ValueError, match="in one place"):
        StageTransferDecoder(target=TARGET, confounds=["age"]).fit(cohort)
    with pytest.raises(ValueError, match="has no scans"):
        StageTransferDecoder(target=TARGET).fit(table)


def test_a_cohorts_confound_may_be_a_decoders_feature_too(cohort):
    decoder = StageTransferDecoder(target=TARGET, covariates=["age"]).fit(cohort)
    seen = decoder.estimator_[:-1].transform(decoder.features(cohort))
    np.testing.assert_array_equal(seen["clinical__age"], cohort.covariates["age"])


def test_weights_behind_combat_are_the_mean_gradient(cohort):
    decoder = StageTransferDecoder(target=TARGET).fit(cohort)
    table, region = decoder.features(cohort), "Left Hippocampus"
    rows = table[cohort.y.isin(TARGET)]
    moved = rows.assign(**{region: rows[region] + 1e-6 * table[region].std(ddof=0)})
    before, after = map(decoder.estimator_.decision_function, (rows, moved))
    # The model is linear in the logarithm of the adjusted value, and maps are per SD of that.
    seen = decoder.estimator_[:-1].transform(table)[region]
    in_logarithms = seen[rows.index] * np.log(seen).std() / seen.std()
    expected = np.mean((before - after) / 1e-6 * in_logarithms)
    assert decoder.regions_.loc[region, "weight"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", [MDTLDecoder, OTTransferDecoder, StageTransferDecoder])
def test_a_decoder_has_its_classifiers_parameters_and_defaults(kind):
    settings = kind().get_params()
    for name in ("masker", "confounds", "site", "covariates"):
        assert settings.pop(name) is None
    # The masker says what is measured.
    assert settings | {"measure": None} == kind._model().get_params()


def test_an_external_cohort_is_matched_by_name_and_measure():
    study, other = (make_cohort(15, 8, modalities=("fdg",), random_state=k) for k in (0, 1))
    X, y = other.X.rename(index="{}x".format), other.y.rename(index="{}x".format)

    def auc(table):
        result = compare("stage", study.X, study.y, target=study.target, external=(table, y))
        return result.summary["auc"].item()

    assert auc(X) == auc(X.rename(columns=lambda name: name.removeprefix("fdg__")))
    with pytest.raises(ValueError, match="differ"):
        auc(X.rename(columns=lambda name: name.replace("fdg__", "tau__")))


def test_clinical_codes_are_categories_as_numbers_and_as_text():
    study = make_cohort(15, 8)
    codes = np.resize([33, 34, 44, 33], 60)
    X = study.X.assign(confound__age=study.participants["age"], clinical__apoe=codes)
    model = adjusted(StageTransferClassifier(study.target), ["confound__age"], None, X.columns[-1:])
    expected = model.fit(X, study.y).predict_risk(X)
    for table in (X, X.astype({"clinical__apoe": str})):
        found = StageTransferClassifier(study.target).fit(table, study.y).predict_risk(table)
        np.testing.assert_allclose(found, expected)
