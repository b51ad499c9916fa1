"""Simulated and public cohorts."""

from nimdtl.datasets._oasis import fetch_oasis
from nimdtl.datasets._scans import write_scans
from nimdtl.datasets._tables import SimulatedCohort, make_cohort, make_visits

__all__ = ["SimulatedCohort", "fetch_oasis", "make_cohort", "make_visits", "write_scans"]
