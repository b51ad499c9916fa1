"""Reading a simulated study's tables, beside `pandas.read_csv` of its table of regions.

Each call is the first in a new process, so that no id or column name is cached.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from study import SIZES, Study

from nimdtl.cohort import read_cohort

TIMED = """
import sys, time
import pandas as pd
from nimdtl._records import read_table
from nimdtl.cohort import read_cohort

people, regions = sys.argv[1:]
start = time.process_time()
{}
print(time.process_time() - start)
"""
JOBS = {
    "`pandas.read_csv`": "pd.read_csv(regions, sep='\\t')",
    "nimdtl, reading the file": "read_table(regions, as_numbers=lambda names: names[1:])",
    "`read_cohort`, with its checks and joins": (
        "read_cohort(people, diagnosis='diagnosis', features=regions)"
    ),
}


def first_call_seconds(job: str, study: Study) -> float:
    files = study.participants_file, study.regions_file
    return float(subprocess.check_output([sys.executable, "-c", TIMED.format(job), *files]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        study = Study(Path(folder), *SIZES["Large"])
        cohort = read_cohort(study.participants_file, features=study.regions_file)
        np.testing.assert_array_equal(cohort.X, study.X)
        rounds = [[first_call_seconds(job, study) for job in JOBS.values()] for _ in range(5)]
    times = np.min(rounds, axis=0)
    print(f"\n### A TSV file of {study.n_people:,} rows and {study.n_regions:,} regions\n")
    print("| Work | Seconds | Time over that of pandas |\n|---|--:|--:|")
    for work, taken in zip(JOBS, times, strict=True):
        print(f"| {work} | {taken:.2f} | {taken / times[0]:.2f}× |")
