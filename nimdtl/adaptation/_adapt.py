"""From a fitted model and a few local people to the model of their site."""

import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import mannwhitneyu
from sklearn.pipeline import Pipeline

from nimdtl._features import (
    MIN_CONTROLS,
    Norms,
    Screen,
    classifier_in,
    describe_rows,
    final_step,
    first_scans,
    gap_notes,
    input_names,
    level_names,
    masker_and_estimator,
    orientation,
    parts_of,
    plain_score,
    positive_score,
    roles_of,
    screen_of,
    steps_of,
)
from nimdtl._solvers.logistic import fit_small_logistic
from nimdtl._utils.feature_names import some_of
from nimdtl._utils.parallel import one_blas_thread
from nimdtl._utils.types import Mask
from nimdtl.adaptation._site import SiteAdapter, norms_of
from nimdtl.base import CohortModel
from nimdtl.cohort import Cohort, refuse_displaced, refuse_other_making
from nimdtl.confounds import AdjustedPipeline, ComBat
from nimdtl.domains import Task, names_a_site, pool_name
from nimdtl.exceptions import UnlikeTrainingWarning
from nimdtl.maskers import Making


@dataclass(frozen=True)
class Adaptation:
    """One adaptation of a model. `print` describes it in words.

    Parameters
    ----------
    parent : str or None
        The SHA-256 of the file that was adapted; None for a model in memory.
    n_controls, n_negative, n_positive : int
        The local people who were used: for the shift and scale, and as the target's two classes.
    distance : float or None
        The root mean square of the regions' shifts, in standard deviations of the training
        controls.
    scale : float or None
        The local controls' SD divided by the training controls' SD, in the median region.
    furthest : dict
        The three regions with the largest shifts, and these shifts.
    score_shift : float or None
        How much the site had raised the local controls' score, in log-odds.
    slope, intercept : float
        The linear map from the old log-odds to the new, learnt from the labels.
    limits : list of str
        What was not adapted, and why.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier, adapt_model
    >>> from nimdtl.datasets import make_cohort
    >>> home, local = make_cohort(30, 10), make_cohort((25, 0, 0, 0), 10, random_state=1)
    >>> model = StageTransferClassifier(home.target).fit(home.X, home.y)
    >>> [record] = ancestry_of(adapt_model(model, 1.2 * local.X, local.y))
    >>> record.n_controls, record.distance > 1
    (25, True)
    """

    parent: str | None
    n_controls: int
    n_negative: int
    n_positive: int
    distance: float | None
    scale: float | None
    furthest: dict[str, float]
    score_shift: float | None
    slope: float
    intercept: float
    limits: list[str]

    def __str__(self) -> str:
        lines = [f"Adapted from the file with SHA-256 {self.parent}."] if self.parent else []
        if self.n_controls:
            furthest = ", ".join(f"{name} ({shift:+z.1f})" for name, shift in self.furthest.items())
            lines += [
                f"In {self.n_controls} local controls, regions lay {self.distance:.2f} SD from "
                "the training controls (root mean square; chance alone gives "
                f"{self.n_controls**-0.5:.2f} or more), "
                f"with {self.scale:.2f} times the spread. Furthest: {furthest}.",
                f"The site had moved their score by {self.score_shift:+z.2f}. Each region's shift "
                "and scale are now removed.",
            ]
        if self.n_positive:
            lines.append(
                f"On {self.n_negative} negative and {self.n_positive} positive local people, the "
                f"log-odds were multiplied by {self.slope:.2f} and moved by "
                f"{self.intercept:+z.2f}."
            )
        return "\n".join(lines + self.limits)


def ancestry_of(model: Any) -> list[Adaptation]:
    """Give the adaptations that led to a model.

    Parameters
    ----------
    model : estimator
        Any fitted model.

    Returns
    -------
    list of Adaptation
        The oldest first. Empty for a model as `fit` made it.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> ancestry_of(StageTransferClassifier())
    []
    """
    return [record for part in parts_of(model) for record in getattr(part, "ancestry_", [])]


MIN_PEOPLE_OF_A_CLASS = 5
# Prior standard deviations of the changes, in log-odds.
_SLOPE_SD = 0.25
_INTERCEPT_SD = {"adapted": 0.3, "unadapted": 3.0}
_MIN_SLOPE = 0.05


def recalibration(model: Any, X: Any, positive: Mask, site_adapted: bool) -> tuple[float, float]:
    """The slope and intercept from a classifier's log-odds, which are the prior, to a site's."""
    prior_log_odds = logit(model.prior_)
    old = plain_score(model, X) - prior_log_odds
    if mannwhitneyu(old[positive], old[~positive], alternative="less").pvalue < 0.005:
        raise ValueError(
            f"At this site the model ranks {model.target_} the wrong way round, by more than "
            "chance. Check the diagnoses, and that they mean what they did in training."
        )
    centre, level_sd = old.mean(), _INTERCEPT_SD["adapted" if site_adapted else "unadapted"]
    line = np.column_stack([_SLOPE_SD * (old - centre), np.full(len(old), level_sd)])
    # The offset keeps the local share of positives out of the model's own prior.
    offset = old + logit(positive.mean())
    change = fit_small_logistic(line, positive.astype(float), 1.0, offset=offset)
    slope = max(1 + _SLOPE_SD * change[0], _MIN_SLOPE)
    return float(slope), float(level_sd * change[1] + (1 - slope) * (centre + prior_log_odds))


# Up to this share of the local rows, or one, are taken for failed scans.
_ODD_SHARE = 0.1
_NO_NORMS = (
    "This model holds no norms of controls: it was fitted or adapted with too few, or by an early "
    "release. So local controls cannot show the site's shift and scale, and there are no "
    "z-scores. For both, fit the model again on its training data."
)


def adaptable(model: Any) -> Any:
    """The last step of a model that can be adapted."""
    last = steps_of(masker_and_estimator(model)[1])[-1]
    if not (isinstance(last, CohortModel) and hasattr(last, "scorer_")):
        raise ValueError(f"Only fitted nimdtl models can be adapted; got {type(last).__name__}.")
    input_names(masker_and_estimator(model)[1])
    return last


def adapt_table(
    model: Any,
    table: pd.DataFrame,
    person: Any,
    is_control: Mask,
    signs: Any,
    parent: str | None = None,
) -> Any:
    """A new pipeline for the site of these rows. `signs` are their sides of the target, or 0."""
    last, norms, screen = adaptable(model), norms_of(model), screen_of(model)
    table, site = _local_site(model, table)
    screen = screen and screen.at_site(site and next(filter(None, level_names(table[site]))))
    odd = np.zeros(len(table), bool)
    if screen is not None:
        _refuse_new_site_as_confound(screen, table)
        table, odd = _screened(screen, table, is_control | (signs != 0))
    controls = first_scans(is_control & ~odd, person)
    sides = [first_scans((signs == side) & ~odd, person) for side in (-1, 1)]
    use_controls = norms is not None and controls.size >= MIN_CONTROLS
    use_labels = not last.task_.is_timed and min(map(len, sides)) >= MIN_PEOPLE_OF_A_CLASS
    limits = _limits(last.task_, norms, controls.size, sides, use_controls, use_labels)
    if odd.any():
        limits.append(f"Rows left out, as the model would refuse them: {odd.sum()}.")
    if not (use_controls or use_labels):
        raise ValueError(" ".join(["There is too little to adapt the model on.", *limits]))
    controls = controls if use_controls else controls[:0]
    sides = [side if use_labels else side[:0] for side in sides]

    # New labels replace the earlier recalibration, so that the same people never count twice.
    earlier = [record for record in ancestry_of(model) if record.n_positive and use_labels]
    undone = (1 / earlier[-1].slope, -earlier[-1].intercept / earlier[-1].slope) if earlier else ()
    last = last._plain(*undone)
    steps, adapter = _with_adapter(model, None, site, table)
    score_shift, line = None, (1.0, 0.0)
    with one_blas_thread():
        if use_controls and norms is not None:
            healthy = table.iloc[controls]
            before = positive_score(Pipeline([*steps, ("model", last)]), healthy)
            steps, adapter = _with_adapter(model, norms, site, healthy)
            limits += _unadapted_regions(adapter, norms)
            after = positive_score(Pipeline([*steps, ("model", last)]), healthy)
            score_shift = float(np.mean(before - after))
        else:
            # Both describe the training scanners.
            norms = last.stage_scores_ = None
        if use_labels:
            labelled = np.concatenate(sides)
            X = final_step(Pipeline([*steps, ("model", last)]), table.iloc[labelled])[1]
            line = recalibration(last, X, signs[labelled] > 0, use_controls)

    shifts = pd.Series(adapter.shift_, list(map(str, adapter.features_))).dropna()
    record = Adaptation(
        parent=parent,
        n_controls=controls.size,
        n_negative=len(sides[0]),
        n_positive=len(sides[1]),
        distance=float(np.sqrt(np.mean(shifts**2))) if use_controls else None,
        scale=float(np.nanmedian(adapter.scale_)) if use_controls else None,
        furthest=shifts[shifts.abs().nlargest(3).index].to_dict(),
        score_shift=score_shift,
        slope=line[0],
        intercept=line[1],
        limits=limits,
    )
    adapter.ancestry_ = [*ancestry_of(model), record]
    return AdjustedPipeline.around([*steps, ("model", last._plain(*line))], screen, norms)


def _limits(
    task: Task, norms: Norms | None, n_controls: int, sides: Any, controls: bool, labels: bool
) -> list[str]:
    """Why the controls or the labels are not used."""
    limits = []
    if norms is None:
        limits.append(_NO_NORMS)
    elif not controls:
        limits.append(
            f"The site's shift and scale, and its z-scores, need {MIN_CONTROLS} controls, and "
            f"there are {n_controls}. They are those with the diagnosis "
            f"{pool_name(norms.stage)}, or one named in `controls` (--controls)."
        )
    if task.is_timed:
        limits.append("A model of time to conversion is not recalibrated on local outcomes.")
    elif task.has_outcome and not labels:
        limits.append(
            f"Recalibration needs {MIN_PEOPLE_OF_A_CLASS} people on each side of {task.target}, "
            f"and there are {len(sides[0])} and {len(sides[1])}."
        )
    return limits


def _local_site(model: Any, table: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
    """The columns that the new model will take, and that of the site, if it is among them."""
    site = roles_of(model).site
    found = set(level_names(table[site])) - {None} if site in table else set()
    if len(found) > 1:
        raise ValueError(
            f"The column {site!r} names {len(found)} sites. Adapt the model once for each, with "
            "that site's people alone."
        )
    names = [name for name in input_names(model) if found or name != site]
    return table[names], site if found else None


def _refuse_new_site_as_confound(screen: Screen, table: pd.DataFrame) -> None:
    """Norms that are adjusted for the scanner have no value for a new one."""
    for name, known in screen.levels.items():
        found = set(level_names(table[name])) - {None}
        if found and found.isdisjoint(known) and (len(found) == 1 or names_a_site(name)):
            raise ValueError(
                f"The confound {name!r} is {some_of(sorted(found))} here, but {some_of(known)} in "
                "training. A model cannot be adapted to a new value of a confound. If this is the "
                f"site or scanner, fit the model again with {name!r} in `site` (--site), not in "
                "`confounds` (--confounds), and adapt that model. Otherwise use the same codes."
            )


def _screened(screen: Screen, table: pd.DataFrame, used: Mask) -> tuple[pd.DataFrame, Mask]:
    """The table, and the rows that the model refuses. More than a few are an error."""
    screening = screen.check_batch(table, "the local rows")
    causes = np.where(used, screening.causes, "")
    odd = causes != ""
    if odd.sum() > max(1, _ODD_SHARE * used.sum()):
        screening._replace(causes=causes).accepted()
    if odd.any():
        message = f"Local rows that were left out:{describe_rows(causes, table.index)}"
        warnings.warn(message, UnlikeTrainingWarning, stacklevel=2)
    return screening._replace(causes=causes[:0]).accepted(), odd


def _with_adapter(
    model: Any, norms: Norms | None, site: Any, rows: pd.DataFrame
) -> tuple[list[tuple[str, Any]], SiteAdapter]:
    """The adjustments, with an adapter of these rows in place of ComBat or an earlier adapter."""
    names = {id(step): name for name, step in getattr(model, "steps", [])}
    steps = [(names.get(id(one), f"step{k}"), copy(one)) for k, one in enumerate(steps_of(model))]
    if any(isinstance(step, ComBat) for _, step in steps[1:]):
        raise ValueError("A model can be adapted only if ComBat is its first step.")
    steps = [
        (name, step) for name, step in steps[:-1] if not isinstance(step, ComBat | SiteAdapter)
    ]
    # In a pipeline of the caller's own, the norms describe what reaches the last step.
    place = len(steps) - norms.steps_after if norms else 0
    if place and site is not None:
        steps.insert(0, ("site column", SiteAdapter(None, site).fit(rows)))
        place, site = place + 1, None
    for _, step in steps[:place]:
        rows = step.transform(rows)
    if norms is not None:
        gap_notes(rows[norms.covariates], np.full(len(rows), "control"))
    adapter = SiteAdapter(norms, site).fit(rows)
    steps.insert(place, ("site", adapter))
    return steps, adapter


def _unadapted_regions(adapter: SiteAdapter, norms: Norms) -> list[str]:
    names, described = np.array(norms.regions, object), ~np.isnan(norms.sd)
    lost = described & np.isnan(adapter.shift_)
    if np.isnan(adapter.shift_).all():
        raise ValueError(
            f"No region has values that vary in at least {MIN_CONTROLS} local controls."
        )
    limits = {
        "count as not measured, since too few local controls had them": names[lost],
        "are left as they are, since the model has no norms of them": names[~described],
    }
    return [f"{some_of(which)} {what}." for what, which in limits.items() if which.size]


# What may differ between sites. Any other difference, such as the tracer, is another measure.
_MAY_DIFFER: dict[str, Any] = dict.fromkeys(
    ("smoothing", "pipeline", "version", "reconstruction", "skull", "mark")
)


def refuse_other_scans(decoder: Any, cohort: Cohort) -> None:
    """Refuse scans that hold another quantity than the training scans, or lie elsewhere."""
    for modality, local in cohort.making.items():
        home = replace(decoder.making_.get(modality, Making()), **_MAY_DIFFER)
        if home.spread is not None:
            home = replace(home, spread=[*home.spread[:3], np.inf])
        if None not in (home.measure, local.measure) and home.measure != local.measure:
            raise ValueError(
                f"These {modality} scans give the {local.measure}, but the training scans gave the "
                f"{home.measure}. Give scans of that kind, or fit a model on these."
            )
        refuse_other_making(modality, local, home)
        refuse_displaced(cohort, {modality: home})


def adapted_decoder(decoder: Any, estimator: Any, making: Mapping[str, Making]) -> Any:
    """A copy around the adapted `estimator`."""
    new = copy(decoder)
    new.estimator_, new.columns_in_ = estimator, input_names(estimator)
    if getattr(new, "site", None) not in new.columns_in_ and hasattr(new, "site"):
        new.site = None
    new.making_ = decoder.making_ | {
        modality: local | replace(decoder.making_.get(modality, Making()), **_MAY_DIFFER)
        for modality, local in making.items()
    }
    # A local standard deviation now equals one in training, so only labels change the maps.
    old, now = (classifier_in(one).calibration_ for one in (decoder, new))
    slope, regions = now[0] / old[0], decoder.regions_.copy()
    regions[regions.columns.intersection(["weight", "weight_std"])] *= slope
    new.regions_, new.coef_ = regions, slope * decoder.coef_
    new.intercept_ = slope * decoder.intercept_ + orientation(new) * (now[1] - slope * old[1])
    return new
