"""The default `evaluate`, with its report, beside one model on the same folds in scikit-learn."""

import compileall
import tempfile
from pathlib import Path

from commands import TASK, command, python, table, written
from study import Study
from timing import print_header, print_row

import nimdtl

BY_HAND = """
import numpy as np, pandas as pd
from nilearn import maskers, plotting
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

tested = pd.read_csv("results/predictions.tsv", sep="\\t", index_col="participant_id")
tested = tested.query("model == 'stage'")
y = tested["positive"].groupby(level=0).first()
X = pd.read_csv("regions.tsv", sep="\\t", index_col=0).loc[y.index]
model, aucs = make_pipeline(StandardScaler(), LogisticRegressionCV()), []
for _, fold in tested.groupby(["repeat", "fold"]):
    model.fit(X.drop(fold.index), y.drop(fold.index))
    aucs.append(roc_auc_score(y[fold.index], model.decision_function(X.loc[fold.index])))
assert np.mean(aucs) > 0.55
masker = maskers.NiftiLabelsMasker("atlas.nii.gz").fit()
plotting.plot_stat_map(masker.inverse_transform(model.fit(X, y)[-1].coef_), output_file="map.png")
"""


def main():
    compileall.compile_dir(nimdtl.__path__[0], quiet=1)
    print_header("`nimdtl evaluate` with its defaults: six models, the statistics and the report")
    for n_regions in (116, 1000):
        with tempfile.TemporaryDirectory() as folder:
            study = Study(Path(folder), 800, n_regions, 0)
            study.atlas.labels_img.to_filename(study.folder / "atlas.nii.gz")
            study.atlas.lut.to_csv(study.folder / "atlas.tsv", sep="\t", index=False)
            options = *table(study), *TASK, "--atlas", "atlas.nii.gz"
            ours = command(study, "evaluate", "results", *options)
            assert written(study, "results/summary.tsv")["auc"].iloc[0] > 0.6
            theirs = python(study, "-W", "ignore", "-c", BY_HAND)
        print_row(f"800 × {n_regions:,}", "One LogisticRegressionCV and a map", theirs, ours, 0)


if __name__ == "__main__":
    main()
