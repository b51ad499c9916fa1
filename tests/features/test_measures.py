"""A measure is known or stated, and never guessed where a guess can mislead."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nimdtl import StageTransferClassifier, compare
from nimdtl._features import Provenance, column_measures
from nimdtl.cli import main
from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort
from nimdtl.exceptions import SignatureWarning

STUDY = make_cohort(8)
TARGET, VOLUMES = STUDY.target, STUDY.X
RATIOS = VOLUMES / STUDY.healthy


def fitted(X, y=STUDY.y, target=TARGET, **settings):
    with warnings.catch_warnings(action="error"):
        return StageTransferClassifier(target, **settings).fit(X, y)


@pytest.mark.parametrize(
    ("X", "stated", "measure", "has_signature"),
    [
        (VOLUMES, None, "volume", True),
        (VOLUMES * 1000, None, "volume", True),
        (VOLUMES / 1500, None, "volume", True),
        (RATIOS.add_prefix("gm__"), None, "density", True),
        (RATIOS.add_prefix("FDG__"), None, "fdg", True),
        (RATIOS.add_suffix("_thickness"), None, "thickness", True),
        (RATIOS, "fdg", "fdg", True),
        (RATIOS.add_suffix("_SUVR"), "fdg", "fdg", True),
        (RATIOS.add_suffix("_SUVR").add_prefix("amyloid__"), "fdg", "amyloid", True),
        (RATIOS, "tau", "tau", True),
        (VOLUMES.add_prefix("csf__"), None, "fluid", False),
        (VOLUMES.add_prefix("wm__").add_suffix("_volume"), None, "white matter", False),
    ],
)
def test_a_known_measure_gets_its_own_signature(X, stated, measure, has_signature):
    model = fitted(X, measure=stated)
    assert set(model.measures_) == {measure}
    assert model.signature_ == ("alzheimer" if has_signature else None)


@pytest.mark.parametrize(
    "X",
    [
        RATIOS,
        2.5 * RATIOS,
        5000 * RATIOS,
        RATIOS.add_suffix("_SUVR"),
        VOLUMES.add_suffix("_SUVR"),
        (VOLUMES - VOLUMES.mean()) / VOLUMES.std(),
    ],
)
def test_an_unknown_measure_gets_none_and_says_so(X):
    with pytest.warns(SignatureWarning, match="measure"):
        model = StageTransferClassifier(TARGET).fit(X, STUDY.y)
    assert (set(model.measures_), model.signature_) == ({"unknown"}, None)
    np.testing.assert_array_equal(model.coef_, fitted(X, signature=None).coef_)


def test_compare_tells_a_model_behind_a_scaler_the_measure():
    cohort = read_cohort(STUDY.participants, diagnosis="diagnosis", features={"fdg": RATIOS})
    plain = cohort.X.rename(columns=lambda name: name.removeprefix("fdg__"))
    model = make_pipeline(
        StandardScaler().set_output(transform="pandas"), StageTransferClassifier()
    )
    for given, stated in (((cohort,), None), ((plain, cohort.y), "fdg")):
        result = compare({"m": model}, *given, target=TARGET, measure=stated, cv=2)
        assert "Measures: fdg (102). Signature: Alzheimer's." in result.notes


def test_a_misspelt_measure_is_refused():
    with pytest.raises(ValueError, match="`measure`"):
        fitted(VOLUMES, measure="FDG-PET")


def test_the_level_of_tau_is_kept_and_that_of_fdg_is_not():
    ill = STUDY.y.isin(["pMCI", "AD"]).to_numpy()[:, None]
    X = RATIOS * np.where(ill, 1.5, 1)
    assert len(fitted(X, measure="fdg").representation_.levels) == 1
    assert len(fitted(X, measure="tau").representation_.levels) == 0


@pytest.mark.parametrize(
    ("names", "signature", "used"),
    [
        (("CN", "AD"), "auto", "alzheimer"),
        ((0, 0.5), "auto", "alzheimer"),
        (("control", "HD"), None, None),
        (("control", "HD"), "alzheimer", "alzheimer"),
    ],
)
def test_another_disease_gets_the_signature_only_if_asked(names, signature, used):
    y = pd.Series(np.tile(names, 16))
    assert fitted(VOLUMES.reset_index(drop=True), y, names, signature=signature).signature_ == used


@pytest.mark.parametrize("names", [("control", "HD"), ("control", "PD-MCI")])
def test_unknown_diagnoses_get_no_signature_and_a_warning(names):
    with pytest.warns(SignatureWarning, match="--signature"):
        model = StageTransferClassifier(names).fit(VOLUMES, np.tile(names, 16))
    assert model.signature_ is None


@pytest.mark.parametrize(
    ("file", "measure"),
    [("ROI_neuromorphometrics_Vcsf.csv", "fluid"), ("ROI_neuromorphometrics_Vgm.csv", "volume")],
)
def test_a_tools_file_name_states_the_measure_and_x_keeps_it(file, measure, tmp_path):
    RATIOS.to_csv(tmp_path / file)
    cohort = read_cohort(STUDY.participants, diagnosis="diagnosis", features=tmp_path / file)
    assert set(cohort.provenance.measures.values()) == {measure}
    assert set(fitted(cohort.X).measures_) == {measure}


def test_real_volumes_are_known_by_their_values_and_thickness_is_not(real_data):
    volumes = pd.read_csv(real_data / "oasis1/volumes.csv", index_col=0)
    volumes.columns = volumes.columns.str.removesuffix(" VOLUME")
    thickness = pd.read_csv(real_data / "oasis1/thickness_ants.csv", index_col=0)
    for table, measure in ((volumes, "volume"), (thickness, "unknown")):
        assert set(column_measures(list(table), table.mean().to_numpy(), Provenance())) == {measure}


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ("--features x.csv", "unknown (102). Signature: none."),
        ("--features fdg=x.csv", "fdg (102). Signature: Alzheimer's."),
        ("--features fdg=x.csv --signature none", "fdg (102). Signature: none."),
    ],
)
def test_a_run_prints_its_measure_and_signature(options, line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    RATIOS.join(STUDY.y).to_csv("x.csv")
    assert main(f"fit x.csv --target sMCI pMCI --out m {options}".split()) == 0
    assert main(["predict", "m", *options.split()[:2], "--out", "p.tsv"]) == 0
    assert capsys.readouterr().out.count(line) == 2


def test_a_model_refuses_a_table_of_another_measure(tmp_path):
    model = fitted(RATIOS, measure="fdg")
    model.predict(RATIOS.add_prefix("fdg__"))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(RATIOS.add_prefix("tau__"))


def test_uptake_beside_volumes_is_not_a_volume():
    volumes = VOLUMES.add_suffix(" volume")
    names = [*volumes, *RATIOS]
    for scale in (1, 1000):
        found = column_measures(names, np.r_[scale * volumes.mean(), RATIOS.mean()], Provenance())
        assert found == 102 * ["volume"] + 102 * ["unknown"]


@pytest.mark.parametrize("scale", [1000, 1 / 1500])
def test_a_few_plain_columns_among_volumes_are_volumes(scale):
    names = ["Left-Hippocampus VOLUME", "Left-Amygdala VOLUME", "lh_entorhinal"]
    assert set(column_measures(names, scale * np.array([4, 1.5, 1.9]), Provenance())) == {"volume"}


def test_plain_volumes_are_found_beside_a_plain_thickness():
    means = {"Left-Hippocampus": 4000, "Left-Amygdala": 1500, "Left-Thalamus": 7000}
    means |= {"left.entorhinal": 3.2, "left.superior.frontal": 2.6}
    found = column_measures([*means], np.array([*means.values()]), Provenance())
    assert found == 3 * ["volume"] + 2 * ["unknown"]
    totals = np.array([7e3, 4e4, 1e6])
    found = column_measures(["Hippocampus", "Ventricles", "WholeBrain"], totals, Provenance())
    assert found == 3 * ["volume"]
