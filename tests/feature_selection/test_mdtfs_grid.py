import numpy as np

from nimdtl.feature_selection import penalty_grid
from nimdtl.feature_selection._mdtfs import MDTFSProblem

PROBLEM = MDTFSProblem(np.tile(np.eye(2), (2, 1, 1)), np.array([[3.0, 0], [4, 0]]), 50)


def test_the_papers_grid_has_1000_triples_one_step_apart():
    grid = penalty_grid(PROBLEM, np.array([0, np.nan, np.nan, np.nan]), "paper", ())
    assert np.unique(grid, axis=0).shape == (1000, 4)
    assert [np.unique(column).size for column in grid.T] == [1, 10, 10, 10]
    assert (np.count_nonzero(np.diff(grid, axis=0), axis=1) == 1).all()


def test_a_given_penalty_stays_and_the_other_takes_its_share():
    default = [(1, 0.4), (2, 0.4)]
    grid = penalty_grid(PROBLEM, np.array([0, 7, np.nan, np.nan]), "default", default)
    np.testing.assert_allclose(grid, [[0, 7, 0.1 * 8, 0.3 * 10]])
    grid = penalty_grid(PROBLEM, np.array([0, np.nan, np.nan, 0]), "default", default)
    np.testing.assert_allclose(grid, [[0, 1, 0.4 * 8, 0], [0, 2, 0.4 * 8, 0]])
