"""A simulated study at three sizes, and the table that times work on it."""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from regions import subdivided

from nimdtl import compare
from nimdtl.atlases import load_atlas
from nimdtl.datasets import make_cohort, write_scans

SEED = 1000
TARGET = ("sMCI", "pMCI")
# People and regions in the table; people with scans.
SIZES = {"Small": (80, 20, 20), "Papers'": (800, 116, 200), "Large": (8000, 1000, 2000)}
VISIT_MONTHS = (0, 6, 12, 24, 36, 48)


@dataclass
class Study:
    """Each part is made when it is first asked for."""

    folder: Path
    n_people: int
    n_regions: int
    n_scans: int

    @cached_property
    def atlas(self):
        return subdivided(load_atlas(), self.n_regions)

    @cached_property
    def cohort(self):
        return make_cohort(self.n_people // 4, self.n_regions, site_effect=0.1, random_state=SEED)

    @cached_property
    def X(self) -> pd.DataFrame:
        return self.cohort.X.set_axis(self.atlas.names, axis=1)

    @property
    def y(self) -> pd.Series:
        return self.cohort.y

    @cached_property
    def result(self):
        X = self.X.join(self.cohort.participants["site"])
        models = ["stage", "target-only"]
        return compare(models, X, self.y, target=TARGET, cv=2, site="site", atlas=self.atlas)

    @cached_property
    def scans(self) -> pd.DataFrame:
        """Grey matter and PET at 2 mm, in `folder`/gm and `folder`/fdg."""
        cohort = make_cohort(self.n_scans // 4, modalities=("gm", "fdg"), random_state=SEED)
        return write_scans(cohort, self.folder, voxel_size=2)

    @cached_property
    def participants_file(self) -> Path:
        return self._written(self.cohort.participants, "people.tsv")

    @cached_property
    def regions_file(self) -> Path:
        return self._written(self.X, "regions.tsv")

    @cached_property
    def visits_file(self) -> Path:
        """Six visits each, at which those who progress have dementia from month 24."""
        people = self.y.reset_index().merge(pd.Series(VISIT_MONTHS, name="month"), how="cross")
        states = people["diagnosis"].replace({"sMCI": "MCI", "pMCI": "MCI"})
        converted = (people["diagnosis"] == "pMCI") & (people["month"] >= 24)
        visits = people.assign(diagnosis=np.where(converted, "AD", states))
        return self._written(visits.set_index("participant_id"), "visits.tsv")

    def _written(self, table: pd.DataFrame, name: str) -> Path:
        table.to_csv(self.folder / name, sep="\t")
        return self.folder / name


def print_by_size(title: str, rows: dict[str, Callable[[Study], float]]) -> None:
    """Print the seconds that each row gives at each size. The command line may choose some."""
    parser = argparse.ArgumentParser(description=title)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the rows' names")
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    options = parser.parse_args()
    print(f"\n### {title}\n\n| Work | {' | '.join(options.sizes)} |")
    print(f"|---|{'--:|' * len(options.sizes)}")
    with tempfile.TemporaryDirectory() as folder:
        studies = [Study(Path(tempfile.mkdtemp(dir=folder)), *SIZES[s]) for s in options.sizes]
        for name, row in rows.items():
            if any(part in name for part in options.only):
                cells = " | ".join(f"{row(study):.3f}" for study in studies)
                print(f"| {name} | {cells} |", flush=True)
