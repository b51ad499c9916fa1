"""Diagnoses, the contrasts between them, and their order from healthy to ill."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._utils.types import Signs
from nimdtl.domains._values import suspected_labels

Pool = tuple[Any, ...]

MAX_LABELS = 50
_USUAL_STAGES = (
    ("nc", "cn", "hc", "nl", "control", "nondemented"),
    ("smc",),
    ("emci", "smci", "e-mci", "s-mci", "stable", "mci-nc", "non-converter"),
    ("mci",),
    ("lmci", "pmci", "l-mci", "p-mci", "progressive", "mci-c", "converter"),
    ("ad", "dementia", "demented"),
)
_USUAL_RANK = {name: rank for rank, names in enumerate(_USUAL_STAGES) for name in names}
# Their letters alone, with names that say the disease but have no rank. Numbers have no letters.
_CONTINUUM = {name.replace("-", "") for name in _USUAL_RANK} | {"", "true", "false", "cdr"}
_CONTINUUM |= {"alzheimer", "alzheimers", "converted", "cu", "scd", "amci", "normal", "healthy"}
_CONTINUUM |= {"cmci", "ncmci", "mciad", "addementia", "demented", "nondemented"}
# The orders that are certain. That of early MCI and progressive MCI, for example, is not.
_SURE_STEP = (0, 1, 2, 2, 2, 3)
_OF_ONSET = ("emci", "e-mci", "lmci", "l-mci")


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def as_pool(entry: Any) -> Pool:
    """One label, or a list of labels, as a tuple of plain Python values."""
    labels = entry if _is_list(entry) else [entry]
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)


def pool_name(pool: Pool) -> str:
    """The name of pooled labels, such as ``"sMCI+pMCI"``."""
    return "+".join(f"{label:g}" if isinstance(label, float) else str(label) for label in pool)


def as_labels(y: Any) -> NDArray[Any]:
    """The diagnoses as a vector, none of them empty. With times, they are a column of `y`."""
    labels = np.asarray(y["diagnosis"] if isinstance(y, pd.DataFrame) and "months" in y else y)
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of diagnoses, but has shape {labels.shape}.")
    empty = np.flatnonzero(pd.isna(labels))
    if empty.size:
        raise ValueError(
            f"y contains NaN: {empty.size} rows have no diagnosis, first row {empty[0]}. "
            "Leave these rows out."
        )
    return labels


def labels_in(y: Any) -> Pool:
    """The distinct diagnoses, sorted."""
    found = as_pool(pd.unique(as_labels(y)))
    return tuple(sorted(found, key=lambda label: (isinstance(label, str), label)))


@dataclass(frozen=True)
class Contrast:
    """A two-class task, each side of which is a pool of diagnoses.

    Examples
    --------
    >>> contrast = Contrast.parse(("NC", ["sMCI", "pMCI"]))
    >>> contrast.classes
    ('NC', 'sMCI+pMCI')
    >>> contrast.signs(["pMCI", "AD", "NC"]).tolist()
    [1, 0, -1]
    """

    negative: Pool
    positive: Pool

    @classmethod
    def parse(cls, pair: Any) -> "Contrast":
        """Read ``(negative, positive)``, where a side is a label or a list of labels."""
        if isinstance(pair, cls):
            return pair
        sides = [as_pool(side) for side in pair] if _is_list(pair) else []
        if len(sides) != 2 or not all(sides):
            raise ValueError(
                "A target or an auxiliary task is a pair (negative, positive), such as "
                f"('sMCI', 'pMCI') or ('NC', ['sMCI', 'pMCI']); got {pair!r}."
            )
        if shared := set(sides[0]) & set(sides[1]):
            raise ValueError(f"{pair!r} has {shared.pop()!r} on both sides. Keep it on one.")
        return cls(*sides)

    def __str__(self) -> str:
        return f"{pool_name(self.negative)} vs {pool_name(self.positive)}"

    def __iter__(self) -> Any:
        return iter((self.negative, self.positive))

    @property
    def is_pooled(self) -> bool:
        """Whether a side has several labels."""
        return len(self.negative) + len(self.positive) > 2

    @property
    def classes(self) -> tuple[Any, Any]:
        """The negative and the positive class: the labels, or both their names if pooled."""
        if self.is_pooled:
            return pool_name(self.negative), pool_name(self.positive)
        return self.negative[0], self.positive[0]

    def signs(self, y: Any) -> Signs:
        """For each diagnosis -1, +1, or 0 outside this task."""
        sign_of = dict.fromkeys(self.negative, -1) | dict.fromkeys(self.positive, 1)
        codes, found = pd.factorize(as_labels(y))
        return np.array([sign_of.get(label, 0) for label in as_pool(found)], np.int8)[codes]

    def same_task(self, other: "Contrast") -> bool:
        """Whether both separate the same diagnoses, in either direction."""
        return set(map(frozenset, self)) == set(map(frozenset, other))

    def require_in(self, found: Pool, role: str, stages: Any = None) -> None:
        """Refuse a side that has no rows, and a label that neither the rows nor `stages` have."""
        for side in self:
            if not set(side) & set(found):
                raise ValueError(
                    f"The {role} {self} has one class only: no row has the diagnosis "
                    f"{' or '.join(map(repr, side))}. The labels found are {list(found)}."
                )
        known = {*found, *(label for stage in as_pool(stages) for label in as_pool(stage))}
        if unknown := [label for side in self for label in side if label not in known]:
            raise ValueError(
                f"The {role} {self} names {unknown}, which no row has. The labels found are "
                f"{list(found)}. Correct it or, if it is right, list it in `stages`."
            )


def _usual_name(label: Any) -> str:
    return str(label).strip().lower()


def on_continuum(labels: Iterable[Any]) -> bool:
    """Whether all are numbers, such as CDR's, or names of stages of Alzheimer's disease."""
    names = (re.sub("[^a-z]", "", _usual_name(label)) for label in labels)
    return all(name in _CONTINUUM for name in names)


def _surely_precedes(first: Any, second: Any) -> bool:
    """Whether the usual names leave no doubt that the first diagnosis is the healthier."""
    names = _usual_name(first), _usual_name(second)
    if not all(name in _USUAL_RANK for name in names):
        return False
    a, b = (_USUAL_RANK[name] for name in names)
    on_one_scale = "mci" not in names and (names[0] in _OF_ONSET) == (names[1] in _OF_ONSET)
    return _SURE_STEP[a] < _SURE_STEP[b] or (a < b and on_one_scale)


def is_past(label: str, diagnoses: Pool) -> bool:
    """Whether a diagnosis, as a table spells it, is surely later than all of these."""
    return all(_surely_precedes(one, label) for one in diagnoses)


def is_patient_beside(label: Any, control: Any = "control") -> bool:
    """Whether a diagnosis is surely MCI or dementia, and later than that of a `control`."""
    return is_past(label, ("smc", control))


def next_stage(diagnoses: Pool) -> str | None:
    """What people with these diagnoses convert to, where the usual names tell."""
    steps = {_SURE_STEP[_USUAL_RANK.get(_usual_name(one), -1)] for one in diagnoses}
    return "dementia" if steps == {2} else "MCI or dementia" if steps <= {0, 1} else None


def _in_usual_order(stages: list[Pool], given_by: str) -> list[Pool]:
    for earlier, later in combinations(stages, 2):
        for first, second in product(earlier, later):
            if _surely_precedes(second, first):
                raise ValueError(
                    f"{given_by} puts {first!r} before {second!r}. "
                    "List the diagnoses from healthy to ill."
                )
    return stages


def _is_reversed(order: Any, target: Contrast) -> bool:
    rank = {label: step for step, stage in enumerate(order) for label in as_pool(stage)}
    negative, positive = ([rank[k] for k in side if k in rank] for side in target)
    return bool(negative and positive) and min(negative) > max(positive)


def _require_agreement(y: Any, stages: Any, target: Contrast) -> None:
    """Refuse stages in the reverse order of the target, unless the labels confirm that order."""
    own = infer_stages(y) or _order_of(target.negative + target.positive)
    if _is_reversed(stages, target) and not _is_reversed(own, target):
        raise ValueError(
            f"`stages` (--stages) puts {pool_name(target.positive)!r} before "
            f"{pool_name(target.negative)!r}, but the target {target} has them the other way. "
            "Give both from healthy to ill."
        )


def _is_ordered(y: Any) -> bool:
    return bool(getattr(getattr(y, "dtype", None), "ordered", False))


def infer_stages(y: Any) -> list[Pool] | None:
    """The order that a Categorical, numbers or the usual names imply, if any."""
    found = labels_in(y)
    if _is_ordered(y):
        order = [(label,) for label in as_pool(y.dtype.categories) if label in found]
        return _in_usual_order(order, "The ordered Categorical y")
    return _order_of(found) or None


def _order_of(labels: Sequence[Any]) -> list[Pool]:
    if all(isinstance(label, Real) for label in labels):
        return [] if _codes_among(labels) else [(label,) for label in sorted(labels)]
    rank = {label: _USUAL_RANK.get(_usual_name(label), -1) for label in labels}
    if -1 in rank.values():
        return []
    return [tuple(k for k in labels if rank[k] == step) for step in sorted(set(rank.values()))]


def _codes_among(labels: Sequence[Any]) -> list[float]:
    return suspected_labels(np.array([k for k in labels if isinstance(k, Real)], float))


def resolve_stages(y: Any, stages: Any = None, target: Contrast | None = None) -> list[Pool]:
    """The stages that have rows, from healthy to ill.

    Examples
    --------
    >>> resolve_stages(["AD", "pMCI", "CN", "sMCI"])
    [('CN',), ('sMCI',), ('pMCI',), ('AD',)]
    """
    found = labels_in(y)
    if stages is None:
        inferred = infer_stages(y)
        # Numbers do not say which end is healthy: some studies code patients as 1, controls as 2.
        are_codes = all(isinstance(k, Real) for k in found) and not _is_ordered(y)
        if inferred and not (are_codes and target and _is_reversed(inferred, target)):
            return inferred
        if codes := _codes_among(found):
            raise ValueError(
                f"Among the diagnoses {list(found)}, {codes[0]:g} may be a code for a missing "
                "value. Leave its rows out, or list it in `missing` of `read_cohort` (--missing). "
                "If it is a diagnosis, give `stages` (--stages)."
            )
        if target is None or not set(found) <= {*target.negative, *target.positive}:
            raise ValueError(
                f"The order of the diagnoses {list(found)} is not known. "
                "Give `stages`: all of them, from healthy to ill."
            )
        return [pool for pool in (tuple(k for k in side if k in found) for side in target) if pool]
    if not _is_list(stages):
        raise ValueError(f"`stages` is a list of diagnoses, from healthy to ill; got {stages!r}.")
    pools = [as_pool(stage) for stage in stages]
    listed = [label for pool in pools for label in pool]
    if len(set(listed)) < len(listed):
        raise ValueError(f"The stages {listed} name a diagnosis twice. Give each once.")
    if unknown := [label for label in found if label not in listed]:
        raise ValueError(
            f"The diagnoses {unknown} are not among the stages {listed}. The labels found are "
            f"{list(found)}. Add them to the stages, or leave their rows out."
        )
    _in_usual_order(pools, "`stages` (--stages)")
    present = [tuple(label for label in pool if label in found) for pool in pools]
    return [pool for pool in present if pool]


def require_order(y: Any, target: Any, stages: Any) -> None:
    """Ask which of two diagnoses is the positive one, if their order is unknown.

    A classifier alone takes the later in sorted order, as scikit-learn does. A study must ask.
    """
    found = labels_in(y)
    if target is None and stages is None and len(found) == 2 and len(infer_stages(y) or ()) != 2:
        raise ValueError(
            f"Which of the diagnoses {list(found)} is the positive one? Give `target` "
            "(--target NEGATIVE POSITIVE)."
        )


def resolve_target(y: Any, target: Any = None, stages: Any = None) -> Contrast:
    """The target as a `Contrast`. With two diagnoses in all, it may be left out."""
    found = labels_in(y)
    if len(found) > MAX_LABELS:
        raise ValueError(
            f"Unknown label type: y has {len(found)} distinct values, and looks continuous. "
            f"It must hold diagnoses, {MAX_LABELS} kinds at most."
        )
    keys = [label.strip().lower() if isinstance(label, str) else label for label in found]
    if twins := [label for label, key in zip(found, keys, strict=True) if keys.count(key) > 1]:
        raise ValueError(f"The labels {twins} differ only in case or spaces. Spell them alike.")
    if target is None:
        if len(found) < 2:
            raise ValueError(f"y has one class only, {list(found)}; two are needed.")
        ordered = resolve_stages(y, stages) if stages is not None else infer_stages(y)
        if ordered and len(ordered) == 2:
            return Contrast(*ordered)
        if len(found) == 2:
            return Contrast(found[:1], found[1:])
        raise ValueError(
            f"Only binary classification is supported. y has the labels {list(found)}, so give "
            "`target=(negative, positive)`. A continuous y must first be cut into stages."
        )
    contrast = Contrast.parse(target)
    # A Contrast was checked against the whole cohort, of which these rows may be a part.
    contrast.require_in(found, "target", target if isinstance(target, Contrast) else stages)
    if _is_list(stages) and not isinstance(target, Contrast):
        _require_agreement(y, stages, contrast)
    # Spelt as y spells them, so that a target of (0, 1) gives float classes for a float y.
    spelling = {label: label for label in found}
    return Contrast(*(tuple(spelling.get(label, label) for label in side) for side in contrast))
