"""Refusing repeat scans that would inflate a model's performance: without ids, or in a test."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._utils.types import Floats, Mask
from nimdtl.domains import find_look_alikes, keys_of

# A sample is enough to tell whether repeat scans are common, and keeps the time linear.
_ROWS_TO_CHECK = 256


def _some(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).permutation(rows)[:_ROWS_TO_CHECK])


def refuse_unnamed_repeats(features: Floats) -> None:
    """Raise if rows without ids hold many scans of the same people."""
    rows = _some(np.arange(len(features)))
    pairs = find_look_alikes(features, rows)
    if pairs.are_many(len(rows)):
        first = pairs.evident.argmax()
        raise ValueError(
            f"Many rows look like repeat scans, such as rows {pairs.earlier[first]} and "
            f"{pairs.row[first]}, but have no ids, so a fold could test someone whom it also "
            "trains on. Give `groups` to `fit` (under scikit-learn's tools, `params={'groups': "
            "ids}`), or index X and y by `participant_id`, or use `nimdtl.compare`."
        )


def _digests(features: Floats) -> list[int]:
    return [hash(row.tobytes()) for row in features]


@dataclass(frozen=True)
class TrainedPeople:
    """The training rows' ids and digests, which only a score reads. They stay in memory."""

    people: NDArray[Any]
    in_target: Mask
    digests: frozenset[int]

    @classmethod
    def of(cls, people: Any, in_target: Mask, features: Floats) -> Self | None:
        if people is None:
            return None
        return cls(np.asarray(people), in_target, frozenset(_digests(features)))

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Become None in a pickle, which must hold no one's id."""
        return type(None), ()

    def count_others(self, features: Floats, people: Any) -> int:
        """How many of these rows are other scans of the training people."""
        # The training rows themselves may be scored again, even with a column permuted.
        if np.array_equal(people, self.people[self.in_target]):
            return 0
        is_new = np.array([digest not in self.digests for digest in _digests(features)])
        # If many rows are listed twice, a training row is more likely its copy in a test fold.
        is_new |= len(self.digests) < 0.9 * len(self.people)
        return int(np.sum(pd.Index(keys_of(people)).isin(keys_of(self.people)) & is_new))


def refuse_trained_people(model: Any, X: Any, people: Any) -> None:
    """Raise if rows to score, as they reach a last step, are other scans of its training people."""
    trained = getattr(model, "_trained_people", None)
    if trained is None or people is None:
        return
    count = trained.count_others(model._read_features(X), people)
    if count:
        raise ValueError(
            f"{count} rows to score are, by their ids, other scans of people whom the model "
            "trained on. A fold must not test someone whom it also trains on: use "
            "`cv=TargetKFold(target)` or `nimdtl.compare`. If they are different people with the "
            "same id, put the cohort's name before each id."
        )
