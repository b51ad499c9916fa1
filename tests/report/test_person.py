import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nimdtl import (
    StageTransferClassifier,
    StageTransferSurvival,
    adapt_model,
    load_model,
    save_model,
)
from nimdtl._records import read_table
from nimdtl.adaptation import z_scores
from nimdtl.baselines import PooledClassifier
from nimdtl.cli import main
from nimdtl.cohort import label_progression, read_cohort
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort, make_visits, write_scans
from nimdtl.decoding import region_contributions
from nimdtl.report._person import page_names
from nimdtl.report._person_parts import describe_columns
from nimdtl.workflows import fit_cohort, predict_cohort

STORED = Path(__file__).parents[1] / "persistence" / "models"


def text_of(path):
    body = path.read_text("utf-8").split("<body>")[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def table_of(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.fixture(scope="module")
def study():
    return make_cohort(60, n_regions=14, age_effect=0.5)


@pytest.fixture(scope="module")
def people(study):
    return study.X.add_suffix(" volume").join(study.participants[["age", "sex"]])


@pytest.fixture(scope="module")
def model(study, people):
    return adjusted(StageTransferClassifier(study.target), ["age", "sex"]).fit(people, study.y)


def write(model, rows, folder, **options):
    return predict_cohort(model, rows, features=rows, pages=folder, **options)[0]


def test_a_page_says_what_the_model_says(model, study, people, tmp_path):
    controls, name = people[study.y == "NC"], "Left Hippocampus volume"
    row = controls.drop(columns="sex").median().to_frame("P1").T.assign(sex="F")
    row = row.rename_axis("participant_id").assign(**{name: 0.8 * controls[name].mean()})
    write(model, row, tmp_path, prevalence=0.1)
    page = text_of(tmp_path / "P1.html")

    probability = expit(logit(model.predict_risk(row)[0]) + logit(0.1))
    listed = table_of(tmp_path / "pages.tsv").loc["P1"]
    assert listed["probability"] == pytest.approx(probability)
    assert f"pMCI rather than sMCI {probability:.0%}" in page
    assert "10% of such people are pMCI, the prevalence that was given" in page
    z = z_scores(model, row)
    pd.testing.assert_frame_equal(table_of(tmp_path / "z_scores.tsv"), z, check_index_type=False)
    share = min(norm.sf(z.loc["P1", name]), 0.99)
    assert f"left hippocampus {row[name].item():.4g} smaller than {share:.0%} of controls" in page
    effects = region_contributions(model, row).filter(like="Hippocampus").to_numpy().sum()
    assert re.search(rf"hippocampus volume, both sides .{{20}} × {np.exp(effects):.2f}", page)
    assert "age, sex were removed from all other values, and not used" in page
    assert "Adjusted for: age, sex. Not adjusted for: head size." in page
    assert "For research only" in page
    assert re.findall('(?:src|href)="(.{5})', (tmp_path / "P1.html").read_text()) == ["data:"] * 2


def test_clinical_drivers_have_their_values(study, tmp_path):
    rng, ill = np.random.default_rng(0), study.y.isin(["pMCI", "AD"])
    table = study.participants.assign(
        MMSE=np.round(27 - 4 * ill + rng.uniform(-3, 3, len(ill))),
        APOE=np.where(rng.random(len(ill)) < 0.1 + 0.8 * ill, "e4", "none"),
    )
    cohort = read_cohort(table, diagnosis="diagnosis", features=study.X, clinical=["MMSE", "APOE"])
    model, _ = fit_cohort(cohort, target=study.target)
    predict_cohort(model, table[:1].assign(MMSE=21, APOE="none"), features=study.X, pages=tmp_path)
    page = text_of(tmp_path / f"{table.index[0]}.html")
    assert float(re.search(r"MMSE 21 × (\S+)", page)[1]) > 1
    assert "MMSE: 21 · APOE: none" in page
    assert float(re.search(r"APOE none × (\S+)", page)[1]) < 1


def test_an_ill_person_stands_above_the_controls_whichever_class_sorts_last(tmp_path):
    study = make_cohort(40, n_regions=14, best_auc=0.95)
    ill = study.X[study.y == "AD"].mean().to_frame("P1").T.rename_axis("participant_id")
    for target in [("NC", "AD"), ("NC", "pMCI")]:
        model = StageTransferClassifier(target).fit(study.X, study.y)
        predict_cohort(model, features=ill, pages=tmp_path, overwrite=True)
        page = text_of(tmp_path / "P1.html")
        assert "NC (40) over 99%" in page
        assert 30 < int(re.search(r"AD \(40\) (\d+)%", page)[1]) < 70
        assert "Not adjusted for: age, sex, head size" in page


def test_a_refused_row_has_its_cause_and_no_number_and_gaps_are_named(model, people, tmp_path):
    rows = people[:2].copy()
    rows.iloc[0, :14] *= 1000
    rows.iloc[1, [0, 14]] = np.nan
    cause = write(model, rows, tmp_path)["refused"].iloc[0]
    refused, kept = (text_of(tmp_path / f"{name}.html") for name in rows.index)
    assert cause in refused
    assert "%" not in refused.replace(cause, "")
    assert table_of(tmp_path / "z_scores.tsv").iloc[0].isna().all()
    assert "1 of the model's 14 values was missing" in kept
    assert "taken as the training average: age" in kept
    assert "Adjusted for: sex. Not adjusted for: age, head size." in kept


def test_ids_and_labels_stay_text(tmp_path):
    study = make_cohort(12, n_regions=3)
    X = study.X.set_axis(["<i>a</i>", "=b", "$c$"], axis=1)
    y = study.y.replace({"sMCI": "<u>"})
    model = StageTransferClassifier(("<u>", "pMCI"), ["NC", "<u>", "pMCI", "AD"]).fit(X, y)
    ids = ["<b>", "=1+1", "../x", "CON", "é"]
    rows = X[:5].set_axis(pd.Index(ids, name="participant_id"))
    predict_cohort(model, features=rows, pages=tmp_path / "pages")
    assert [path.name for path in tmp_path.iterdir()] == ["pages"]
    for name in ("pages.tsv", "z_scores.tsv"):
        assert not re.search("(^|\t)=", (tmp_path / "pages" / name).read_text("utf-8"), re.M)
    listed = read_table(tmp_path / "pages" / "pages.tsv")
    assert sorted(listed["participant_id"]) == sorted(ids)
    for person, name in listed[["participant_id", "page"]].to_numpy():
        source = (tmp_path / "pages" / name).read_text("utf-8")
        assert f"<h1>{html.escape(person)}</h1>" in source
        assert not re.search("<[iu]>", source)


def test_file_names_are_safe_and_distinct_in_any_case():
    ids = ["ab", "AB", "a/b", "a-b", "a b", "..", "", "nul", "x" * 300, "x" * 301, "甲", "乙"]
    names = list(page_names(pd.Index(ids)).values())
    assert len({name.lower() for name in names}) == len(names)
    assert all(re.fullmatch(r"\w[\w~-]{0,99}\.html", name, re.ASCII) for name in names)
    assert [name for name in names if "~" not in name] == ["a-b.html"]


@pytest.mark.parametrize(
    ("column", "measure", "z", "expected"),
    [
        ("gm__Left Hippocampus", "volume", -2.06, "left hippocampus: smaller than 98%"),
        ("fdg__Left Precuneus", "fdg", -1.645, "left precuneus: lower uptake than 95%"),
        ("rh_entorhinal_thickness", "thickness", -9, "right entorhinal: thinner than 99%"),
        ("Left-Lateral-Ventricle", "volume", 1, "left lateral ventricle: larger than 84%"),
        (
            "gm__Left Lateral Ventricle",
            "volume",
            -1,
            "left lateral ventricle: less grey matter than 84%",
        ),
        ("ROI 7", "unknown", 1, "ROI 7: higher than 84%"),
    ],
)
def test_words_follow_the_measure(column, measure, z, expected):
    words = describe_columns({column: measure}, "")[column]
    assert f"{words.name}: {words.against_controls(z)}" == f"{expected} of controls"


def test_only_earlier_pages_are_replaced(model, people, tmp_path):
    first, second = people.index[:2]
    write(model, people[:1], tmp_path)
    with pytest.raises(FileExistsError, match=r"`pages`.*`overwrite`"):
        write(model, people[1:2], tmp_path)
    (tmp_path / "notes.html").write_text("mine")
    write(model, people[1:2], tmp_path, overwrite=True)
    assert {path.stem for path in tmp_path.glob("*.html")} == {"notes", second}
    (tmp_path / f"{first}.html").write_text("mine")
    with pytest.raises(FileExistsError, match="did not write it"):
        write(model, people[:1], tmp_path, overwrite=True)
    with pytest.raises(NotADirectoryError, match="--pages"):
        write(model, people[:1], tmp_path / "notes.html")


def test_a_model_without_a_posterior_has_a_page(study, tmp_path):
    model = PooledClassifier(study.target).fit(study.X, study.y)
    save_model(model, tmp_path / "model")
    study.X[:1].to_csv(tmp_path / "new.csv")
    words = ["predict", tmp_path / "model", "--features", tmp_path / "new.csv", "--pages", tmp_path]
    assert main([*map(str, words), "--n-jobs", "1"]) == 0
    page = text_of(tmp_path / f"{study.X.index[0]}.html")
    assert f"rather than sMCI {model.predict_risk(study.X[:1])[0]:.0%}" in page


def test_a_file_of_version_1_gives_what_it_can(tmp_path):
    model = load_model(STORED / "v1" / "stage.nimdtl")
    rows = pd.read_csv(STORED / "rows.csv")[model.feature_names_in_][:1]
    rows.index = pd.Index(["P1"], name="participant_id")
    features = {
        name: rows.filter(like=f"{name}__").rename(columns=lambda one: one.split("__")[1])
        for name in ("gm", "fdg")
    }
    with pytest.warns(UserWarning, match="prevalence"):
        predict_cohort(model, features=features, pages=tmp_path)
    page = text_of(tmp_path / "P1.html")
    assert f"{model.predict_risk(rows)[0]:.0%}" in page
    for part in ("only a convention", "holds no norms", "What drove the score"):
        assert part in page
    assert not (tmp_path / "z_scores.tsv").exists()


def test_a_model_of_time_gives_a_curve(study, tmp_path):
    timed = {"diagnosis": "baseline", "at_risk": "MCI", "time": "months", "event": "progressed"}
    cohort = read_cohort(label_progression(make_visits(study)), features=study.X, **timed)
    model = StageTransferSurvival("MCI").fit(cohort.X, cohort.outcome)
    row = study.X[-1:]
    predict_cohort(model, features=row, pages=tmp_path, months=[30])
    risk, listed = model.predict_risk(row, 30)[0], table_of(tmp_path / "pages.tsv").iloc[0]
    assert listed["probability_30"] == pytest.approx(risk)
    page = tmp_path / listed["page"]
    assert f"30 months {risk:.0%}" in text_of(page)
    points = re.findall('<polyline points="(.*?)"', page.read_text("utf-8"))[1]
    across, down = np.array([point.split(",") for point in points.split()], float).T
    drawn = 1 - np.interp(100 * 30 / model.follow_up_, across, down) / 100
    assert drawn == pytest.approx(risk, abs=0.01)
    first = cohort.times.query("event == 1")["months"].min()
    assert f"converted before month {first:.3g}" in text_of(page)


def test_visits_share_a_page_and_only_those_with_mci_get_a_risk(real_data, tmp_path):
    visits = real_data / "oasis2" / "oasis_longitudinal.csv"
    volumes = visits.with_name("oasis_longitudinal_hippocampus.csv")
    timed = {"diagnosis": "baseline", "at_risk": "MCI", "time": "months", "event": "progressed"}
    cohort = read_cohort(label_progression(visits), features=volumes, confounds=["Age"], **timed)
    rows = pd.read_csv(visits).query("`Subject ID` in ['OAS2_0014', 'OAS2_0018']")
    rows["EXAMDATE"] = pd.Timestamp("2001-01-01") + pd.to_timedelta(rows["MR Delay"], "D")
    predict_cohort(fit_cohort(cohort)[0], rows, features=volumes, pages=tmp_path)
    demented, converter = (text_of(path) for path in sorted(tmp_path.glob("*.html")))
    assert rows["CDR"].tolist() == [0.5, 1, 0, 0, 0.5]
    listed = table_of(tmp_path / "pages.tsv")
    assert listed["probability_24"].isna().tolist() == [0, 1, 1, 1, 0]
    assert listed["diagnosis_outside_model"].dropna().tolist() == ["dementia", "CN", "CN"]
    assert "No probability is given" in demented
    assert "2002-05-20" in demented
    assert "converting from MCI to dementia" in converter
    assert "not used" not in converter
    z = table_of(tmp_path / "z_scores.tsv").loc["OAS2_0018", "LeftHippoVol"]
    assert " ".join(map("{:+.1f}".format, z)).replace("-", "−") in converter


def test_coded_diagnoses_are_named_after_their_column(study, tmp_path):
    table = pd.DataFrame({"CDR": study.y.map({"NC": 0, "sMCI": 0, "pMCI": 0.5, "AD": 1})})
    model, _ = fit_cohort(read_cohort(table, diagnosis="CDR", features=study.X), target=(0, 0.5))
    predict_cohort(model, features=study.X[:1], pages=tmp_path)
    page = text_of(tmp_path / f"{study.X.index[0]}.html")
    assert "Probability of CDR 0.5 rather than CDR 0" in page
    assert "CDR 1 (60)" in page
    assert "class " not in page


def test_a_pipeline_must_keep_the_names(study, tmp_path):
    model = make_pipeline(StandardScaler(), StageTransferClassifier(study.target))
    with pytest.raises(ValueError, match="set_output"):
        predict_cohort(model.fit(study.X, study.y), features=study.X[:1], pages=tmp_path)
    model.set_output(transform="pandas").fit(study.X, study.y)
    predict_cohort(model, features=study.X[:1], pages=tmp_path)
    assert "hippocampus" in text_of(tmp_path / f"{study.X.index[0]}.html")


def test_an_adapted_model_says_so(model, study, people, tmp_path):
    local = people[study.y == "NC"].rename(index="local-{}".format)
    write(adapt_model(model, local, ["NC"] * 60), people[-1:], tmp_path)
    assert "new site, with 60 controls" in text_of(tmp_path / f"{people.index[-1]}.html")


def test_scans_get_a_picture_for_each_modality_and_a_bad_one_a_page(tmp_path):
    scans = write_scans(make_cohort(10, modalities=("gm", "fdg")), tmp_path, voxel_size=6)
    folders = {name: tmp_path / name for name in ("gm", "fdg")}
    cohort = read_cohort(tmp_path / "participants.tsv", diagnosis="diagnosis", **folders)
    model, _ = fit_cohort(cohort, target=("sMCI", "pMCI"))
    Path(scans["gm"].iloc[1]).write_bytes(b"broken")
    predict_cohort(model, scans[["age"]][:2], pages=tmp_path / "pages", **folders)
    good, bad = (tmp_path / "pages" / f"{name}.html" for name in scans.index[:2])
    assert good.read_text("utf-8").count("<img") == 4
    assert text_of(good).count("The person's own") == 2
    assert re.search(r"grey matter volume (\d+) of \1 .* FDG-PET uptake (\d+) of \2", text_of(good))
    assert "No result bad gm scan" in text_of(bad)
