"""Who trains and who is tested, under each protocol."""

import warnings
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from nimdtl._features import wants_groups
from nimdtl._utils.types import Rows, Signs
from nimdtl.domains import count_people
from nimdtl.evaluation._study import Study
from nimdtl.exceptions import StudyDesignWarning
from nimdtl.model_selection import TargetKFold

_HOLD_OUT_PARTS = {"80/20": 5, "80/10/10": 10}
MAX_SPLITS = 100_000
_DEFAULT_FOLDS = 10
# Up to so many people in the smaller class, each of them gets a fold.
_FEW_PEOPLE = 20
_MOST_REPEATS = 28
# With more, the repeats make about this many predictions of a balanced target.
_DEFAULT_PREDICTIONS = 1000


@dataclass(frozen=True)
class Split:
    """One fold's rows. `test` and `validation` hold only rows of the target."""

    repeat: int
    fold: int
    train: Rows
    test: Rows
    validation: Rows = field(default_factory=lambda: np.empty(0, np.intp))
    site: Any = None

    def __str__(self) -> str:
        place = "" if self.site is None else f" (site {self.site})"
        return f"fold {self.fold} of repeat {self.repeat}{place}"


@dataclass(frozen=True)
class Protocol:
    """A way to split any study with these rows, whatever its diagnoses."""

    name: str
    cv: Any
    n_repeats: int
    seed: int
    rotated: bool = False

    @classmethod
    def choose(cls, cv: Any, n_repeats: int | None, seed: int, study: Study) -> "Protocol":
        """Check the settings of `compare`. With neither `cv` nor `n_repeats`, choose both."""
        if cv is None and n_repeats is None and not study.external.any():
            return cls("k-fold", *_default_folds(study), seed, rotated=not study.task.is_timed)
        cv = _DEFAULT_FOLDS if cv is None else cv
        n_repeats = 1 if n_repeats is None else n_repeats
        if not (isinstance(n_repeats, Integral) and n_repeats >= 1):
            raise ValueError(f"`n_repeats` must be a whole number from 1; got {n_repeats!r}.")
        if study.external.any():
            name, cv = "external", None
        elif isinstance(cv, Integral) and int(cv) >= 2:
            name = "k-fold"
        elif isinstance(cv, str) and cv in _HOLD_OUT_PARTS:
            name = "hold-out"
        elif isinstance(cv, str) and cv == "site":
            name = "leave-one-site-out"
            if study.site is None:
                raise ValueError("cv='site' needs `site`, the name of the column of sites in X.")
        elif not isinstance(cv, str) and (hasattr(cv, "split") or np.iterable(cv)):
            name, cv = "custom", check_cv(cv)
        else:
            raise ValueError(
                "`cv` is a number of folds from 2, '80/20', '80/10/10', 'site', a splitter or a "
                f"list of (train, test) rows; got {cv!r}."
            )
        if n_repeats > 1 and name not in ("k-fold", "hold-out"):
            raise ValueError(f"The {name} protocol has fixed folds. Leave `n_repeats` at 1.")
        if n_repeats * (cv if name == "k-fold" else 1) > MAX_SPLITS:
            raise ValueError(f"A comparison takes up to {MAX_SPLITS:,} folds. Lower `n_repeats`.")
        return cls(name, cv, n_repeats, seed)

    def for_permutations(self) -> "Protocol":
        """Permutations skip the default repeats. Their AUCs vary more, so p is conservative."""
        return replace(self, n_repeats=1) if self.rotated else self

    def splits(self, study: Study) -> list[Split]:
        if self.name == "external":
            test = np.flatnonzero(study.external & (study.signs != 0))
            return [Split(0, 0, np.flatnonzero(~study.external), test)]
        if self.name == "k-fold":
            folds = self._rotate(study) if self.rotated else self._deal(study, self.cv)
            return [Split(k // self.cv, k % self.cv, *fold) for k, fold in enumerate(folds)]
        if self.name == "hold-out":
            return self._hold_out(study)
        return _by_site(study) if self.name == "leave-one-site-out" else _custom(self.cv, study)

    def _deal(self, study: Study, n_splits: int) -> list[tuple[Rows, Rows]]:
        folds = TargetKFold(
            study.target, n_splits, n_repeats=self.n_repeats, random_state=self.seed
        )
        return list(folds.split(study.diagnosis, study.diagnosis, study.person))

    def _rotate(self, study: Study) -> list[tuple[Rows, Rows]]:
        """Move the larger class to another fold in each repeat: k repeats compare every pair."""
        k, in_target, random = self.cv, study.signs != 0, np.random.default_rng(self.seed)
        negative, positive = count_people(study.signs, study.person)
        smaller = -1 if negative <= positive else 1
        moves = in_target & ~np.isin(study.person, study.person[study.signs == smaller])
        # People with scans in both classes do not move. If too few others are left, rotating
        # would leave a fold without their class.
        period = k if np.unique(study.person[moves]).size >= k else 1
        dealt = replace(self, n_repeats=-(-self.n_repeats // period))._deal(study, k)
        folds = []
        for start in range(0, len(dealt), k):
            home, seat = np.full((2, len(moves)), -1)
            for fold, (_, test) in enumerate(dealt[start : start + k]):
                home[test] = fold
                seat[test[moves[test]]] = pd.factorize(study.person[test[moves[test]]])[0]
            # Each position cycles through the folds in its own order, so that no two people are
            # always held out together.
            orders = random.permuted(np.tile(np.arange(period), (seat.max() + 2, 1)), axis=1)
            for shifts in orders.T:
                place = (home + moves * shifts[seat]) % k
                tests = (np.flatnonzero(in_target & (place == fold)) for fold in range(k))
                folds += [(study.rows_of_others(test), test) for test in tests]
        return folds[: k * self.n_repeats]

    def _hold_out(self, study: Study) -> list[Split]:
        parts = _HOLD_OUT_PARTS[self.cv]
        if (fewest := min(count_people(study.signs, study.person))) < 2 * parts:
            raise ValueError(
                f"Too few people for the {self.cv} split: a class has {fewest}, and {2 * parts} "
                "are needed for two of them to be tested. Use k-fold cross-validation, which "
                "tests everyone."
            )
        folds = self._deal(study, parts)
        splits = []
        for repeat in range(self.n_repeats):
            (_, test), (_, spare) = folds[repeat * parts : repeat * parts + 2]
            validation = spare if self.cv == "80/10/10" else spare[:0]
            train = study.rows_of_others(np.concatenate([test, validation]))
            splits.append(Split(repeat, 0, train, test, validation))
        return splits


def _default_folds(study: Study) -> tuple[int, int]:
    """Folds and repeats. A smaller cohort needs a larger share of its pairs compared."""
    negative, positive = count_people(study.signs, study.person)
    if study.task.is_timed:
        # The order of two conversions can be tested only where they share a fold.
        k = int(np.clip(min(negative, positive // 2), 2, _DEFAULT_FOLDS))
        return k, int(np.clip(_DEFAULT_PREDICTIONS // (negative + positive), 1, _DEFAULT_FOLDS))
    if (k := max(min(negative, positive), 2)) <= _FEW_PEOPLE:
        return k, k * (_MOST_REPEATS // k)
    balanced_size = 4 * negative * positive / (negative + positive)
    k, repeats = _DEFAULT_FOLDS, max(int(_DEFAULT_PREDICTIONS / balanced_size), 1)
    return k, repeats if repeats < k else repeats - repeats % k


def pairs_compared(splits: list[Split], study: Study) -> float:
    """The share of the tested pairs of a negative and a positive scan that met in a fold."""
    tested = np.zeros((len(study.signs), len(splits)), bool)
    for fold, split in enumerate(splits):
        tested[split.test, fold] = True
    # Rows that were always tested together count as one, with their number as its weight.
    (negative, n_negative), (positive, n_positive) = (
        np.unique(tested[study.signs == side], axis=0, return_counts=True) for side in (-1, 1)
    )
    met = n_negative @ (negative @ positive.T) @ n_positive
    return float(met / (n_negative @ negative.any(axis=1) * (n_positive @ positive.any(axis=1))))


def site_record(splits: list[Split], study: Study) -> dict[str, Any] | None:
    """The sites and people that were never tested, and those tested at a site new to ComBat."""
    if study.site is None:
        return None
    site = pd.factorize(study.site)[0]
    tested, unharmonised = np.zeros((2, len(site)), bool)
    for split in splits:
        tested[split.test] = True
        unharmonised[split.test] |= ~np.isin(site[split.test], site[split.train])
    by_site = splits[0].site is not None
    untested = (study.signs != 0) & ~np.isin(study.person, study.person[tested]) & by_site
    return {
        "untested": sorted(set(map(str, study.site[untested]))),
        "n_untested": np.unique(study.person[untested]).size,
        "n_unharmonised": np.unique(study.person[unharmonised]).size,
    }


def _has_both_sides(signs: Signs) -> bool:
    return bool((signs > 0).any() and (signs < 0).any())


def _by_site(study: Study) -> list[Split]:
    splits: list[Split] = []
    codes, sites = pd.factorize(study.site, sort=True)
    if (codes < 0).any():
        raise ValueError(
            f"{np.count_nonzero(codes < 0)} rows have no site, first row {codes.argmin()}, and may "
            "belong to the test site. Give them a site, or leave them out."
        )
    for code, site in enumerate(sites.tolist()):
        rows = np.flatnonzero(codes == code)
        if _has_both_sides(study.signs[rows]):
            test = rows[study.signs[rows] != 0]
            splits.append(Split(0, len(splits), study.rows_of_others(rows), test, site=site))
    return splits


def _custom(cv: Any, study: Study) -> list[Split]:
    groups = study.person if wants_groups(cv, "split") else None
    rows = np.arange(len(study.person))
    splits, repeat, fold, tested = [], 0, 0, np.zeros(len(rows), bool)
    # scikit-learn's splitters take fractional diagnoses, such as CDR's, for a regression.
    recode = study.diagnosis.dtype.kind == "f" and not isinstance(cv, TargetKFold)
    labels = np.unique(study.diagnosis, return_inverse=True)[1] if recode else study.diagnosis
    for train, test in cv.split(rows, labels, groups):
        train, test = rows[train], rows[test]
        test = test[study.signs[test] != 0]
        # The caller could not know of look-alikes. A person split by their ids is refused later.
        alike = np.isin(study.person[train], study.person[test])
        train = train[~alike | np.isin(study.named[train], study.named[test])]
        if tested[test].any():
            repeat, fold, tested = repeat + 1, 0, np.zeros_like(tested)
        tested[test] = True
        splits.append(Split(repeat, fold, train, test))
        fold += 1
    return splits


def check_splits(splits: list[Split], study: Study, protocol: Protocol) -> None:
    """Refuse folds that leak a person or that have no AUC, and warn of weak designs."""
    if not splits:
        raise ValueError(
            f"No fold or site has both classes of {study.target} to test on. "
            "Use k-fold cross-validation, as with `cv=10`."
        )
    for split in splits:
        if shared := np.intersect1d(study.person[split.train], study.person[split.test]).size:
            raise ValueError(
                f"In {split}, {shared} people have rows in both training and test, which leaks. "
                "Split by person, as `cv=10` and `TargetKFold` do."
            )
        for part, rows in (("training", split.train), ("test", split.test)):
            if not _has_both_sides(study.signs[rows]):
                raise ValueError(
                    f"In {split}, the {part} rows lack one class of {study.target}. "
                    "Use stratified folds, as with `cv=10`."
                )
    fewest = min(count_people(study.signs, study.person))
    is_k_fold = protocol.name == "k-fold" and not protocol.rotated and not study.task.is_timed
    if is_k_fold and fewest <= 2 * protocol.cv and (share := pairs_compared(splits, study)) < 0.5:
        warnings.warn(
            f"With {protocol.cv} folds, each tests only one or two of the {fewest} people of the "
            f"smaller class. The AUC then uses {share:.0%} of the possible pairs of people, and "
            "depends on the seed. Leave out `cv` and `n_repeats` (--cv, --repeats) to use all.",
            StudyDesignWarning,
            stacklevel=3,
        )
    if untested := (site_record(splits, study) or {}).get("untested"):
        warnings.warn(
            f"The sites {', '.join(untested)} have only one of the two classes, and so no "
            "AUC. Their people are used for training, but are never tested.",
            StudyDesignWarning,
            stacklevel=3,
        )
