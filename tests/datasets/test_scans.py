from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from nimdtl import AmyloidMasker, FDGMasker, GMMasker, TauMasker
from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort, write_scans


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    cohort = make_cohort(6, modalities=("gm", "fdg"), max_visits=2, missing_fdg=0.2)
    folder = tmp_path_factory.mktemp("study")
    return cohort, write_scans(cohort, folder), folder


def test_grey_matter_gives_back_the_table(written):
    cohort, study, _ = written
    volumes = GMMasker().set_output(transform="pandas").fit_transform(study["gm"].tolist())
    truth = cohort.X.filter(like="gm__").set_axis(volumes.columns, axis=1).set_axis(volumes.index)
    assert volumes.corrwith(truth).median() > 0.97
    assert volumes.corrwith(truth).filter(regex="Hippocampus|Amygdala|Entorhinal").min() > 0.9
    assert 3 < volumes["Left Hippocampus"].mean() < 5
    sides = (volumes / volumes.mean(), truth / truth.mean())
    left_minus_right = [side["Left Hippocampus"] - side["Right Hippocampus"] for side in sides]
    assert np.corrcoef(left_minus_right)[0, 1] > 0.9


def test_pet_gives_back_the_table_as_suvr(written):
    cohort, study, _ = written
    truth = cohort.X.filter(like="fdg__")
    assert study["fdg"].isna().tolist() == truth.isna().all(axis=1).tolist()
    assert study["fdg"].isna().any()
    suvr = FDGMasker().set_output(transform="pandas").fit_transform(study["fdg"].dropna().tolist())
    truth = truth.dropna()
    expected = truth["fdg__Left Precuneus"] / truth.filter(like="Cerebellum Gray").mean(axis=1)
    assert np.corrcoef(suvr["Left Precuneus"], expected)[0, 1] > 0.97


@pytest.mark.parametrize(
    ("masker", "region"), [(AmyloidMasker, "Left Precuneus"), (TauMasker, "Left Entorhinal")]
)
def test_deposits_rise_with_the_disease(masker, region, tmp_path):
    cohort = make_cohort((8, 0, 0, 8), modalities=masker.modality, best_auc=0.99)
    study = write_scans(cohort, tmp_path, voxel_size=6)
    suvr = masker().set_output(transform="pandas").fit_transform(study[masker.modality])
    means = suvr[region].groupby(study["diagnosis"]).mean()
    assert means["AD"] > 1.05 * means["NC"]


def test_the_folder_reads_as_a_study(written):
    _, study, folder = written
    read = read_cohort(
        folder / "participants.tsv", gm=folder / "gm", diagnosis="diagnosis", labels_for="all"
    )
    assert sorted(map(str, read.scans["gm"])) == sorted(study["gm"])
    assert read.ledger.empty
    assert nib.load(study["gm"].iloc[0]).header.get_zooms() == (4, 4, 4)
    assert pd.read_csv(folder / "participants.tsv", sep="\t")["age"].tolist() == list(study["age"])


def test_refusals(written, tmp_path):
    cohort, _, folder = written
    with pytest.raises(FileExistsError, match="empty folder"):
        write_scans(cohort, folder)
    with pytest.raises(ValueError, match="102 regions"):
        write_scans(make_cohort(1, 103), tmp_path)
    with pytest.raises(ValueError, match="voxel_size"):
        write_scans(cohort, tmp_path, voxel_size=1.5)
    assert not list(Path(tmp_path).iterdir())
