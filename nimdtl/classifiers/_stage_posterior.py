"""Stage transfer's priors, and the posteriors and evidence under each.

Both work along the principal axes of the whole cohort, where every prior and the first
regression's posterior are diagonal. docs/stage-transfer.md has the derivation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from nimdtl._features import Representation
from nimdtl._solvers.axes import Components, Scatter, row_dots
from nimdtl._utils.types import Floats

# As a share of the largest variance.
_MIN_EIGENVALUE = 1e-11
_SIGNAL_TO_NOISE = np.geomspace(0.003, 30, 17)
# The target's labels have unit variance, of which the noise takes one of these shares.
NOISE = np.linspace(0.3, 1.1, 9)
# A term whose logarithm is this far below the largest is under 1e-13 of their sum.
_NEGLIGIBLE = 30
_PEOPLE_AT_ONCE = 128


def prior_shapes(variance: Floats) -> Floats:
    """Two priors for the weight on an axis, by the axis's variance, up to scale.

    These are the two forms of K. Both shrink the weights on low-variance principal components,
    which hold measurement noise. The first also shrinks those on the largest, which suits data
    where these are head size or global uptake. The second suits data where the disease varies most.
    """
    root = np.sqrt(variance + 0.1)
    return np.array([root / (variance + 2) ** 1.5, root / np.sqrt(variance + 3)])


@dataclass(frozen=True)
class Axes:
    """The principal axes of a centred cohort, once its columns are scaled.

    One more axis, of zero variance, stands for all the directions that no subject spans.
    """

    vectors: Floats
    variance: Floats
    scale: Floats

    @classmethod
    def of(cls, cohort: Scatter, scale: Floats) -> "Axes":
        found = Components(cohort, scale, _MIN_EIGENVALUE)
        vectors = np.column_stack([found.axes, np.zeros(scale.size)])
        return cls(vectors, np.append(found.values / len(cohort.X), 0), scale)

    def coordinates(self, X: Floats) -> Floats:
        return (X * self.scale) @ self.vectors


@dataclass(frozen=True)
class Loadings:
    """The axes as weights on features. `total` is each one's squared loadings in all directions."""

    vectors: Floats
    total: Floats | float = 1.0

    @classmethod
    def of(cls, axes: Axes, representation: Representation) -> "Loadings":
        """On the features' own z-scores, where uncertainty is reported."""
        vectors = representation.zscore_weights(axes.vectors.T * axes.scale).T
        scale, levels = axes.scale * representation.rescale, representation.levels
        removed = representation.removed * scale**2
        total = scale**2 - 2 * (removed * levels).sum(axis=0)
        total += (removed * representation.removed).sum(axis=1) @ levels**2
        return cls(vectors, total)

    def per_feature(self, variance: Floats) -> Floats:
        """The diagonal, over features, of a covariance that is diagonal over the axes."""
        return self.vectors**2 @ (variance - variance[-1]) + self.total * variance[-1]


@dataclass(frozen=True)
class Direction:
    """A Gaussian posterior of the weights, along the axes."""

    mean: Floats
    variance: Floats
    prior_variance: Floats


def regress_stage(axes: Axes, X: Floats, stage: Floats) -> Direction:
    """Ridge regression of a unit-variance response, averaged over penalties by their evidence."""
    n = len(stage)
    shapes = prior_shapes(axes.variance)
    shapes /= (shapes @ axes.variance)[:, None]
    prior = (_SIGNAL_TO_NOISE[:, None, None] * shapes).reshape(-1, axes.variance.size)
    signal_to_noise = prior * axes.variance * n
    posterior = prior / (1 + signal_to_noise)
    projection = axes.coordinates(stage @ X)
    sum_of_squares = n - posterior @ projection**2
    # The noise variance is integrated out under its Jeffreys prior.
    log_determinant = np.log1p(signal_to_noise).sum(axis=1)
    weight = softmax(-0.5 * (log_determinant + (n - 1) * np.log(sum_of_squares)))
    noise = weight * sum_of_squares / (n - 1)
    return Direction(weight @ posterior * projection, noise @ posterior, noise @ prior)


@dataclass(frozen=True)
class Prior:
    """N(a·mix·directions, a²·share·variance) for each amplitude a, with their probabilities."""

    mix: Floats
    share: float
    amplitudes: Floats
    probabilities: Floats


@dataclass(frozen=True)
class Family:
    """Priors whose variances along the axes differ by a factor, and so share a decomposition."""

    variance: Floats
    priors: list[Prior]

    def grid(self, noises: Floats) -> Floats:
        """For each noise and amplitude: the noise, variance factor, probability, a and a·mix."""
        blocks = []
        for prior in self.priors:
            a, strength = prior.amplitudes, prior.amplitudes * bool(prior.mix[0])
            blocks.append(
                [prior.share * a**2, prior.probabilities, strength, *np.outer(prior.mix, a)]
            )
        columns = np.hstack(blocks)
        return np.vstack([noises.repeat(columns.shape[1]), np.tile(columns, noises.size)]).T


class Posteriors:
    """The target's regression under a family of priors.

    Its arrays have a row for each prior, amplitude and noise variance. The posterior mean is
    ``borrowed @ directions + update @ basis.T``. The labels and the coordinates are centred.
    """

    def __init__(
        self, target: Scatter, labels: Floats, directions: Floats, family: Family, noises: Floats
    ) -> None:
        self.X, self.labels, self.directions = target.X, labels, directions
        self.variance, root = family.variance, np.sqrt(family.variance)
        self.components = Components(target, root, _MIN_EIGENVALUE)
        values, self.basis = self.components.values, root[:, None] * self.components.axes
        grid = family.grid(noises)
        self.noise, self.factor, self.borrowed = grid[:, :1], grid[:, 1:2], grid[:, 4:]
        self.strength = grid[:, 3]

        # The labels minus the prior mean's scores are `combination @ responses`.
        self.responses = np.vstack([labels, directions @ self.X.T])
        self.combination = np.column_stack([np.ones(len(grid)), -self.borrowed])
        ridge = self.noise / self.factor
        self.shrinkage = 1 / (ridge + values)
        projection = self.combination @ (self.responses @ self.X @ self.basis)
        self.update = self.shrinkage * projection
        products = self.combination @ (self.responses @ self.responses.T)
        sum_of_squares = row_dots(products, self.combination) - row_dots(self.update, projection)
        noise = self.noise[:, 0]
        log_determinant = (len(labels) - 1) * np.log(noise) - values.size * np.log(ridge[:, 0])
        log_determinant -= np.log(self.shrinkage).sum(axis=1)
        self.log_weight = np.log(grid[:, 2]) - 0.5 * (sum_of_squares / noise + log_determinant)

    def residuals(self, people: slice = slice(None)) -> Floats:
        """These people's labels minus their scores under each posterior mean."""
        residual = self.combination @ self.responses[:, people]
        residual -= self.update @ self.components.scores[people].T
        return residual

    def weighted_coef(self, weight: Floats) -> Floats:
        """The weighted sum of the posterior means."""
        return weight @ self.borrowed @ self.directions + self.basis @ (weight @ self.update)

    def coef_variance(self, axes: Loadings, weight: Floats, mean: Floats) -> Floats:
        """The weighted sum of each feature's expected squared deviation from the weights `mean`."""
        rows = np.flatnonzero(weight > np.exp(-_NEGLIGIBLE))
        weight, loadings = weight[rows], axes.vectors @ self.basis
        reduction = weight @ (self.factor[rows] - self.noise[rows] * self.shrinkage[rows])
        prior = weight @ self.factor[rows] * axes.per_feature(self.variance)
        deviation = self.update[rows] @ loadings.T
        deviation += self.borrowed[rows] @ (self.directions @ axes.vectors.T) - axes.vectors @ mean
        return prior - loadings**2 @ reduction + weight @ deviation**2

    def left_out(self, people: slice, least: float) -> tuple[Floats, Floats]:
        """Each of these people's score and the log weights, once that person is left out.

        Rows whose log weight cannot reach `least` are skipped.
        """
        n, residual = len(self.labels), self.residuals(people)
        # An upper bound on the predictive variance: that given only the other labels' mean.
        score_variance = (np.square(self.X[people]) @ self.variance).max()
        variance = (self.factor * score_variance + self.noise) * (n / (n - 1)) ** 2
        worst = np.abs(residual).max(axis=1, keepdims=True)
        largest_gain = _negative_log_density(worst, self.noise, variance)[:, 0]
        rows = self.log_weight + np.maximum(largest_gain, 0) > least
        residual, noise = residual[rows], self.noise[rows]
        # The intercept adds 1 / n to each leverage.
        unexplained = 1 - 1 / n - self.shrinkage[rows] @ np.square(self.components.scores[people]).T
        log_weight = _negative_log_density(residual, noise, noise / unexplained)
        log_weight += self.log_weight[rows, None]
        return self.labels[people] - (n - 1) / n * residual / unexplained, log_weight


def posteriors(
    X: Floats, labels: Floats, families: list[Family], directions: Floats, noise: Floats = NOISE
) -> list[Posteriors]:
    """The regression of the labels on centred coordinates, under each prior and noise variance."""
    scatter = Scatter(X)
    return [Posteriors(scatter, labels, directions, family, noise) for family in families]


def _negative_log_density(residual: Floats, noise: Floats, predictive_variance: Floats) -> Floats:
    """The negative log density of a label given the others, up to a constant."""
    return (np.square(residual / noise) * predictive_variance + np.log(predictive_variance)) / 2


def weighted(parts: list[Posteriors]) -> list[tuple[Posteriors, Floats]]:
    """Each family with its rows' posterior probabilities."""
    weight = softmax(np.concatenate([part.log_weight for part in parts]))
    ends = np.cumsum([part.log_weight.size for part in parts])
    return list(zip(parts, np.split(weight, ends[:-1]), strict=True))


def mean_coef(parts: list[Posteriors]) -> Floats:
    """The weights along the axes, averaged by their evidence."""
    return np.sum([part.weighted_coef(weight) for part, weight in weighted(parts)], axis=0)


def score_variance(parts: list[Posteriors]) -> Floats:
    """The posterior variance of each subject's score, within and between priors, at unit noise."""
    mean_residual = parts[0].labels - parts[0].X @ mean_coef(parts)
    variance = np.zeros(mean_residual.size)
    for part, weight in weighted(parts):
        variance += part.components.scores**2 @ (weight @ part.shrinkage)
        variance += weight @ (part.residuals() - mean_residual) ** 2
    return variance


def left_out_scores(parts: list[Posteriors]) -> Floats:
    """Each subject's score under the average of the posteriors without that subject."""
    # Leaving one subject out lowers a log weight by at most -log(least noise) / 2.
    least = max(part.log_weight.max() for part in parts) + 0.5 * np.log(NOISE.min()) - _NEGLIGIBLE
    found = []
    for people in gen_batches(len(parts[0].labels), _PEOPLE_AT_ONCE):
        each = [part.left_out(people, least) for part in parts]
        scores, log_weights = map(np.vstack, zip(*each, strict=True))
        found.append(np.einsum("ij,ij->j", softmax(log_weights, axis=0), scores))
    return np.concatenate(found)


# An amplitude is the score's standard deviation, relative to that of the target's labels.
_OWN_AMPLITUDES = np.geomspace(0.3, 1.5, 12)
_BORROWED_AMPLITUDES = np.linspace(0.1, 0.9, 9)
# The variance of the target's own weights, relative to that of the borrowed ones.
_OWN_SHARE = 0.3
_LEAST_SHARE = 0.02
_REVERSED_STAGES = 0.1
# Labels whose order was misread would reverse the signature's sign.
_REVERSED_SIGNATURE = 0.02
# A model of few labels overfits, and could not find a better direction than the signature's
# even if that were wrong. So the other priors gain probability with the number of labels, and have
# half of their final share at this number.
_HALF_SATURATION = 30


def _amplitudes(reversed_share: float, probability: float) -> tuple[Floats, Floats]:
    each = np.full(_BORROWED_AMPLITUDES.size, probability / _BORROWED_AMPLITUDES.size)
    if not reversed_share:
        return _BORROWED_AMPLITUDES, each
    both = np.concatenate([_BORROWED_AMPLITUDES, -_BORROWED_AMPLITUDES])
    return both, np.concatenate([each * (1 - reversed_share), each * reversed_share])


def prior_families(
    X: Floats, axis_variance: Floats, stages: Direction | None, signature: Floats
) -> tuple[list[Family], Floats]:
    """All priors, and the two directions that they borrow: the stages' and the signature's.

    `X` holds the target's centred coordinates. `signature` gives them scores of unit variance,
    or is zero. Half of the probability goes to the priors that use the other stages.
    """
    target_variance = np.einsum("ij,ij->j", X, X) / len(X)
    own = prior_shapes(axis_variance)
    own /= (own @ target_variance)[:, None]
    # From 0 with no labels to 1 with many.
    saturation = len(X) ** 3 / (len(X) ** 3 + _HALF_SATURATION**3)
    published = 1 - saturation / 2 if signature.any() else 0.0
    uniform = np.full(_OWN_AMPLITUDES.size, (1 - published) / _OWN_AMPLITUDES.size)
    priors = [Prior(np.zeros(2), 1, _OWN_AMPLITUDES, uniform)]
    if published:
        for share, chance in [(_LEAST_SHARE, 1 - saturation / 2), (_OWN_SHARE, saturation / 2)]:
            amplitudes = _amplitudes(_REVERSED_SIGNATURE * saturation, published * chance)
            priors.append(Prior(np.array([0.0, 1]), share, *amplitudes))
    families = [Family(shape, priors) for shape in own]
    if stages is None:
        return families, np.array([0 * signature, signature])

    size = np.mean((X @ stages.mean) ** 2) + target_variance @ stages.variance
    directions = np.array([stages.mean / np.sqrt(size), signature])
    uncertainty = stages.variance / size
    # Without target-specific weights, both shapes give the same prior, which counts twice.
    for variance, count in [(uncertainty, 1), *((uncertainty + _OWN_SHARE * k, 0.5) for k in own)]:
        alone = _amplitudes(_REVERSED_STAGES, count * (1 - published))
        priors = [Prior(np.array([1.0, 0]), 1, *alone)]
        if published:
            total = np.mean((X @ directions.sum(axis=0)) ** 2) + target_variance @ uncertainty
            both = _amplitudes(0, count * published)
            total = max(total, 1)
            priors.append(Prior(np.full(2, total**-0.5), 1 / total, *both))
        families.append(Family(variance, priors))
    return families, directions
