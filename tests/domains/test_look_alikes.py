import numpy as np
import pandas as pd
import pytest

from nimdtl import compare
from nimdtl._results import UNSEARCHED
from nimdtl.datasets import make_cohort
from nimdtl.domains import find_look_alikes, measurements, person_codes


def joined(X):
    return find_look_alikes(measurements(X)).join(np.arange(len(X)))


@pytest.mark.parametrize(("size", "n_regions"), [(5, 116), (40, 60), (40, 300)])
def test_visits_are_joined_to_their_person(size, n_regions):
    cohort = make_cohort(size, n_regions, max_visits=4, random_state=1000)
    assert list(joined(cohort.X)) == list(pd.factorize(cohort.groups)[0])


def test_whole_numbers_and_a_missing_modality_hide_no_repeat():
    cohort = make_cohort(40, modalities=("gm", "fdg"), max_visits=2, random_state=1000)
    X = np.round(1000 * cohort.X.to_numpy())
    X[::3, X.shape[1] // 2 :] = np.nan
    X[:, 0], X[:, 1] = np.nan, 7
    pairs, people = find_look_alikes(X), np.asarray(cohort.groups)
    assert (people[pairs.row] == people[pairs.earlier]).all()
    assert len(pairs.row) >= 0.95 * (len(people) - len(set(people)))


@pytest.mark.parametrize("n_regions", [3, 14, 25, 200])
@pytest.mark.parametrize("size", [2, 4, 100])
def test_strangers_stay_apart(size, n_regions):
    X = make_cohort(size, n_regions, n_sites=2, site_effect=2, random_state=1000).X
    pairs = find_look_alikes(measurements(X))
    assert len(pairs.row) <= 0.01 * len(X)
    assert not pairs.are_many(len(X))


def test_a_scanner_makes_no_likeness_and_hides_no_rescan():
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(50), 6)
    X = random.normal(size=(300, 40)) + 1.5 * random.normal(size=(50, 40))[site]
    X[1::30] = X[::30] + random.normal(0, 0.1, (10, 40))
    assert len(find_look_alikes(X).row) > 100
    pairs = find_look_alikes(X, site=site)
    assert {(k + 1, k) for k in range(0, 300, 30)} <= set(
        zip(pairs.row, pairs.earlier, strict=True)
    )
    assert len(pairs.row) < 20


def test_strangers_at_small_sites_are_a_fair_external_cohort():
    cohort = make_cohort(45, 30, site_effect=1, n_sites=30, random_state=1000)
    X, y, own = cohort.X.join(cohort.participants["site"]), cohort.y, np.arange(180) % 3 > 0
    settings = {"target": cohort.target, "site": "site", "external": (X[~own], y[~own])}
    assert len(compare(["target-only"], X[own], y[own], **settings).look_alikes) < 10


def test_look_alikes_share_a_fold_and_are_counted_apart():
    cohort = make_cohort(10, 30, random_state=1000)
    X = pd.concat([cohort.X, cohort.X * 1.001]).set_axis(pd.RangeIndex(80, name="participant_id"))
    result = compare(["target-only"], X, np.tile(cohort.y, 2), target=cohort.target, cv=2)
    assert result.folds["n_test"].groupby(result.folds["repeat"]).sum().unique().tolist() == [40]
    folds = result.predictions.groupby([result.predictions["row"] % 40, "repeat"])["fold"]
    assert set(folds.nunique()) == {1}


@pytest.mark.parametrize(("n_regions", "is_said"), [(19, True), (20, False)])
def test_it_is_said_where_no_search_was_possible(n_regions, is_said):
    cohort = make_cohort(10, n_regions, random_state=1000)
    notes = compare(["target-only"], cohort.X, cohort.y, target=cohort.target, cv=2).notes
    assert any(UNSEARCHED[0] in note for note in notes) == is_said


def test_equal_rows_are_copies_only_where_chance_is_out_of_the_question():
    random = np.random.default_rng(0)
    volumes = random.integers(2000, 9000, (100, 6)).astype(float)
    volumes[3, 0] = np.nan
    assert list(joined(np.vstack([volumes, volumes[:5]]))) == [*range(100), *range(5)]
    scores = random.integers(4, size=(500, 5))
    assert joined(scores).max() == 499
    assert joined(np.vstack([volumes, np.full((3, 6), np.nan)])).max() == 102


def test_ids_that_hold_a_visit_name_one_person():
    ids = ["P07a", "P07b", "P08a", "P08b", "sub-1_ses-1_T1w", "sub-1_ses-2_T1w"]
    assert list(person_codes(ids, 6)) == [0, 0, 1, 1, 2, 2]


def test_real_rescans_are_found(real_data):
    table = pd.read_csv(real_data / "oasis1/thickness_ants.csv").sample(frac=1, random_state=0)
    groups = pd.Series(joined(table)).groupby(table["Subject"].str[:9].to_numpy())
    assert (groups.size() == 2).sum() == 20
    assert ((groups.size() == 2) & (groups.nunique() == 1)).sum() >= 19


@pytest.mark.parametrize("name", ["oasis1/volumes.csv", "ixi_thickness/IXI_aparc_thickness.csv"])
def test_real_strangers_stay_apart(real_data, name):
    values = measurements(pd.read_csv(real_data / name, index_col=0))
    pairs = find_look_alikes(values)
    assert len(pairs.row) < 0.01 * len(values)
    assert not pairs.are_many(len(values) // 2)
