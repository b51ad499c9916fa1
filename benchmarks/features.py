"""Every public function but the models' fits, at three sizes, in CPU seconds.

A row in italics is the floor, or the best peer, of the rows above it.
"""

import io
from functools import partial
from pathlib import Path

import deflate
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from study import SEED, TARGET, print_by_size
from timing import seconds

import nimdtl
from nimdtl import plotting
from nimdtl._records import read_table
from nimdtl.adaptation import z_scores
from nimdtl.baselines import make_model
from nimdtl.cohort import find_images, label_progression, read_cohort
from nimdtl.datasets import make_cohort
from nimdtl.decoding import region_contributions
from nimdtl.evaluation import permutation_test
from nimdtl.metrics import classification_metrics, delong_test
from nimdtl.report import write_maps

ROWS = {}


def row(name):
    """Register a function that checks an answer on a study, and returns the job to time."""

    def register(prepare):
        ROWS[name] = lambda study: seconds(prepare(study), 0.5)
        return prepare

    return register


def measuring(masker, scans):
    assert np.nanmean(masker.fit().transform(scans[:2])) > 0
    return partial(masker.transform, scans)


row("`GMMasker`")(lambda study: measuring(nimdtl.GMMasker(), study.scans["gm"]))
row("`GMMasker`, the table's regions")(
    lambda study: measuring(nimdtl.GMMasker(study.atlas), study.scans["gm"])
)
row("`FDGMasker`")(lambda study: measuring(nimdtl.FDGMasker(), study.scans["fdg"]))


@row("*Inflating one modality*")
def _(study):
    return lambda: sum(
        len(deflate.gzip_decompress(Path(scan).read_bytes())) for scan in study.scans["gm"]
    )


@row("`MultimodalMasker`")
def _(study):
    masker = nimdtl.MultimodalMasker({"gm": nimdtl.GMMasker(), "fdg": nimdtl.FDGMasker()})
    return measuring(masker, study.scans[["gm", "fdg"]])


@row("A masker's report")
def _(study):
    return partial(nimdtl.GMMasker().fit().generate_report, study.scans["gm"])


@row("`inverse_transform`")
def _(study):
    return partial(nimdtl.GMMasker(study.atlas).fit().inverse_transform, study.X.iloc[0])


@row("`StageTransferDecoder.fit`")
def _(study):
    decoder = nimdtl.StageTransferDecoder(target=TARGET)
    return partial(decoder.fit, study.scans["gm"], study.scans["diagnosis"])


@row("`find_images`")
def _(study):
    assert len(study.scans) == len(find_images(study.folder / "gm"))
    return partial(find_images, study.folder / "gm")


@row("`read_cohort`, folders of scans")
def _(study):
    folders = {name: Path(study.scans[name].iloc[0]).parent for name in ("gm", "fdg")}
    read = partial(read_cohort, study.folder / "participants.tsv", diagnosis="diagnosis", **folders)
    assert read().scans["gm"].tolist() == study.scans["gm"].tolist()
    return read


def reading(study, features):
    read = partial(read_cohort, study.participants_file, diagnosis="diagnosis", features=features)
    np.testing.assert_array_equal(read().X, study.X)
    return read


row("`read_cohort`, a DataFrame")(lambda study: reading(study, study.X))
row("`read_cohort`, a TSV file")(lambda study: reading(study, study.regions_file))


@row("Of that, reading the file")
def _(study):
    read = partial(read_table, study.regions_file, as_numbers=lambda names: names[1:])
    np.testing.assert_array_equal(read().iloc[:, 1:], study.X)
    return read


@row("*`pandas.read_csv`*")
def _(study):
    return partial(pd.read_csv, study.regions_file, sep="\t")


@row("`label_progression`")
def _(study):
    labels = label_progression(study.visits_file)
    assert (labels["progression"] == "pMCI").sum() == (study.y == "pMCI").sum()
    return partial(label_progression, study.visits_file)


@row("`make_cohort`")
def _(study):
    return partial(make_cohort, study.n_people // 4, study.n_regions, random_state=SEED)


@row("`compare`, `target-only`, 10 folds")
def _(study):
    return partial(nimdtl.compare, ["target-only"], study.X, study.y, target=TARGET, cv=10)


@row("The same, with age and site removed")
def _(study):
    X = study.X.join(study.cohort.participants[["age", "site"]])
    removed = {"confounds": ["age"], "site": "site"}
    return partial(nimdtl.compare, ["target-only"], X, study.y, target=TARGET, cv=10, **removed)


@row("`permutation_test`, the same folds, 2 permutations")
def _(study):
    return partial(
        permutation_test, "target-only", study.X, study.y, target=TARGET, cv=10, n_permutations=2
    )


@row("10 separate fits, each with its checks")
def _(study):
    X, y = study.X.to_numpy(), study.y.to_numpy(str)
    model, folds = make_model("target-only", target=TARGET), StratifiedKFold(10).split(X, y)
    trains = [train for train, _ in folds]
    return lambda: [model.fit(X[train], y[train]) for train in trains]


def scores(study):
    truth = study.y.isin(["pMCI", "AD"]).to_numpy()
    return truth, *np.random.default_rng(SEED).normal(truth, size=(2, len(truth)))


row("`classification_metrics`")(lambda study: partial(classification_metrics, *scores(study)[:2]))
row("`delong_test`")(lambda study: partial(delong_test, *scores(study)))
row("*`roc_auc_score`*")(lambda study: partial(roc_auc_score, *scores(study)[:2]))


def fitted(study):
    return make_model("pooled", target=TARGET).fit(study.X, study.y)


row("`region_contributions`")(lambda study: partial(region_contributions, fitted(study), study.X))


@row("`adapt_model`, on about 80 people")
def _(study):
    model = make_model("stage", target=TARGET).fit(study.X, study.y)
    local = slice(None, None, max(len(study.X) // 80 // 2 * 2 - 1, 1))
    return partial(nimdtl.adapt_model, model, 0.95 * study.X[local], study.y[local])


row("`z_scores`")(lambda study: partial(z_scores, fitted(study), study.X))


@row("`save_model` and `load_model`")
def _(study):
    model, path = fitted(study), study.folder / "pooled.nimdtl"

    def round_trip():
        nimdtl.save_model(model, path)
        return nimdtl.load_model(path)

    np.testing.assert_array_equal(round_trip().predict(study.X), model.predict(study.X))
    return round_trip


def drawn(plot, *arguments):
    def draw():
        plot(*arguments)
        plt.savefig(io.BytesIO())
        plt.close("all")

    return draw


for name in ("roc", "calibration", "subgroups", "region_effects", "brain_map", "surface_map"):
    plot = getattr(plotting, f"plot_{name}")
    row(f"`plot_{name}`")(lambda study, plot=plot: drawn(plot, study.result))
row("`plot_transfer`")(lambda study: drawn(plotting.plot_transfer, study.result.models["stage"]))
row("`plot_embedding`")(lambda study: drawn(plotting.plot_embedding, study.X, study.y))
row("`plot_violins`")(
    lambda study: drawn(plotting.plot_violins, study.X, study.y, study.atlas.names[:3])
)


@row("`plot_transport`")
def _(study):
    model = make_model("ot-anova", target=TARGET).fit(study.X, study.y)
    return drawn(plotting.plot_transport, model, study.X, study.y)


row("*An empty plot*")(lambda study: drawn(plt.subplots))
row("`write_maps`, 2 models")(lambda study: partial(write_maps, study.result, study.folder))
row("`generate_report`")(lambda study: study.result.generate_report)


if __name__ == "__main__":
    plt.switch_backend("agg")
    print_by_size("Seconds per call", ROWS)
