import html
import re
from base64 import b64decode
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.dummy import DummyClassifier
from sklearn.svm import SVC

from nimdtl import compare
from nimdtl.cohort import read_cohort
from nimdtl.plotting import Effects, layers_of

MARKUP = "</script><b>$\\bad{$"


def words_of(report):
    visible = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", str(report))
    return " ".join(html.unescape(visible).split())


@pytest.fixture(scope="module")
def result(run):
    ledger = pd.DataFrame({"participant_id": ["s1", "s2"], "reason": "no scan", "detail": MARKUP})
    settings = {"confounds": ["age", "sex"], "site": "site", "ledger": ledger}
    result = run({"stage": "stage", MARKUP: "ot"}, ["age", "sex", "site"], **settings)
    result.notes.append(MARKUP)
    result.settings["simulated"] = True
    return result


@pytest.fixture(scope="module")
def report(result):
    return result.generate_report()


def test_the_page_states_the_results(result, report, cohort):
    words = words_of(report)
    auc, low, high = result.summary.loc["stage", ["auc", "auc_low", "auc_high"]]
    assert words.index("simulated") < words.index(f"AUC {auc:.2f} (95% CI {low:.2f} to {high:.2f})")
    ill = cohort.participants[cohort.y == "pMCI"]
    age, women = f"{ill['age'].mean():.1f} ± {ill['age'].std():.1f}", (ill["sex"] == "F").sum()
    assert f"pMCI target, positive 40 40 {age} F: {women}, M: {40 - women}" in words
    assert "no scan 2 Each person, visit and file is listed in ledger.tsv" in words
    assert MARKUP in words
    assert "s2" not in words.split()
    for row in result.subgroups.query("model == 'stage'").itertuples():
        assert (
            f"{row.variable}: {row.level} {row.n_negative} {row.n_positive} {row.auc:.2f}" in words
        )


def test_the_page_links_to_nothing_outside(report):
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#"]+)"', str(report))} == {"data:"}
    assert not re.search(r"https?://|fetch\(|@import", str(report))


def test_the_page_is_short_and_its_figures_are_valid_and_untitled(report):
    unfolded = re.sub(r"(?s)</summary>.*?</details>", "", str(report))
    assert len(words_of(unfolded).split()) < 1500
    assert "<b>" not in str(report)
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', str(report))
    assert len(images) == str(report).count("<img ") == 5
    for image in images:
        assert "sMCI vs pMCI" not in "".join(ElementTree.fromstring(b64decode(image)).itertext())


def test_the_users_pyplot_is_left_alone(run):
    result = run(SVC(), cv="80/10/10")
    plain = str(result.generate_report())
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        figure = pyplot.figure()
        settings, numbers = dict(matplotlib.rcParams), pyplot.get_fignums()
        assert str(result.generate_report()) == plain
        assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (settings, numbers)
        assert pyplot.gcf() is figure
        assert not figure.axes
        pyplot.close(figure)
    assert "The same on the validation people" in plain


def test_one_unnamed_column_and_a_model_that_learns_nothing(cohort):
    y = cohort.y.map({"NC": 0, "sMCI": 1, "pMCI": 2, "AD": 3}).to_numpy(int)
    result = compare(DummyClassifier(), cohort.X.to_numpy()[:, :1], y, target=(0, [1, 2]), cv=2)
    words = words_of(result.generate_report())
    assert "distinguishes class 1+2 from class 0" in words
    assert "There are no brain maps" in words
    assert not re.search(r"\bnan\b", words)


def test_clinical_scores_alone(cohort):
    X = cohort.X.iloc[:, :1].set_axis(["clinical__MMSE"], axis=1)
    words = words_of(compare("svm", X, cohort.y, target=cohort.target, cv=2).generate_report())
    assert "were MMSE, as clinical data." in words
    assert "Regions" not in words


def test_freesurfer_volumes_are_painted_where_they_match(real_data):
    folder = real_data / "oasis1"
    cohort = read_cohort(
        folder / "participants.csv", diagnosis="CDR", features=folder / "volumes.csv"
    )
    result = compare("stage", cohort.X, cohort.y, target=(0, 0.5), cv=3, ledger=cohort.ledger)
    page = str(result.generate_report())
    [layer] = layers_of(Effects.of(result)).values()
    image, names = layer.map("pattern").paint().get_fdata(), layer.atlas.lut.set_index("name")
    labels = np.asarray(layer.atlas.labels_img.dataobj)
    pattern = {name: image[labels == label][0] for name, label in names["index"].items()}
    assert pattern["Left Hippocampus"] < -0.3 < 0.2 < pattern["Left Inferior Lateral Ventricle"]
    assert pattern["Left Precuneus"] == 0
    assert re.search(r"Not in any map: .*Left-Cerebral-Cortex VOLUME", page)
    assert "distinguishes CDR 0.5 from CDR 0 better than chance" in words_of(page)
    assert "not in the participants table 215" in words_of(page)
