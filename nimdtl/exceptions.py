"""nimdtl's warnings and errors. Filter them by these types: their texts may change."""

from typing import Any

import numpy as np

__all__ = [
    "ImpossibleValueWarning",
    "NimdtlWarning",
    "SignatureWarning",
    "StudyDesignWarning",
    "UnlikeTrainingError",
    "UnlikeTrainingWarning",
    "UnseenSiteWarning",
]


class NimdtlWarning(UserWarning):
    """The base class of all of nimdtl's warnings."""


class ImpossibleValueWarning(NimdtlWarning):
    """Values that cannot be measurements were taken as missing."""


class SignatureWarning(NimdtlWarning):
    """The published signature was not used, because it is not known what a column or a code is."""


class UnlikeTrainingWarning(NimdtlWarning):
    """Unusual scans were used, or a batch as a whole differs from the training rows."""


class UnseenSiteWarning(NimdtlWarning):
    """Scans of a site that training did not have were left as they are."""


class StudyDesignWarning(NimdtlWarning):
    """The folds test too few people or pairs for a reliable estimate."""


class UnlikeTrainingError(ValueError):
    """Some rows are in other units, nearly empty, or of an unknown site.

    A row is in other units if most regions of a measure are under half or over twice their typical
    value (five times, for fluid, amyloid, tau and unknown measures), or if two are a thousandfold
    off. One region that is 30 times off is only taken as missing.

    Parameters
    ----------
    message : str
        Names the first of them.
    causes : array-like of str
        For each row of the call: why it is refused, or ``""``.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier, UnlikeTrainingError
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> model = StageTransferClassifier(study.target).fit(study.X, study.y)
    >>> try:
    ...     model.predict(study.X[:3].mul([1, 1000, 1], axis=0))
    ... except UnlikeTrainingError as error:
    ...     print(error.causes != "")
    [False  True False]
    """

    def __init__(self, message: str, causes: Any = ()) -> None:
        super().__init__(message)
        self.causes = np.asarray(causes, object)
