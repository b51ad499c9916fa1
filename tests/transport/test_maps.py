import numpy as np
import ot
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from nimdtl.transport import EntropicMap, LinearMap, NearestMap, solve_transport

X, MOVES, NEW = np.random.default_rng(0).normal(1, 1, size=(3, 30, 4))


def test_the_linear_map_is_a_ridge_regression():
    expected = Ridge(alpha=1.5 * 4).fit(X, MOVES).predict(NEW)
    np.testing.assert_allclose(LinearMap.fit(X, MOVES)(NEW), expected, atol=1e-12)


def test_the_nearest_map_borrows_a_neighbours_move():
    expected = KNeighborsRegressor(1).fit(X, MOVES).predict(NEW)
    np.testing.assert_allclose(NearestMap(X, MOVES)(NEW), expected, atol=1e-12)


def test_the_entropic_map_takes_the_plans_own_rows_to_their_barycentres():
    mass, cost = ot.unif(30), ot.dist(X, NEW)
    potential = solve_transport(mass, mass, cost, 2.0).potential
    arrived = X + EntropicMap(NEW, potential / 2.0, 2.0)(X)
    np.testing.assert_allclose(arrived, 30 * ot.sinkhorn(mass, mass, cost, 2.0) @ NEW, atol=1e-6)
