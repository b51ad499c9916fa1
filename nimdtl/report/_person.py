"""From a model and its predictions to a folder of pages."""

import glob
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features import (
    UNKNOWN,
    final_step,
    masker_and_estimator,
    plain_score,
    roles_of,
    screen_of,
)
from nimdtl._records import write_table
from nimdtl._utils.feature_names import split_feature
from nimdtl._utils.files import Outputs, PathLike
from nimdtl._utils.html import render
from nimdtl.adaptation import ancestry_of, norms_of, z_scores
from nimdtl.base import region_contributions
from nimdtl.cohort import Cohort
from nimdtl.plotting import report_style
from nimdtl.report._person_parts import (
    Brains,
    against_controls,
    among_stages,
    curve,
    describe_columns,
    drivers,
    percent,
    probability,
    quality,
    reference,
    value_text,
)

INDEX, Z_SCORES = "pages.tsv", "z_scores.tsv"
_LONGEST_STEM = 80
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.I)


def id_parts(key: Any) -> list[str]:
    """A row's person, and its visit if that has a name."""
    parts = key if isinstance(key, tuple) else (key,)
    return [str(part) for part in parts if not pd.isna(part) and part != ""]


def page_names(index: pd.Index) -> list[str]:
    """A file name for each row that is safe on any system, and differs from the others in any case.

    An id that cannot stand as it is gets a digest, so that it never looks like another person's.
    """
    ids = [id_parts(key) for key in index]
    count = Counter("_".join(parts).lower() for parts in ids)
    names = []
    for parts in ids:
        text = "_".join(parts)
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", text)[:_LONGEST_STEM].strip("-") or "id"
        if stem != text or count[text.lower()] > 1 or _WINDOWS_DEVICES.fullmatch(stem):
            stem += "~" + hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
        names.append(f"{stem}.html")
    return names


@contextmanager
def page_folder(
    folder: PathLike, index: pd.Index, *, overwrite: bool, inputs: Iterable[PathLike]
) -> Iterator[Path]:
    """Hold a folder for these rows' pages, or refuse it at once. Gives the place for the drafts."""
    option = "`pages` (--pages)"
    if Path(folder).is_file():
        raise NotADirectoryError(f"{folder} is a file. Give {option} the name of a folder.")
    outputs = Outputs(Path(folder), prefix=".nimdtl-pages", option=option)
    with outputs.locked():
        names = [INDEX, Z_SCORES, *map(glob.escape, page_names(index))]
        outputs.check(names, overwrite=overwrite, inputs=inputs)
        yield outputs.drafts
        outputs.publish()


class _People:
    """All that the pages say of the rows that have a prediction."""

    def __init__(self, model: Any, cohort: Cohort, X: pd.DataFrame) -> None:
        masker, estimator = masker_and_estimator(model)
        self.X, rows = X, X.index
        self.model, table = final_step(estimator, X)
        if not isinstance(table, pd.DataFrame):
            raise ValueError(
                "`pages` (--pages) needs the regions' names, which a step of this pipeline drops. "
                "Call its `set_output(transform='pandas')`, and fit it again."
            )
        last, norms = self.model, norms_of(estimator)
        self.scores = plain_score(last, table)
        self.z = pd.DataFrame(index=rows) if norms is None else z_scores(estimator, self.X)
        self.coverage = cohort.coverage.reindex(rows)
        self.effects = region_contributions(estimator, self.X)
        self.differences = table[list(self.effects)].astype(float) - last.representation_.centre
        nuisance = roles_of(estimator).nuisance
        self.features = [name for name in self.X if name not in nuisance]
        self.covariates = list(dict.fromkeys([*(norms.covariates if norms else []), *nuisance]))
        screen = screen_of(estimator)
        measures = dict.fromkeys([*self.features, *self.z], UNKNOWN)
        measures |= dict(zip(screen.names, screen.measures, strict=True)) if screen else {}
        measures |= dict(zip(self.effects, last.measures_, strict=True))
        modalities = list(getattr(model, "making_", None) or cohort.making)
        self.words = describe_columns(measures, modalities[0] if len(modalities) == 1 else "")
        self.clinical = [name for name in self.features if measures[name] == "clinical"]
        self.brains = Brains(self.z.columns, masker, self.words) if norms else None
        self.norms, self.measures = norms, set(measures.values())
        self.common = {
            "refused": None,
            "is_timed": last.task_.is_timed,
            "adaptations": ancestry_of(estimator),
            "has_scans": not cohort.coverage.empty,
            "is_adjusted": bool(nuisance),
        }

    def of(self, row: int) -> dict[str, Any]:
        """The values that the template takes, for a row by its place."""
        values, z = self.X.iloc[row], self.z.iloc[row]
        given = {split_feature(name)[1]: values[name] for name in self.covariates if name in values}
        scores = {split_feature(name)[1]: values[name] for name in self.clinical}
        return self.common | {
            "given": {name: value_text(value) for name, value in (given | scores).items()},
            "not_given": [name for name, value in given.items() if pd.isna(value)],
            "stages": among_stages(self.model, self.scores[row]),
            "controls": self.norms and reference(self.norms, self.measures, values, self.model),
            "regions": against_controls(z.astype(float), self.words),
            "drivers": drivers(
                self.effects.iloc[row], self.differences.iloc[row], values, self.words
            ),
            "pictures": self.brains.of(z) if self.brains else [],
            "quality": quality(values[self.features], z, self.coverage.iloc[row], self.words),
        }


def write_pages(
    model: Any,
    cohort: Cohort,
    X: pd.DataFrame,
    predictions: pd.DataFrame,
    folder: Path,
    prevalence: float | None,
) -> None:
    """Write a page for each row of `predictions`. `X` has those that were not refused."""
    people, refused = _People(model, cohort, X), predictions["refused"]
    last, names = people.model, page_names(refused.index)
    index = predictions.filter(regex=r"^probability(_[\d.]+)?$")
    months = [float(name.partition("_")[2]) for name in index if last.task_.is_timed]
    with report_style():
        for (key, cause), name, row in zip(
            refused.items(), names, X.index.get_indexer(refused.index), strict=True
        ):
            content = {"refused": cause}
            if row >= 0 and last.task_.is_timed:
                content = people.of(row) | {
                    "outcome": curve(last, people.scores[row], np.array(months))
                }
            elif row >= 0:
                value = predictions.loc[key, ["probability", "risk"]].dropna().iloc[0]
                content = people.of(row) | {"outcome": probability(last, value, prevalence)}
            page = render("person.html", title=", ".join(id_parts(key)), percent=percent, **content)
            (folder / name).write_text(page.html, encoding="utf-8")
    write_table(index.assign(refused=refused, page=names), folder / INDEX)
    if people.z.shape[1]:
        write_table(people.z.reindex(refused.index), folder / Z_SCORES)
