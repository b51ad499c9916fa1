"""The record of an adaptation, which the new model stores."""

from dataclasses import dataclass
from typing import Any

from nimdtl._composite import parts_of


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
