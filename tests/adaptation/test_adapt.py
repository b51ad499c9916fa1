import hashlib
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from nimdtl import (
    StageTransferClassifier,
    StageTransferDecoder,
    StageTransferSurvival,
    UnlikeTrainingError,
    adapt_model,
    load_model,
    save_model,
)
from nimdtl.adaptation import ancestry_of, norms_of, stage_scores, z_scores
from nimdtl.base._effects import region_effects
from nimdtl.baselines import make_model
from nimdtl.cli import main
from nimdtl.cohort import read_cohort
from nimdtl.confounds import ComBat, ConfoundRegressor, adjusted
from nimdtl.datasets import make_cohort
from nimdtl.decoding import region_contributions
from nimdtl.exceptions import ImpossibleValueWarning
from nimdtl.maskers import Making

TARGET = ("sMCI", "pMCI")
STORED = Path(__file__).parents[1] / "persistence" / "models"
GAINS = np.exp(np.random.default_rng(0).normal(-0.03, 0.1, 20))
ROUTES = {
    "plain": (lambda model: model, []),
    "confounds": (lambda model: adjusted(model, ["age", "sex"]), ["age", "sex"]),
    "combat": (lambda model: adjusted(model, site="site"), ["site"]),
    "both": (lambda model: adjusted(model, ["age"], "site"), ["age", "site"]),
    "own pipeline": (
        lambda model: make_pipeline(ComBat("site", ["age"]), ConfoundRegressor(["age"]), model),
        ["age", "site"],
    ),
}


def site(sizes, seed, columns=(), gains=1.0, **settings):
    study = make_cohort(sizes, 20, random_state=seed, age_effect=0.3, **settings)
    others = study.participants.assign(site="new") if seed else study.participants
    return (study.X * gains).join(others[list(columns)]), study.y


@pytest.fixture(scope="module")
def plain():
    return StageTransferClassifier(TARGET).fit(*site(150, 0))


@pytest.mark.parametrize("route", ROUTES)
def test_controls_undo_a_scanner(route, tmp_path):
    wrap, columns = ROUTES[route]
    model = wrap(StageTransferClassifier(TARGET)).fit(*site(150, 0, columns))
    adapt_model(model, *site((150, 0, 0, 0), 1, columns, GAINS), out=tmp_path / "new")
    new, (X, y) = load_model(tmp_path / "new"), site(150, 2, columns, GAINS)
    # The same people, had they been scanned at home.
    at_home = site(150, 2, columns)[0]
    if "site" in columns:
        at_home["site"] = model[0].sites_[0]
    assert np.abs(new.decision_function(X) - model.decision_function(at_home)).mean() < 0.25
    z = z_scores(new, X)
    assert 0.03 < (z[y == "NC"].abs() > 1.96).mean(axis=None) < 0.08
    rest = -new.decision_function(X) - region_contributions(new, X).sum(axis=1)
    assert np.ptp(rest) < 1e-9
    regions = list(X.columns[:20])
    weights = (region_effects(*one, regions=regions) for one in ((new, X), (model, at_home)))
    assert np.subtract(*(one["weight"] for one in weights)).abs().max() < 0.05
    [record] = ancestry_of(new)
    assert next(iter(record.furthest)) in X.columns[np.argsort(-np.abs(np.log(GAINS)))[:2]]
    shifts = np.log(GAINS) / np.log(X.loc[y == "NC", regions]).std()
    assert record.distance == pytest.approx(np.sqrt(np.mean(shifts**2)), rel=0.15)
    assert ancestry_of(model) == []


def test_the_sites_column_is_optional_but_binding():
    model = adjusted(StageTransferClassifier(TARGET), site="site").fit(*site(60, 0, ["site"]))
    X, y = site((20, 0, 0, 0), 1, ["site"])
    named, unnamed = adapt_model(model, X, y), adapt_model(model, X.drop(columns="site"), y)
    assert named.predict_risk(X) == pytest.approx(unnamed.predict_risk(X.drop(columns="site")))
    with pytest.raises(UnlikeTrainingError, match="site is empty or was not"):
        named.predict(X.assign(site="elsewhere"))
    with pytest.raises(ValueError, match="names 2 sites"):
        adapt_model(model, X.assign(site=["a", "b"] * 10), y)


def test_refusals(plain):
    X, y = site((20, 4, 4, 0), 1)
    with pytest.raises(ValueError, match="need 10 controls, and there are 9"):
        adapt_model(plain, *site((9, 4, 4, 0), 1))
    with pytest.raises(ValueError, match="there are 5"):
        adapt_model(plain, X[y == "NC"], groups=np.arange(20) // 4)
    for other in (X * 1000, X * 1.6):
        with pytest.raises(ValueError, match="same measure"):
            adapt_model(plain, other, y)
    with pytest.raises(ValueError, match="The model needs"):
        adapt_model(plain, X.iloc[:, 1:], y)
    X, y = site((0, 60, 60, 0), 1)
    with pytest.raises(ValueError, match="wrong way round"):
        adapt_model(plain, X, y.map({"sMCI": "pMCI", "pMCI": "sMCI"}))


def test_rows_are_still_checked_and_unknown_regions_are_not_trusted(plain):
    X, y = site((20, 0, 0, 0), 1, gains=GAINS)
    new = adapt_model(
        plain, X.assign(**{X.columns[0]: np.nan}), y.replace("NC", "HC"), controls="HC"
    )
    assert "count as not measured" in str(ancestry_of(new)[0])
    assert z_scores(new, X).iloc[:, 0].isna().all()
    with pytest.raises(UnlikeTrainingError):
        new.predict(X * 1000)
    with pytest.warns(ImpossibleValueWarning):
        new.predict(X.assign(**{X.columns[3]: 0.0}))


def test_a_failed_scan_is_left_out_but_many_are_refused(plain):
    X, _ = site((20, 0, 0, 0), 1)
    with pytest.warns(UserWarning, match=X.index[0]):
        new = adapt_model(plain, X.mul([0.1] + [1] * 19, axis=0))
    assert new.predict_risk(X) == pytest.approx(adapt_model(plain, X[1:]).predict_risk(X))
    assert "left out" in str(ancestry_of(new)[0])
    with pytest.raises(ValueError, match="3 of 20 rows"):
        adapt_model(plain, X.mul([0.1] * 3 + [1] * 17, axis=0))


def test_labels_recalibrate_once_and_leave_the_weights(plain):
    X, y = site((30, 30, 30, 0), 1, gains=GAINS)
    once = adapt_model(plain, X, y)
    twice = adapt_model(once, X, y)
    np.testing.assert_allclose(twice.predict_risk(X), once.predict_risk(X), atol=1e-9)
    np.testing.assert_allclose(once[-1].coef_, ancestry_of(once)[0].slope * plain.coef_)
    pd.testing.assert_frame_equal(stage_scores(twice), stage_scores(once))


@pytest.mark.parametrize("name", ["stage", "logistic"])
def test_labels_alone_recalibrate_at_the_models_own_prior(name):
    model = make_model(name, TARGET).fit(*site(100, 0))
    new = adapt_model(model, *site((0, 240, 60, 0), 1, gains=GAINS))
    X, _ = site((0, 300, 300, 0), 2, gains=GAINS)
    assert abs(model.predict_risk(X).mean() - 0.5) > 0.1
    assert new.predict_risk(X).mean() == pytest.approx(0.5, abs=0.04)
    assert norms_of(new) is None


@pytest.mark.parametrize("name", ["stage", "adjusted", "StageTransferDecoder"])
def test_a_file_of_version_1_takes_labels_only(name, tmp_path):
    study = make_cohort(20, n_regions=3, modalities=("gm", "fdg"), best_auc=0.95, random_state=1)
    X = (study.X / study.healthy).join(study.participants[["age", "sex"]])
    path = STORED / "v1" / f"{name}.nimdtl"
    with pytest.raises(ValueError, match="no norms"):
        adapt_model(path, X[study.y == "NC"])
    adapt_model(path, X, study.y, out=tmp_path / "new")
    [record] = ancestry_of(load_model(tmp_path / "new"))
    assert (record.n_controls, record.n_positive) == (0, 20)
    assert "no norms" in str(record)


def test_command_records_ancestry_and_no_ones_row(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed, gains in (("home", 0, 1), ("local", 1, GAINS)):
        X, y = site(30, seed, ["age", "site"], gains)
        X[["age", "site"][: 2 - seed]].join(y.str.lower() if seed else y).to_csv(f"{name}.csv")
        X.iloc[:, :20].to_csv(f"{name}_regions.csv")
    task = "--target sMCI pMCI --confounds age --site site"
    assert not main(f"fit home.csv --features home_regions.csv {task} --out 0".split())
    local = "local.csv --features local_regions.csv"
    assert not main(f"adapt 0 {local} --out 1".split())
    assert "In 30 local controls" in capsys.readouterr().out
    assert not main(f"adapt 1 {local} --controls nc --out 2".split())
    assert not main(f"predict 2 {local} --out p.tsv".split())
    assert pd.read_csv("p.tsv", sep="\t")["risk"].notna().all()
    parents = [hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in "01"]
    assert [one.parent for one in ancestry_of(load_model("2"))] == parents
    with zipfile.ZipFile("1") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(person.encode() in content for person in X.index)
    values = X.iloc[:, :20].to_numpy().ravel()
    assert not any(value.tobytes() in content for value in [*values, *np.log(values)])


def test_time_to_conversion_is_adapted_on_controls(tmp_path):
    X, y = site(100, 0, ["age"])
    cdr = y.map({"NC": 0, "sMCI": 0.5, "pMCI": 0.5, "AD": 1})
    months = np.random.default_rng(0).uniform(6, 36, len(y)) + 24 * (y == "sMCI")
    outcome = pd.DataFrame({"diagnosis": cdr, "months": months, "event": 1 * (y == "pMCI")})
    model = adjusted(StageTransferSurvival(0.5), ["age"]).fit(X, outcome)
    local = site((100, 0, 0, 0), 1, ["age"], GAINS)[0]
    adapt_model(model, local, np.zeros(100), out=tmp_path / "new")
    new, (there, _) = load_model(tmp_path / "new"), site(50, 2, ["age"], GAINS)
    expected = model.predict_risk(site(50, 2, ["age"])[0], 24)
    before, after = (np.abs(one.predict_risk(there, 24) - expected).mean() for one in (model, new))
    assert after < 0.04 < before
    assert z_scores(new, local).to_numpy().std() == pytest.approx(1, abs=0.1)


def test_decoder(scans, tmp_path):
    cohort = read_cohort(scans, diagnosis="diagnosis", gm="gm", confounds=["age"])
    decoder = StageTransferDecoder(target=TARGET).fit(cohort)
    home = decoder.making_["gm"]
    blurred = [*home.appearance[:3], 2 * home.appearance[3]]
    decoder.making_ = {"gm": Making(pipeline="other", appearance=blurred) | home}
    with pytest.raises(ValueError, match=r"sharper|other"):
        decoder.predict(cohort)
    save_model(adapt_model(decoder, cohort), tmp_path / "new")
    new = load_model(tmp_path / "new")
    assert new.predict_risk(cohort).shape == (80,)
    table, in_target = new.features(cohort), cohort.y.isin(TARGET).to_numpy()
    direct = region_effects(new.estimator_, table, in_target, regions=list(new.regions_.index))
    for column in ("weight", "pattern"):
        size = direct[column].abs().max()
        assert (new.regions_[column] - direct[column]).abs().max() < 0.1 * size
    assert z_scores(new, cohort).shape == (80, 102)
    decoder.making_ = {"gm": Making(modulation="unmodulated") | home}
    with pytest.raises(ValueError, match="training scans were unmodulated"):
        adapt_model(decoder, cohort)


def test_a_scanner_among_the_confounds_asks_for_a_fit_with_the_site():
    home, local = make_cohort(30, 10), make_cohort(30, 10, random_state=1)
    X, new = home.X.assign(scanner=["A", "B"] * 60), local.X.assign(scanner="C")
    model = adjusted(StageTransferClassifier(TARGET), ["scanner"]).fit(X, home.y)
    with pytest.raises(ValueError, match=r"again with 'scanner' in `site` \(--site\)"):
        adapt_model(model, new, local.y)
    assert ancestry_of(adapt_model(model, new.assign(scanner="A"), local.y))[0].n_controls == 30
    model = adjusted(StageTransferClassifier(TARGET), site="scanner").fit(X, home.y)
    assert ancestry_of(adapt_model(model, new, local.y))[0].n_controls == 30
