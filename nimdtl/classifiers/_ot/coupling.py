"""The transport between the target's and the auxiliary task's subjects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nimdtl._solvers.axes import row_dots
from nimdtl._utils.types import Floats, Signs
from nimdtl.domains import Domains
from nimdtl.transport import (
    EntropicMap,
    LinearMap,
    Map,
    NearestMap,
    Transport,
    gaussian_map,
    nearness,
    solve_transport,
)

_TOL = 1e-7


@dataclass(frozen=True)
class Distribution:
    """One domain as an empirical measure: its rows, with their classes, people and masses."""

    X: Floats
    signs: Signs
    person: NDArray[np.intp]
    mass: Floats

    def mean_and_deviations(self) -> tuple[Floats, Floats]:
        """The mean by mass, and each row minus the mean of its class."""
        members = np.array([self.signs < 0, self.signs > 0])
        means = members @ self.X / np.maximum(members.sum(axis=1, keepdims=True), 1)
        return members @ self.mass @ means, self.X - means[members[1].astype(int)]


def domain_measures(X: Floats, domains: Domains) -> tuple[Distribution, Distribution]:
    """The target, and the auxiliary tasks pooled and weighted to the target's class shares."""
    target = domains.target
    auxiliary = np.sign(domains.tasks("transport").sum(axis=0)).astype(np.int8)
    if not auxiliary.min() < 0 < auxiliary.max():
        auxiliary[:] = 0
    positive_share = np.mean(target[target != 0] > 0)

    def measure(all_signs: Signs) -> Distribution:
        rows = np.flatnonzero(all_signs)
        positive = all_signs[rows] > 0
        mass = np.where(positive, positive_share, 1 - positive_share)
        mass /= np.where(positive, positive.sum(), (~positive).sum())
        return Distribution(X[rows], all_signs[rows], domains.person[rows], mass)

    return measure(target), measure(auxiliary)


def gaussian_move(source: Distribution, destination: Distribution) -> tuple[Floats, Map]:
    """The source's displacements between Gaussian models of the domains, and their map."""
    linear = gaussian_map(*source.mean_and_deviations(), *destination.mean_and_deviations())
    return linear(source.X), linear


class Coupling:
    """Plans that move `source` onto `destination`, and the maps that extend them."""

    def __init__(
        self,
        source: Distribution,
        destination: Distribution,
        reg: float,
        penalty: str | None,
        eta: float,
    ) -> None:
        self.source, self.destination = source, destination
        self.reg, self.penalty, self.eta = reg, penalty, eta
        distances = row_dots(source.X, source.X)[:, None] - nearness(source.X, destination.X)
        middle = distances.size // 2
        median = np.partition(distances, middle, axis=None)[middle]
        # Where most rows coincide, the median is rounding noise.
        self.unit = float(max(median, 1e-3 * distances.mean(), 1e-12))
        self.cost = np.divide(distances, self.unit, out=distances)
        self.same_person = np.nonzero(source.person[:, None] == destination.person)

    def _solve(self, cost: Floats, **penalty: Any) -> Transport:
        """Moving a person onto their own rows is made too costly, in `cost` itself."""
        cost[self.same_person] = 2 * cost.max() + 50 * self.reg + 1
        a, b = self.source.mass, self.destination.mass
        return solve_transport(a, b, cost, self.reg, tol=_TOL, **penalty)

    def plan(self, class_cost: float) -> Floats:
        """The plan under the scaled cost plus `class_cost` wherever the classes differ."""
        signs = self.source.signs
        cost = self.cost + class_cost * (signs[:, None] != self.destination.signs)
        plan = self._solve(cost, labels=signs, penalty=self.penalty, eta=self.eta).plan
        # A finite cost leaves mass here if one person holds most of it in both domains.
        plan[self.same_person] = 0
        return plan

    def move(self, class_cost: float, mapping: str) -> tuple[Floats, Map]:
        """The source's displacements, and the map for new subjects."""
        X, plan = self.source.X, self.plan(class_cost)
        mass = plan.sum(axis=1, keepdims=True)
        displacements = np.divide(plan @ self.destination.X, mass, out=X.copy(), where=mass > 0) - X
        if mapping == "linear":
            linear = LinearMap.fit(X, displacements)
            return linear(X), linear
        if mapping == "nearest":
            return displacements, NearestMap(X, displacements)
        # A new subject has no class, so this comes from the plan that ignores the classes.
        potential = self._solve(self.cost.copy()).potential
        log_weights = np.log(self.destination.mass) + potential / self.reg
        return displacements, EntropicMap(self.destination.X, log_weights, self.reg * self.unit)
