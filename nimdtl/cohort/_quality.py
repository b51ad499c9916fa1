"""How typical and how complete each scan is."""

import numpy as np
import pandas as pd

from nimdtl._utils.feature_names import modality_columns, without_modality
from nimdtl._utils.types import Floats
from nimdtl.maskers import MIN_SCANS_FOR_OUTLIERS, find_outliers

# Over fewer regions, one ordinary extreme value would make a scan outlying.
_FEWEST_REGIONS = 10


def quality_table(
    regions: pd.DataFrame, coverage: pd.DataFrame, unusual: pd.DataFrame
) -> pd.DataFrame:
    """A line per scan and modality, with the index of `regions`. See `Cohort.quality`."""
    regions = regions.select_dtypes("number")
    parts = []
    for modality, places in modality_columns(regions.columns, regions.shape[1]).items():
        block = regions.iloc[:, places]
        names = np.array([without_modality(name, modality) for name in block], object)
        rows = block.notna().any(axis=1).to_numpy()
        values = block.to_numpy(float)[rows]
        part = pd.DataFrame(index=regions.index[rows]).assign(
            modality=modality, distance=np.nan, outlying=False
        )
        is_measured = block.columns.isin(coverage.columns).all()
        if len(values) >= MIN_SCANS_FOR_OUTLIERS and len(names) >= _FEWEST_REGIONS:
            found = find_outliers(values if is_measured else _without_skew(values))
            part["distance"], part["outlying"] = found.distance, found.outlying
            part["farthest_region"], part["farthest_z"] = names[found.farthest], found.z
        if is_measured:
            covered = coverage[block.columns].to_numpy()[rows]
            part["least_coverage"] = covered.min(axis=1)
            part["least_covered_region"] = names[covered.argmin(axis=1)]
            part["unusual"] = unusual[modality or unusual.columns[0]].to_numpy()[rows]
        parts.append(part)
    return pd.concat(parts) if parts else pd.DataFrame()


def _without_skew(values: Floats) -> Floats:
    """Logarithms of the columns that vary by factors, as ventricles and lesions do in a table."""
    low, high = pd.DataFrame(values).quantile([0.1, 0.9]).to_numpy()
    skewed = (high > 2 * low) & ~(values < 0).any(axis=0) & (high > 0)
    # The offset keeps the logarithm of a zero volume finite.
    return np.log(values + high / 10, out=values.copy(), where=skewed)
