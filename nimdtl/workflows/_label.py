"""From a table of visits to a table of progression labels."""

import os
from typing import Any

import pandas as pd

from nimdtl._records import write_table
from nimdtl._utils.files import PathLike
from nimdtl.cohort import label_progression
from nimdtl.workflows._outputs import single_output


def label_visits(
    visits: Any, out: PathLike, *, overwrite: bool = False, **settings: Any
) -> pd.DataFrame:
    """Write what `nimdtl.cohort.label_progression` gives, as ``nimdtl label`` does.

    Parameters
    ----------
    visits : path or DataFrame
        A table with a row per visit.
    out : path
        The TSV or CSV file to write.
    overwrite : bool, default=False
        Replace `out` if it exists.
    **settings : dict
        For `nimdtl.cohort.label_progression`, such as ``horizon``.

    Returns
    -------
    DataFrame
        A row per person, with the label in ``progression``.

    Examples
    --------
    >>> from nimdtl.workflows import label_visits
    >>> labels = label_visits("ADNIMERGE.csv", "labels.tsv", horizon=24)  # doctest: +SKIP
    """
    inputs = [visits] if isinstance(visits, str | os.PathLike) else []
    with single_output(out, overwrite=overwrite, inputs=inputs):
        labels = label_progression(visits, **settings)
        write_table(labels, out)
    return labels
