"""Who each row belongs to, and folds that keep a person's rows together."""

import re
import traceback
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from nimdtl._records import DistinctId, id_names, person_column, person_keys
from nimdtl._utils.types import Signs

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]

_TOOLS = {
    "sklearn.calibration": "calibrates",
    "sklearn.model_selection._classification_threshold": "calibrates",
    "sklearn.ensemble._base": "recodes",  # Stacking and voting.
}
# An index with more rows per value names sites or diagnoses.
_MOST_SCANS_ON_AVERAGE = 15
_NOT_PEOPLE = re.compile("site|cent(er|re)|scanner|visit|session|diagnos|sex|^age$", re.I)


def calling_tool() -> str | None:
    """What the scikit-learn tool that called us does to y. Nothing in the data shows it.

    It "recodes" the diagnoses as 0, 1, ..., "calibrates" a score for each, or "shuffles" them.
    This is the only function that looks at the call stack.
    """
    for frame, _ in traceback.walk_stack(None):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.startswith("nimdtl.model_selection") and function == "fit":
            return None  # `TargetAdapter` has restored the diagnoses.
        if module in _TOOLS:
            return _TOOLS[module]
        if function == "_permutation_test_score":
            return "shuffles"
        if function == "_fit_and_predict" and frame.f_locals.get("method") != "predict":
            return "recodes"
    return None


def refuse_id_columns(X: Any) -> None:
    """Raise if a table of features has a column of ids."""
    if isinstance(X, pd.DataFrame) and (names := id_names(X.columns.tolist())):
        raise ValueError(
            f"X has the column {names[0]!r}, but an id must not be a feature. Make it the index, "
            f"with `X.set_index({names[0]!r})`."
        )


def _named_in(data: Any) -> Any:
    if not isinstance(data, pd.DataFrame | pd.Series):
        return None
    index = data.index
    columns = data.columns.tolist() if isinstance(data, pd.DataFrame) else []
    named = {
        name: index.get_level_values(name) if name in index.names else data[name]
        for name in id_names([*columns, *index.names])
    }
    if len(named) > 1:
        ids = pd.DataFrame({name: np.asarray(values) for name, values in named.items()})
        return named[person_column(ids, "X")]
    levels = map(index.get_level_values, range(index.nlevels))
    return next(iter(named.values() or filter(_repeats_like_people, levels)), None)


def _repeats_like_people(level: pd.Index) -> bool:
    # An unnamed index of numbers also repeats in tables that were concatenated.
    kinds = ("string",) if level.name is None else ("string", "integer", "categorical", "floating")
    if level.inferred_type not in kinds or _NOT_PEOPLE.search(str(level.name)) or level.hasnans:
        return False
    count = person_codes(level, len(level)).max(initial=0) + 1
    return bool(count < len(level) <= _MOST_SCANS_ON_AVERAGE * count)


def _require_same_order(X: Any, other: Any, name: str) -> None:
    if not (
        isinstance(X, pd.DataFrame | pd.Series) and isinstance(other, pd.DataFrame | pd.Series)
    ):
        return
    levels = X.index.names
    differs = any(levels) and levels == other.index.names and not X.index.equals(other.index)
    if differs and calling_tool() != "shuffles":
        raise ValueError(
            f"X and {name} are indexed by {', '.join(map(str, levels))}, but list different rows "
            f"or another order. Align them, as with `{name}.loc[X.index]`."
        )


def people_of(X: Any, groups: Any = None, y: Any = None) -> Any:
    """Each row's person: `groups`, else the ids in `X` or in the index of `y`, else None.

    Ids are an index or a column named like ``participant_id``, or another index in which people
    repeat. Indexed inputs must list the same rows in the same order.
    """
    _require_same_order(X, y, "y")
    _require_same_order(X, groups, "groups")
    people = _named_in(X) if groups is None else groups
    return _named_in(y) if people is None else people


def person_codes(people: Any, n_rows: int) -> NDArray[np.intp]:
    """Number the people from 0 in order of appearance. With None, each row is a person."""
    if people is None:
        return np.arange(n_rows)
    people = np.asarray(people)
    if people.shape != (n_rows,):
        raise ValueError(
            f"`groups` has shape {people.shape} for {n_rows} rows. Give one person id per row."
        )
    codes, ids = pd.factorize(people)
    if codes.min(initial=0) < 0:
        raise ValueError(f"Row {codes.argmin()} has no person id. Give one person id per row.")
    return codes if ids.dtype.kind in "iu" else pd.factorize(keys_of(ids))[0][codes]


def keys_of(people: Any) -> NDArray[np.object_]:
    """A key for each id, the same for all of a person's scans however their ids spell a visit."""
    codes, ids = pd.factorize(np.asarray(people), use_na_sentinel=False)
    known = tuple(name.person if isinstance(name, DistinctId) else None for name in ids)
    return _cached_keys(tuple(ids.tolist()), known)[codes]


@lru_cache(maxsize=2)
def _cached_keys(ids: tuple[Any, ...], _known: tuple[str | None, ...]) -> NDArray[np.object_]:
    """One fit asks for the same ids several times. Equal text may or may not be a `DistinctId`."""
    return np.array(person_keys(ids), object)


def shared_ids(people: Any, others: Any) -> list[str]:
    """An id from `others` for each person who is in both."""
    keys = keys_of([*people, *others])
    spelling = dict(zip(keys[len(people) :], map(str, others), strict=True))
    return sorted(spelling[key] for key in spelling.keys() & set(keys[: len(people)]))


def count_people(signs: Signs, person: NDArray[np.intp]) -> tuple[int, int]:
    """How many people a task has on its negative and on its positive side."""
    negative, positive = (np.bincount(person[side]) for side in (signs < 0, signs > 0))
    return int(np.count_nonzero(negative)), int(np.count_nonzero(positive))


def deal_folds(
    signs: Signs,
    label: NDArray[np.intp],
    person: NDArray[np.intp],
    n_splits: int,
    random_state: Any,
) -> list[Fold]:
    """Split the target's people into stratified folds.

    A fold's test rows are its people's target rows, and its training rows are all the rows of
    everyone else. `label` and `person` are codes from 0.
    """
    n_people = person.max() + 1
    negative, positive = (np.bincount(person, signs == s, n_people) > 0 for s in (-1, 1))
    diagnoses = np.zeros(n_people, np.int64)
    np.bitwise_or.at(diagnoses, person, np.int64(1) << label)

    people = check_random_state(random_state).permutation(np.flatnonzero(negative | positive))
    # People on both sides come between the others, so each side is dealt out in one run.
    side = positive.astype(int) - negative
    people = people[np.lexsort((diagnoses[people], side[people]))]
    fold_of = np.full(n_people, -1)
    fold_of[people] = np.arange(people.size) % n_splits
    fold = fold_of[person]
    return [
        (np.flatnonzero(fold != k), np.flatnonzero((fold == k) & (signs != 0)))
        for k in range(n_splits)
    ]
