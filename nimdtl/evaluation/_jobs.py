"""Running all fits of a comparison in parallel, except those that a checkpoint holds."""

import inspect
import io
import pickle
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zipfile import BadZipFile

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._features import Shared
from nimdtl._utils.files import PathLike, atomic_path
from nimdtl._utils.parallel import map_jobs
from nimdtl._utils.types import Floats
from nimdtl._utils.warnings import recorded_warnings
from nimdtl.evaluation._adaptation import adapt_to_site, unseen_sites
from nimdtl.evaluation._candidates import Lineup
from nimdtl.evaluation._folds import Candidate, Refit, Setup
from nimdtl.evaluation._outcomes import Outcome
from nimdtl.evaluation._protocols import Protocol, Split
from nimdtl.evaluation._statistics import N_JACKKNIFE_FOLDS
from nimdtl.evaluation._study import Study
from nimdtl.exceptions import NimdtlWarning

MAX_PERMUTATIONS = 100_000
# A checkpoint is written only when all the fits that run together have ended.
_MOST_TOGETHER = 8
Arrays = Mapping[str, NDArray[Any]]


def shuffled(study: Study, random: np.random.Generator) -> Study:
    """The study after the target's people have swapped diagnoses among themselves.

    Labels are permuted among people with the same number of visits, sites and cohort, so that only
    the link to the features is broken. Rows outside the target keep their diagnoses.
    """
    rows = np.flatnonzero(study.signs)
    rows = rows[np.argsort(study.person[rows], kind="stable")]
    site = np.zeros_like(study.person) if study.site is None else pd.factorize(study.site)[0]
    place = 2 * site + study.external
    alike: dict[bytes, list[np.ndarray]] = {}
    for visits in np.split(rows, np.flatnonzero(np.diff(study.person[rows])) + 1):
        alike.setdefault(place[visits].tobytes(), []).append(visits)
    source = np.arange(len(study.person))
    for people in map(np.array, alike.values()):
        source[people] = random.permutation(people)
    follow_up = study.follow_up and study.follow_up.take(source)
    return replace(study, diagnosis=study.diagnosis[source], follow_up=follow_up)


def permuted_auc(
    candidate: Candidate, study: Study, protocol: Protocol, outcome: Outcome, number: int
) -> Arrays:
    """Shuffle, split anew, and fit everything again. All models get the same shuffles."""
    study = shuffled(study, np.random.default_rng([protocol.seed, number]))
    splits = protocol.splits(study)
    scores = [candidate.test_scores(study, split, f"permutation {number}") for split in splits]
    held_out: Any = outcome.held_out(study, [split.test for split in splits], protocol.rotated)
    found = outcome.estimates(held_out, {"score": np.concatenate(scores)})
    return {"auc": np.array(found[study.task.measure].value)}


def permutation_p_value(auc: float, null: Floats) -> float:
    """The share of runs, the real one among them, that did not do worse."""
    return float((1 + np.count_nonzero(~(null < auc - 1e-12))) / (1 + len(null)))


_PACKAGES = ("nimdtl", "numpy", "scipy", "scikit-learn", "pandas", "nilearn", "pot")


@cache
def versions() -> dict[str, str]:
    """The versions that a result depends on."""
    return {"python": sys.version.split()[0]} | {name: version(name) for name in _PACKAGES}


def fingerprint(value: Any) -> str:
    """A digest of data, settings and models."""
    if isinstance(value, pd.DataFrame):
        content = pd.util.hash_pandas_object(value).to_numpy()
        value = [list(value.columns), list(map(str, value.dtypes)), content]
    return str(joblib.hash(value))


def is_versioned(value: Any) -> bool:
    """Whether all code in a model is fixed by `versions`. A caller's own could change unseen."""
    modules = set()

    class Finder(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if inspect.isclass(part) or inspect.isfunction(part):
                modules.add(str(part.__module__).partition(".")[0])
            return NotImplemented

    try:
        Finder(io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return modules <= {"nimdtl", "numpy", "scipy", "sklearn", "pandas", *sys.stdlib_module_names}


class Checkpoint:
    """A folder with one file of plain arrays for each finished job."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def load(self, key: str) -> Arrays | None:
        """A job's arrays, or None if it never finished or its file was damaged."""
        try:
            with (self.folder / f"{key}.npz").open("rb") as file:
                return dict(np.load(file, allow_pickle=False))
        except (FileNotFoundError, BadZipFile, EOFError, ValueError):
            return None

    def save(self, key: str, arrays: Arrays) -> None:
        with atomic_path(self.folder / f"{key}.npz") as draft:
            np.savez(draft, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Job:
    """One unit of work, with its data inside. `about` is all else that a checkpoint depends on.

    As an argument of its own, joblib would scatter the data to one Dask worker, and lose it with
    that worker.
    """

    kind: Literal["fold", "refit", "site", "permutation"]
    candidate: Candidate
    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    about: Any = None


def _run_together(jobs: list[_Job]) -> list[tuple[Any, list[Warning]]]:
    """Each job's result, and its warnings, which a worker could not show."""
    outputs, fold = [], Shared()
    for job in jobs:
        shared = [fold] if job.kind == "fold" else []
        with recorded_warnings(show=False) as found:
            outputs.append((job.work(job.candidate, *job.arguments, *shared), found))
    return outputs


def _batches(jobs: list[_Job], n_jobs: int | None) -> list[list[_Job]]:
    """The jobs in order. A fold's go together, as far as every worker still gets several turns."""
    size = int(np.clip(len(jobs) // (4 * joblib.effective_n_jobs(n_jobs)), 1, _MOST_TOGETHER))
    runs = groupby(jobs, lambda job: job.about[0] if job.kind == "fold" else -id(job))
    alike = [list(run) for _, run in runs]
    return [run[k : k + size] for run in alike for k in range(0, len(run), size)]


def _fold(
    one: Candidate, study: Study, split: Split, outcome: Outcome, k: int, fold: Shared
) -> Any:
    output = one.test(study, split, outcome, fold)
    if k >= N_JACKKNIFE_FOLDS:
        output["training_score"] = np.empty(0)
    return output


class Fits(NamedTuple):
    """All that was fitted, by model."""

    outputs: dict[str, list[Arrays]]
    refits: dict[str, Refit]
    null_aucs: dict[str, Floats]
    sites: dict[Any, Any]


def run_fits(
    lineup: Lineup,
    setup: Setup,
    n_permutations: int,
    checkpoint: Checkpoint | None,
    n_jobs: int | None,
    verbose: int,
) -> Fits:
    """Fit every model on every fold, on everyone, and on every permutation.

    The first is also adapted to each site that it has not seen. A model that is
    `identical` to another gets that one's results.
    """
    study, outcome, protocol, splits = setup
    candidates = [one for one in lineup.candidates if one.name not in lineup.identical]
    # Each model is scheduled early, so that a faulty one fails before hours are spent on others.
    jobs = [
        _Job("fold", one, _fold, (study, split, outcome, k), (k, split))
        for k, split in enumerate(splits)
        for one in candidates
    ]
    refits = [_Job("refit", one, Candidate.refit, (study,)) for one in candidates]
    jobs[len(candidates) : len(candidates)] = refits
    sites = unseen_sites(study, splits)
    for rows, split in sites.values():
        jobs.append(_Job("site", candidates[0], adapt_to_site, (study, rows, split, protocol.seed)))
    shuffling = protocol.for_permutations()
    jobs += [
        _Job("permutation", one, permuted_auc, (study, shuffling, outcome, k), (k, shuffling))
        for k in range(n_permutations)
        for one in candidates
    ]

    results: list[Any] = [None] * len(jobs)
    keys = {} if checkpoint is None else _keys(jobs, study, outcome)
    if checkpoint is not None:
        for position, key in keys.items():
            if (stored := checkpoint.load(key)) is not None:
                results[position] = dict(stored)
                for text in results[position].pop("warnings", []):
                    warnings.warn(str(text), NimdtlWarning, stacklevel=2)
    waiting = [position for position, result in enumerate(results) if result is None]
    batches, progress = _batches([jobs[k] for k in waiting], n_jobs), "Fitting" if verbose else None
    finished = map_jobs(_run_together, batches, n_jobs=n_jobs, progress=progress)
    for position, (result, found) in zip(waiting, chain.from_iterable(finished), strict=True):
        for warning in found:
            warnings.warn(warning, stacklevel=2)
        results[position] = result
        if checkpoint is not None and position in keys:
            checkpoint.save(keys[position], result | {"warnings": np.array(found, str)})

    done = defaultdict(list)
    for job, result in zip(jobs, results, strict=True):
        done[job.kind, job.candidate.name].append(result)
    runs = {one.name: lineup.identical.get(one.name, one.name) for one in lineup.candidates}
    return Fits(
        {name: done["fold", run] for name, run in runs.items()},
        {name: done["refit", run][0] for name, run in runs.items()},
        {
            name: np.array([one["auc"] for one in done["permutation", run]])
            for name, run in runs.items()
        },
        dict(zip(sites, done["site", candidates[0].name], strict=True)),
    )


def _keys(jobs: list[_Job], study: Study, outcome: Outcome) -> dict[int, str]:
    """A name for each job that can be stored. Fitted models cannot: they would need pickle."""
    rows = [study.diagnosis, study.person, study.external, study.site]
    setting = fingerprint([versions(), study.target, rows, outcome.fold_settings])
    candidates = [job.candidate for job in jobs if job.kind == "refit"]
    tables = {id(one.table): one.table for one in candidates}
    data = {key: fingerprint(table) for key, table in tables.items()}
    models = {
        one.name: fingerprint([setting, one.model, data[id(one.table)]])
        for one in candidates
        if is_versioned(one.model)
    }
    return {
        position: fingerprint([models[job.candidate.name], job.about])
        for position, job in enumerate(jobs)
        if job.about is not None and job.candidate.name in models and is_versioned(job.about)
    }
