"""From a model and its predictions to a folder of pages."""

import glob
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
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
from nimdtl._records import (
    CDR_LABELS,
    DATE_COLUMNS,
    DIAGNOSIS_COLUMNS,
    find_column,
    text_of,
    write_table,
)
from nimdtl._utils.feature_names import modality_of, split_feature
from nimdtl._utils.files import Outputs, PathLike
from nimdtl._utils.html import render
from nimdtl.adaptation import ancestry_of, norms_of, z_scores
from nimdtl.base import region_contributions
from nimdtl.cohort import Cohort
from nimdtl.report._person_parts import (
    Brains,
    against_controls,
    among_stages,
    curve,
    describe_columns,
    drivers,
    own_scan,
    percent,
    probability,
    quality,
    reference,
    value_text,
)

INDEX, Z_SCORES = "pages.tsv", "z_scores.tsv"
_CDR = {one: name for k, name in enumerate(("CN", "MCI", "dementia")) for one in CDR_LABELS[k]}
_LONGEST_STEM = 80
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.I)


def page_names(index: pd.Index) -> dict[Any, str]:
    """Each person's file name, which is safe on any system and differs from the others in any case.

    An id that cannot stand as it is gets a digest, so that it never looks like another person's.
    """
    ids = {person: str(person) for person in index.get_level_values(0)}
    count = Counter(map(str.lower, ids.values()))
    names = {}
    for person, text in ids.items():
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", text)[:_LONGEST_STEM].strip("-") or "id"
        if stem != text or count[text.lower()] > 1 or _WINDOWS_DEVICES.fullmatch(stem):
            stem += "~" + hashlib.sha256(json.dumps([text]).encode()).hexdigest()[:12]
        names[person] = f"{stem}.html"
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
        names = [INDEX, Z_SCORES, *map(glob.escape, page_names(index).values())]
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
            "task": last.task_,
            "removed": []
            if getattr(last, "uses_confounds", False)
            else roles_of(estimator).confounds,
            "adaptations": ancestry_of(estimator),
            "has_scans": not cohort.coverage.empty,
            "is_adjusted": bool(nuisance),
        }

    def scanned(self, row: int, modalities: pd.Index) -> set[str]:
        """The modalities whose scan could be measured."""
        covered = self.coverage.iloc[row]
        return {modality_of(name) or modalities[0] for name in covered.index[covered > 0]}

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
            "regions": against_controls(z.astype(float), values, self.words),
            "drivers": drivers(
                self.effects.iloc[row], self.differences.iloc[row], values, self.words
            ),
            "pictures": self.brains.of(z) if self.brains else [],
            "quality": quality(values[self.features], z, self.coverage.iloc[row], self.words),
        }


def _visits(cohort: Cohort, task: Any) -> pd.DataFrame:
    """Each row's visit and date, and its diagnosis if the task is not about such people."""
    index = cohort.scans.index
    table = cohort.participants.reindex(index)
    visits = pd.DataFrame({"date": text_of(table, find_column(table, DATE_COLUMNS))})
    visits["name"] = index.get_level_values(-1).fillna("") if index.nlevels > 1 else ""
    names = filter(None, (*DIAGNOSIS_COLUMNS, task.column))
    said = pd.DataFrame({name: text_of(table, find_column(table, [name])) for name in names})
    if task.column != "CDR":
        said["CDR"] = pd.to_numeric(said["CDR"].str.replace(",", "."), "coerce").map(_CDR)

    def outside(cells: Any) -> str:
        given = [one for one in cells if isinstance(one, str) and one]
        found = given if all(map(task.is_before, given)) else list(filter(task.is_past, given))
        return re.sub(r"[.,]0$", "", found[-1]) if found else ""

    return visits.assign(outside=list(map(outside, said.to_numpy())))


def write_pages(
    model: Any,
    read: Cohort,
    measured: Cohort,
    X: pd.DataFrame,
    predictions: pd.DataFrame,
    folder: Path,
    prevalence: float | None,
) -> None:
    """Write a page for each person in `predictions`. `X` has the rows that were not refused."""
    people, rows = _People(model, measured, X), predictions.index
    last, names, ids = people.model, page_names(rows), rows.get_level_values(0)
    visits = _visits(read, last.task_).reindex(rows).assign(row=X.index.get_indexer(rows))
    index = predictions.filter(regex=r"^(probability(_[\d.]+)?|signature_z)$")
    months = np.array([name.partition("_")[2] for name in index if last.task_.is_timed], float)
    shown = index.iloc[:, -1].fillna(predictions.get("risk", np.nan))
    visits = visits.assign(refused=predictions["refused"].fillna(""), value=shown)
    scans, volumes = (
        read.scans.reindex(rows),
        read.volumes.reindex(rows, columns=read.scans.columns),
    )
    for person, own in visits.reset_index(drop=True).groupby(ids, sort=False):
        usable = own[own["row"] >= 0]
        content: dict[str, Any] = {"visits": list(own.itertuples()), "visit": None}
        if len(usable):
            *_, visit = usable.itertuples()
            content |= people.of(visit.row) | {"visit": visit, "months": months}
            content["z"] = people.z.iloc[usable["row"]].set_axis(usable.index)
            content["scans"] = {
                modality: own_scan(path, volumes[modality].iloc[visit.Index])
                for modality, path in scans.iloc[visit.Index].dropna().items()
                if modality in people.scanned(visit.row, scans.columns)
            }
            if last.task_.is_timed:
                content["outcome"] = curve(last, people.scores[visit.row], months)
            elif last.task_.has_outcome:
                content["outcome"] = probability(last, visit.value, prevalence)
        page = render(
            "person.html", title=str(person), percent=percent, today=date.today(), **content
        )
        (folder / names[person]).write_text(page.html, encoding="utf-8")
    outside = visits["outside"].mask(visits["outside"] == "")
    index = index.mask(outside.notna(), axis=0).assign(diagnosis_outside_model=outside)
    write_table(index.assign(refused=predictions["refused"], page=ids.map(names)), folder / INDEX)
    if people.z.shape[1]:
        write_table(people.z.reindex(rows), folder / Z_SCORES)
