"""Measures of a two-class prediction, with intervals and tests that count people, not scans."""

from nimdtl.metrics._classification import (
    PairedTest,
    adjust_p_values,
    classification_metrics,
    delong_test,
)
from nimdtl.metrics._estimates import METRICS
from nimdtl.metrics._survival import survival_metrics

# isort: split
# For other sub-packages only.
from nimdtl.metrics._classification import calibration_line as calibration_line
from nimdtl.metrics._classification import net_benefit as net_benefit
from nimdtl.metrics._classification import predictive_values as predictive_values
from nimdtl.metrics._classification import threshold_for as threshold_for
from nimdtl.metrics._estimates import Z_95 as Z_95
from nimdtl.metrics._estimates import Estimate as Estimate
from nimdtl.metrics._estimates import HeldOutSet as HeldOutSet
from nimdtl.metrics._estimates import paired_difference as paired_difference
from nimdtl.metrics._estimates import training_shares as training_shares
from nimdtl.metrics._estimates import wilson_interval as wilson_interval
from nimdtl.metrics._survival import CensoredSet as CensoredSet
from nimdtl.metrics._survival import interval_of as interval_of
from nimdtl.metrics._survival import kaplan_meier as kaplan_meier

__all__ = [
    "METRICS",
    "PairedTest",
    "adjust_p_values",
    "classification_metrics",
    "delong_test",
    "survival_metrics",
]
