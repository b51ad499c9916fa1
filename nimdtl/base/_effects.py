"""The effect of each region on the final score of any fitted model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from nimdtl._features import (
    Standardizer,
    final_step,
    orientation,
    positive_score,
    screen_of,
    steps_of,
)
from nimdtl._utils.types import Floats, Mask
from nimdtl.base._model import CohortModel


def pattern_intervals(
    model: Any,
    X: pd.DataFrame,
    in_target: Any,
    people: Any,
    pattern: pd.Series,
    positive: Any = None,
) -> pd.DataFrame:
    """The 95% interval of each region's `pattern`, as `region_effects` gave it for the same rows.

    The variance is the jackknife's, which leaves out one person at a time. The model stays fixed.
    """
    values = X[pattern.index].to_numpy(float)
    Z = Standardizer.fit(values).transform(values[in_target])
    scores = positive_score(model, X[in_target], positive)
    scores, Z = (scores - scores.mean())[:, None], Z - Z.mean(axis=0)
    codes = pd.factorize(np.asarray(people)[in_target])[0]
    n_people = codes.max() + 1

    def without_each(terms: Any) -> Any:
        sums = pd.DataFrame(terms).groupby(codes).sum().to_numpy()
        return (sums.sum(axis=0) - sums) / (len(codes) - np.bincount(codes))[:, None]

    mean = without_each(scores)
    covariance = without_each(scores * Z) - mean * without_each(Z)
    variance = without_each(scores**2) - mean**2
    left_out = covariance / np.sqrt(np.where(variance > 0, variance, np.inf))
    half = special.stdtrit(n_people - 1, 0.975) * np.sqrt((n_people - 1) * left_out.var(axis=0))
    return pd.DataFrame({"pattern_low": pattern - half, "pattern_high": pattern + half})


_GRADIENT_ROWS = 50
# In standard deviations: wide enough to see the steps of trees and nearest neighbours.
_GRADIENT_STEP = 0.25
_ROUNDING = 1e-9

# Scores of the given rows, after each one's regions have moved by so many standard deviations.
Scores = Callable[[NDArray[np.intp], Floats], Floats]


def _exact_slopes(model: Any, table: Any, names: list[Any], positive: Any) -> Floats | None:
    """The mean change in score per unit of each region, if all steps are ours and linear.

    A logarithm's slope is the ratio of its standard deviation to that of the region itself.
    """
    *adjusters, classifier = steps_of(model)
    coef = _by_column(classifier, "coef_", names)
    if coef is None or not all(hasattr(step, "slopes") for step in adjusters):
        return None
    slopes = coef[None, :] * orientation(model, positive)
    units = classifier.representation_.scaling.scale * classifier.standardizer_.inverse_scale
    slopes *= units[_places(classifier, names)]
    for step in adjusters:
        slopes = slopes * step.slopes(table).reindex(columns=names, fill_value=1).to_numpy()
        table = step._transform(table)
    return slopes.mean(axis=0)


def _mean_gradient(scores_at: Scores, rows: NDArray[np.intp], n_regions: int) -> Floats:
    """Central differences per standard deviation, averaged over up to 50 of the rows."""
    steps = _GRADIENT_STEP * np.vstack([np.eye(n_regions), -np.eye(n_regions)])
    sample = rows[:: -(-rows.size // _GRADIENT_ROWS)]
    up, down = np.mean([scores_at(np.full(len(steps), r), steps) for r in sample], 0).reshape(2, -1)
    gradient = (up - down) / (2 * _GRADIENT_STEP)
    return np.where(np.abs(gradient) > _ROUNDING * np.abs(gradient).max(), gradient, 0.0)


def region_effects(
    model: Any,
    X: Any,
    in_target: Mask | None = None,
    *,
    regions: Sequence[Any] | None = None,
    positive: Any = None,
) -> pd.DataFrame:
    """Each region's weight, activation pattern and support, oriented to the positive class.

    Parameters
    ----------
    model : classifier or pipeline
        A fitted binary model.
    X : array or DataFrame
        Its training rows, which set each region's standard deviation.
    in_target : array of bool, optional
        The rows over which gradients and patterns are averaged; by default all.
    regions : list of column names, optional
        By default all numeric columns. The others are held as they are.
    positive : label, optional
        By default the model's `pos_label_`.

    Returns
    -------
    DataFrame indexed by region
        ``weight`` is the change in score per standard deviation of the region. For a linear
        model of nimdtl's it is exact, and where that takes logarithms, the standard deviation is
        the logarithm's. Otherwise it is the mean gradient at up to 50 rows.
        ``pattern`` (Haufe et al. 2014) is the change in the region, in standard deviations, per
        standard deviation of the score.
        ``support`` is the model's selection, else whether the weight is not zero.
        ``weight_std`` is there for models that know the weight's uncertainty.

    References
    ----------
    Haufe et al. (2014). On the interpretation of weight vectors of linear models in multivariate
    neuroimaging. NeuroImage, 87, 96-110.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hippocampus": [4.0, 4.2, 3.0, 3.1], "constant": 1.0})
    >>> region_effects(LogisticRegression().fit(X, [0, 0, 1, 1]), X)["support"].tolist()
    [True, False]
    """
    frame, screen = pd.DataFrame(X), screen_of(model)
    if screen is not None and isinstance(X, pd.DataFrame):
        frame = screen.read(X).table
    names = list(frame.select_dtypes("number") if regions is None else regions)
    values = frame[names].to_numpy(float)
    scaling = Standardizer.fit(values)
    complete = scaling.impute(values)
    others = frame.drop(columns=names)

    def scores_at(rows: NDArray[np.intp], moves: Floats) -> Floats:
        moved = pd.DataFrame(complete[rows] + moves * scaling.scale, columns=names)
        if others.shape[1]:
            held = others.iloc[rows].reset_index(drop=True)
            moved = pd.concat([moved, held], axis=1)[frame.columns]
        table = moved if isinstance(X, pd.DataFrame) else moved.to_numpy()
        return positive_score(model, table, positive)

    rows = np.arange(len(frame)) if in_target is None else np.flatnonzero(in_target)
    slopes = _exact_slopes(model, frame.iloc[rows], names, positive)
    if slopes is None:
        weight = _mean_gradient(scores_at, rows, len(names))
    else:
        weight = slopes * scaling.scale
    scores = scores_at(rows, np.zeros((rows.size, len(names))))
    pattern = np.zeros(len(names))
    if np.ptp(scores) > 0:
        pattern = (scores - scores.mean()) @ scaling.transform(values[rows])
        pattern /= rows.size * scores.std()
    selected = _by_column(model, "support_", names)
    support = weight != 0 if selected is None else selected
    table = pd.DataFrame(
        {"weight": weight, "pattern": pattern, "support": support},
        index=pd.Index(names, name="region"),
    )
    std = _by_column(model, "coef_std_", names)
    if std is not None and (coef := _by_column(model, "coef_", names)) is not None:
        # Relative to the weight, because steps before the classifier may have rescaled it.
        table["weight_std"] = np.abs(weight * std / np.where(coef == 0, 1, coef))
    return table


def _by_column(model: Any, attribute: str, names: Sequence[Any]) -> Floats | None:
    """An attribute of the final classifier, for these columns; None if it lacks any of them."""
    model = steps_of(model)[-1]
    if not (isinstance(model, CohortModel) and hasattr(model, attribute)):
        return None
    places = _places(model, names)
    return np.ravel(getattr(model, attribute))[places] if (places >= 0).all() else None


def _places(model: CohortModel, names: Sequence[Any]) -> NDArray[np.intp]:
    return pd.Index(model.columns_in_ or range(model.n_features_in_)).get_indexer(names)


def region_centres(model: Any, regions: pd.DataFrame) -> Floats:
    """Each region's mean in the training rows: the geometric one, where the model takes logs."""
    means = regions.mean().fillna(0).to_numpy()
    logged, classifier = _by_column(model, "logged_", list(regions)), steps_of(model)[-1]
    if logged is None:
        return means
    centres = classifier.representation_.centre[_places(classifier, list(regions))]
    return np.where(logged, centres, means)


def region_contributions(model: Any, X: Any) -> pd.DataFrame:
    """How far each region moved each scan's log-odds of the positive class.

    A contribution is the scan's log-odds minus those that it would have with that region at the
    training mean, after any confounds are removed. The mean is the geometric one where the model
    takes logarithms. A region that was not measured gets NaN.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, a pipeline that ends in one, or a decoder over either.
    X : array-like or Cohort
        Whatever its `predict` takes.

    Returns
    -------
    DataFrame of shape (scans, features)
        The contributions. For a linear model they add up to the log-odds, up to a constant.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hippocampus": [4.0, 4.2, 3.0, 3.1]})
    >>> model = StageTransferClassifier().fit(X, ["NC", "NC", "AD", "AD"])
    >>> (region_contributions(model, X)["hippocampus"] > 0).tolist()
    [False, False, True, True]
    """
    model, X = final_step(model, X)
    if not isinstance(model, CohortModel):
        raise ValueError(f"Contributions need a nimdtl classifier; got {type(model).__name__}.")
    features = model._read_features(X)
    representation = model.representation_
    Z = representation.zscores(features)
    if hasattr(model, "coef_"):
        shares = Z * representation.zscore_weights(model._linear().coef)
    else:
        keep = 1 - np.eye(Z.shape[1] + 1, Z.shape[1], -1)
        scores = np.array([model.scorer_(representation.separate(row * keep)) for row in Z])
        shares = scores[:, :1] - scores[:, 1:]
    return pd.DataFrame(
        np.where(np.isnan(features), np.nan, model.calibration_[0] * shares),
        index=X.index if isinstance(X, pd.DataFrame) else None,
        columns=getattr(model, "feature_names_in_", None),
    )
