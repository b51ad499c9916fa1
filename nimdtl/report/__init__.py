"""The report and the brain maps of a comparison."""

from nimdtl.report._answer import findings
from nimdtl.report._maps import write_maps
from nimdtl.report._page import generate_report

# isort: split
# For other sub-packages only.
from nimdtl.report._page import write_report as write_report
from nimdtl.report._person import page_folder as page_folder
from nimdtl.report._person import write_pages as write_pages

__all__ = ["findings", "generate_report", "write_maps"]
