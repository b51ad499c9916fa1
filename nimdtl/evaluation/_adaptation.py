"""Each unseen site before and after the main model is adapted on that site's own controls."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from nimdtl._features import MIN_CONTROLS, classifier_in, input_names, positive_score
from nimdtl._utils.types import Floats, Rows
from nimdtl._utils.warnings import recorded_warnings
from nimdtl.adaptation import Adaptation, adapt_table, ancestry_of, norms_of
from nimdtl.base import take_rows
from nimdtl.evaluation._folds import Candidate
from nimdtl.evaluation._outcomes import BinaryOutcome, interval_columns, intervals
from nimdtl.evaluation._protocols import Split
from nimdtl.evaluation._study import Study

_ALL_SITES = "all sites"
# If the controls are the negative class, half of them, up to this many, are used for adaptation.
_MOST_TAKEN_FROM_TARGET = 25


class _Scored(NamedTuple):
    """A site's tested rows; their log-odds before and after, and their shift to the prevalence."""

    test: Rows
    scores: dict[str, Floats]
    shift: Floats
    record: Adaptation


def adapt_to_site(
    candidate: Candidate, study: Study, rows: Rows, split: Split, seed: int
) -> _Scored | tuple[int, str] | None:
    """A site's scores, or its number of controls and why it has none. None without norms."""
    table = candidate.table
    # The fold has given its warnings already.
    with recorded_warnings(show=False), candidate.named_in_errors(str(split)):
        model = candidate.fit(study, split.train)
        norms = norms_of(model)
        if norms is None:
            return None
        controls, test = _share_out(study, rows, norms.stage, seed)
        n_controls = np.unique(study.person[controls]).size
        if n_controls < MIN_CONTROLS:
            return n_controls, f"Fewer than {MIN_CONTROLS} controls."
        if np.unique(study.signs[test]).size < 2:
            return n_controls, "No one is left to test in one of the two classes."
        everyone = np.ones(controls.size, bool)
        # Without the ids in the index, an error names no one.
        local = take_rows(table, controls).reset_index(drop=True)
        try:
            adapted = adapt_table(model, local, study.person[controls], everyone, 0 * everyone)
        except ValueError as error:
            return n_controls, str(error)
        X = take_rows(table, test)
        scores = {
            "before": positive_score(model, X),
            "after": positive_score(adapted, X[input_names(adapted)]),
        }
    last = classifier_in(model)
    shift = np.full(test.size, logit(last.prevalence_) - logit(last.prior_))
    return _Scored(test, scores, shift, ancestry_of(adapted)[-1])


def unseen_sites(study: Study, splits: list[Split]) -> dict[Any, tuple[Rows, Split]]:
    """By site: all its rows, and the split in which it is tested."""
    if study.task.is_timed:
        return {}
    sites = pd.Series("external" if study.site is None else study.site, range(len(study.person)))
    if study.external.any():
        groups = sites[study.external].astype(object).fillna("external").astype(str)
        return {name: (rows.index.to_numpy(), splits[0]) for name, rows in groups.groupby(groups)}
    unseen = [split for split in splits if split.site is not None]
    return {split.site: (np.flatnonzero(sites == split.site), split) for split in unseen}


def _share_out(study: Study, rows: Rows, stage: Any, seed: int) -> tuple[Rows, Rows]:
    """The controls that adapt the model, and the target's rows of all other people."""
    controls = rows[pd.Index(study.diagnosis[rows]).isin(stage)]
    if study.signs[controls].any():
        people = np.random.default_rng(seed).permutation(np.unique(study.person[controls]))
        taken = np.clip(people.size // 2, MIN_CONTROLS, _MOST_TAKEN_FROM_TARGET)
        controls = controls[np.isin(study.person[controls], people[:taken])]
    in_target = rows[study.signs[rows] != 0]
    return controls, np.intersect1d(in_target, study.rows_of_others(controls))


def _measures(study: Study, outcome: BinaryOutcome, sites: list[_Scored]) -> list[dict[str, Any]]:
    """A record before adaptation and one after. Pairs for the AUC are made within a site."""
    held_out = outcome.held_out(study, [one.test for one in sites], False)
    shift, records = np.concatenate([one.shift for one in sites]), []
    for state in ("before", "after"):
        score = np.concatenate([one.scores[state] for one in sites])
        outputs = {"score": score, "predicted": score > 0, "probability": expit(score + shift)}
        found = intervals(outcome.estimates(held_out, outputs), 0)
        measures = interval_columns(found, outcome.metrics)
        records.append({"adaptation": state} | outcome.sizes(held_out) | measures)
    return records


def adaptation_table(name: str, sites: dict[Any, Any], study: Study, outcome: Any) -> pd.DataFrame:
    """Two lines for each site that can be adapted to, and one with a `note` for any other."""
    if not any(sites.values()):
        return pd.DataFrame()
    records, scored = [], []
    for site, found in sites.items():
        about = {"site": site}
        if not isinstance(found, _Scored):
            n_controls, note = found or (0, "The model had too few controls in training.")
            records.append(about | {"n_controls": n_controls, "adaptation": "none", "note": note})
            continue
        about |= {"n_controls": found.record.n_controls, "distance": found.record.distance}
        records += [about | one for one in _measures(study, outcome, [found])]
        scored.append(found)
    if len(scored) > 1:
        about = {"site": _ALL_SITES, "n_controls": sum(one.record.n_controls for one in scored)}
        records += [about | one for one in _measures(study, outcome, scored)]
    first = ["model", "site", "adaptation", "n_controls", "n_negative", "n_positive", "distance"]
    metrics = interval_columns({}, outcome.metrics)
    table = pd.DataFrame(records).assign(model=name)
    table = table.reindex(columns=[*first, *metrics, "note"])
    return table.astype({"n_negative": "Int64", "n_positive": "Int64"})
