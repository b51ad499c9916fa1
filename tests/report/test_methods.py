import re

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from nimdtl import FDGMasker, GMMasker, MultimodalMasker, compare
from nimdtl.baselines import SVMClassifier
from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort
from nimdtl.report._methods import Methods


def text_of(result):
    return " ".join(Methods(result).paragraphs)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cv": 3, "n_repeats": 2}, "stratified 3-fold cross-validation, repeated 2 times"),
        ({"cv": "80/20"}, "80/20 split into training and test people"),
        ({"cv": "80/10/10"}, "into training, validation and test people"),
        ({"cv": "site", "site": "site", "columns": ["site"]}, "each of 2 sites, left out in turn"),
        ({"n_permutations": 3}, "rerun 3 times"),
    ],
)
def test_the_protocol_is_the_one_that_ran(run, settings, words):
    assert words in text_of(run("pooled", **settings))


def test_an_external_cohort_is_counted_apart(run):
    other = make_cohort(15, n_regions=8, random_state=1)
    external = other.X.rename(index="x{}".format), other.y.to_numpy()
    text = text_of(run("pooled", external=external))
    assert "The cohort had 160 people" in text
    assert "tested once on 30 people of another" in text
    assert "overlapping" not in text


def test_a_model_is_described_by_its_settings_and_not_by_its_name(run):
    models = {
        "svm": SVMClassifier(C=0.25),
        "mine": "logistic",
        "stage": make_pipeline(StandardScaler(), SVC(C=3)),
    }
    text = text_of(run(models, ["age"], confounds=["age"]))
    assert "“svm”, SVMClassifier(C=0.25)" in text
    assert "“mine”, logistic regression with C = 1" in text
    assert "“stage”, StandardScaler() then SVC(C=3), with the classifier trained on the" in text


def test_only_what_ran_is_cited_and_every_reference_is(run):
    methods = Methods(run(["lasso", "svm", "pooled"], ["site"], site="site"))
    text = " ".join(methods.paragraphs)
    assert set(map(int, re.findall(r"\[(\d+)\]", text))) == {*range(1, len(methods.references) + 1)}
    cited = [reference.split()[0].strip(",") for reference in methods.references]
    assert cited == ["Johnson", "Cheng", "DeLong", "Vickers", "Holm", "Haufe", "Pedregosa"]
    assert not re.search("ComBat|Holm|paired", text_of(run("svm")))


def test_maskers_are_described(scans):
    masker = MultimodalMasker({"gm": GMMasker(), "fdg": FDGMasker(reference="global")})
    result = compare(
        "pooled", scans[["gm", "fdg"]], scans["diagnosis"], target=("NC", "AD"), masker=masker, cv=2
    )
    text = text_of(result)
    assert re.search(r"grey-matter volume in 102 regions of the CerebrA atlas \[1\]", text)
    assert re.search(r"FDG-PET uptake in \d+ regions .*SUVR", text)


def test_the_transformations_signature_and_exclusions_are_those_of_the_run():
    study = make_cohort(20, modalities=("fdg", "amyloid"))
    people = study.participants.assign(diagnosis=study.y.mask(np.arange(80) < 3))
    cohort = read_cohort(people, diagnosis="diagnosis", features=study.X)
    text = text_of(compare("stage", cohort, target=study.target, cv=2))
    assert re.search(r"had 77 people.* 3 were excluded \(no diagnosis", text)
    assert "FDG-PET uptake and amyloid PET uptake values were log-transformed" in text
    assert re.search(
        r"log-transformed; [^;]*overall FDG-PET uptake[^;]*\d%[^;]*; all .*z-scored", text
    )
    assert "overall amyloid" not in text
    assert re.search("lower FDG-PET uptake in [^;]*precuneus.*higher amyloid PET uptake", text)
    assert "before the run" not in text
    plain = text_of(compare("stage", cohort, target=study.target, cv=2, signature=None))
    assert "signature was" not in plain
