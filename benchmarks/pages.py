"""The time that a person's page takes."""

import tempfile
import time
from pathlib import Path

import numpy as np
from study import SEED
from threadpoolctl import threadpool_limits

from nimdtl import StageTransferClassifier
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort
from nimdtl.workflows import predict_cohort

CONFOUNDS = ["age", "sex", "icv"]


def timing() -> None:
    print("\n### A page per person, for 200 simulated people\n")
    print("| Pictures | CPU seconds a page | MB a page |\n|---|--:|--:|")
    study, new = (make_cohort(50, modalities=("gm", "fdg"), random_state=SEED + k) for k in (0, 1))
    model = adjusted(StageTransferClassifier(study.target), CONFOUNDS)
    model.fit(study.X.join(study.participants[CONFOUNDS]), study.y)
    tables = {
        name: new.X.filter(like=f"{name}__").rename(columns=lambda one: one.split("__")[1])
        for name in new.modalities
    }
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        predict_cohort(model, new.participants, features=tables, pages=folder)
        each = (time.process_time() - start) / len(new.X)
        pages = [path.read_text("utf-8") for path in Path(folder).glob("*.html")]
    assert [page.count("<img") for page in pages] == [2] * len(new.X)
    print(f"| Grey matter and FDG | {each:.3f} | {np.mean(list(map(len, pages))) / 1e6:.2f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        timing()
