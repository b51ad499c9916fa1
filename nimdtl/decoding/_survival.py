"""Models of the time to conversion, on scans."""

from typing import Any

from nimdtl._composite import final_step, find_attribute, plain_score
from nimdtl._utils.types import Floats, Mask
from nimdtl.classifiers import StageTransferSurvival
from nimdtl.decoding._base import BaseDecoder
from nimdtl.domains import FollowUp


class SurvivalDecoder(BaseDecoder):
    """Any nimdtl model of time to conversion, on a masker's regions.

    Its `fit` takes a `Cohort` that was read with `time` and `event`, or scans and a `y` as for
    `StageTransferSurvival`.

    Parameters
    ----------
    masker : GMMasker, FDGMasker, MultimodalMasker or None
        None takes the masker that suits a `Cohort`.
    estimator : estimator or pipeline
        The model of the regions.
    covariates : list of str, optional
        Columns of `X`, such as clinical scores, to use as features. They enter no brain map.

    Attributes
    ----------
    regions_ : DataFrame
        Each region's ``weight``, the log hazard ratio per standard deviation, and its ``pattern``.
    coef_img_, pattern_img_ : image, or dict of images by modality
        Those two on the atlas. Positive means that a higher value goes with earlier conversion.

    Examples
    --------
    >>> from nimdtl import GMMasker
    >>> from nimdtl.baselines import TargetOnlySurvival
    >>> from nimdtl.decoding import SurvivalDecoder
    >>> SurvivalDecoder(GMMasker(), TargetOnlySurvival("MCI")).table_estimator()
    TargetOnlySurvival(at_risk='MCI')
    """

    def __init__(self, masker: Any, estimator: Any, covariates: Any = None) -> None:
        self.masker = masker
        self.estimator = estimator
        self.covariates = covariates

    def _note_task(self, model: Any, y: Any) -> tuple[Mask, Any]:
        return FollowUp.read(y, find_attribute(model, "at_risk_")).rows, None

    @property
    def follow_up_(self) -> float:
        """The longest follow-up in training, in months."""
        return find_attribute(self.estimator_, "follow_up_")

    predict = BaseDecoder.decision_function

    def predict_risk(self, X: Any, months: Any) -> Floats:
        """Give the probability of converting by a month.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.
        months : float or list of float
            From the scan, and at most `follow_up_`.

        Returns
        -------
        ndarray of shape (scans,) or (scans, months)
            It assumes that the person is at risk at the scan, and lives until that month.
        """
        last, table = final_step(self, X)
        return last.hazard_.risk(plain_score(last, table), months)

    def score(self, X: Any, y: Any = None) -> float:
        """Measure Harrell's C-index on the scans at risk.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.
        y : DataFrame, optional
            As for `fit`. Needed unless `X` is a `Cohort`.

        Returns
        -------
        float
            The share of pairs in which the one who converted first scores higher.
        """
        table = self.features(X)
        return self.estimator_.score(table, X.outcome if y is None else y)

    @property
    def coef_img_(self) -> Any:
        """The log hazard ratios on the atlas."""
        return self._paint(self.regions_["weight"])

    @property
    def pattern_img_(self) -> Any:
        """The activation pattern on the atlas."""
        return self._paint(self.regions_["pattern"])


class StageTransferSurvivalDecoder(SurvivalDecoder):
    """Stage transfer for the time to conversion, on scans. `SurvivalDecoder` has the attributes.

    Parameters
    ----------
    masker : GMMasker, FDGMasker or MultimodalMasker, optional
        By default the one that suits a `Cohort`, and otherwise grey-matter volumes on CerebrA.
    at_risk, stages, auxiliary, signature, alpha, tol : optional
        As in `StageTransferSurvival`. The signature may also be an image.
    confounds : list of str, optional
        Columns of `X` whose effect is removed from the regions, such as age and head size.
    site : str, optional
        The column of `X` that names the site, for ComBat.
    covariates : list of str, optional
        Columns of `X`, such as clinical scores, to use as features. They enter no brain map.

    Examples
    --------
    >>> import tempfile
    >>> from nimdtl import StageTransferSurvivalDecoder
    >>> from nimdtl.cohort import label_progression, read_cohort
    >>> from nimdtl.datasets import make_cohort, make_visits, write_scans
    >>> study = make_cohort(6)
    >>> scans = write_scans(study, tempfile.mkdtemp())["gm"].tolist()  # simulated
    >>> cohort = read_cohort(
    ...     label_progression(make_visits(study)), gm=scans,
    ...     diagnosis="baseline", at_risk="MCI", time="months", event="progressed",
    ... )
    >>> StageTransferSurvivalDecoder().fit(cohort).predict_risk(cohort, months=24).shape
    (24,)
    """

    _model = StageTransferSurvival

    def __init__(
        self,
        masker: Any = None,
        at_risk: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        signature: Any = "auto",
        alpha: float | None = None,
        tol: float = 0.01,
        confounds: Any = None,
        site: str | None = None,
        covariates: Any = None,
    ) -> None:
        self.masker = masker
        self.at_risk = at_risk
        self.stages = stages
        self.auxiliary = auxiliary
        self.signature = signature
        self.alpha = alpha
        self.tol = tol
        self.confounds = confounds
        self.site = site
        self.covariates = covariates

    @property
    def std_img_(self) -> Any:
        """The posterior standard deviation of each region's weight."""
        return self._paint(self.regions_["weight_std"])

    @property
    def shares_(self) -> Any:
        """How much of the score comes from the signature, the other stages and the target."""
        return find_attribute(self.estimator_, "shares_")
