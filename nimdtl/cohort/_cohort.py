"""A study, aligned, with its quality table and the lines that describe it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from nimdtl._features import MEASURES, Provenance, Screen, column_measures, gap_notes, mean_and_sd
from nimdtl._utils.feature_names import (
    CLINICAL,
    CONFOUND,
    SITE,
    feature_name,
    modality_columns,
    modality_of,
    some_of,
    without_modality,
)
from nimdtl._utils.modalities import TISSUES, TRACERS
from nimdtl._utils.types import Floats, Mask
from nimdtl.cohort._ledger import PERSON, VISIT, count_reasons
from nimdtl.cohort._measure import anatomy_of, measure_scans, measures_from, refuse_other_making
from nimdtl.cohort._progression import is_progression
from nimdtl.cohort._rows import label_key
from nimdtl.domains import (
    Classification,
    Contrast,
    Conversion,
    FollowUp,
    Roles,
    Task,
    as_names,
    as_pool,
    pool_name,
)
from nimdtl.maskers import (
    MIN_SCANS_FOR_OUTLIERS,
    PET_MASKERS,
    GMMasker,
    Making,
    MultimodalMasker,
    find_outliers,
    for_models,
)

# Over fewer regions, one ordinary extreme value would make a scan outlying.
_FEWEST_REGIONS = 10


def quality_table(
    regions: pd.DataFrame, coverage: pd.DataFrame, unusual: pd.DataFrame
) -> pd.DataFrame:
    """A line per scan and modality, with the index of `regions`. See `Cohort.quality`."""
    regions = regions.select_dtypes("number")
    parts = []
    for modality, places in modality_columns(regions.columns, regions.shape[1]).items():
        block = regions.iloc[:, places]
        names = np.array([without_modality(name, modality) for name in block], object)
        rows = block.notna().any(axis=1).to_numpy()
        values = block.to_numpy(float)[rows]
        part = pd.DataFrame(index=regions.index[rows]).assign(
            modality=modality, distance=np.nan, outlying=False
        )
        is_measured = block.columns.isin(coverage.columns).all()
        if len(values) >= MIN_SCANS_FOR_OUTLIERS and len(names) >= _FEWEST_REGIONS:
            found = find_outliers(values if is_measured else _without_skew(values))
            part["distance"], part["outlying"] = found.distance, found.outlying
            part["farthest_region"], part["farthest_z"] = names[found.farthest], found.z
        if is_measured:
            covered = coverage[block.columns].to_numpy()[rows]
            part["least_coverage"] = covered.min(axis=1)
            part["least_covered_region"] = names[covered.argmin(axis=1)]
            part["unusual"] = unusual[modality or unusual.columns[0]].to_numpy()[rows]
        parts.append(part)
    return pd.concat(parts) if parts else pd.DataFrame()


def _without_skew(values: Floats) -> Floats:
    """Logarithms of the columns that vary by factors, as ventricles and lesions do in a table."""
    low, high = pd.DataFrame(values).quantile([0.1, 0.9]).to_numpy()
    skewed = (high > 2 * low) & ~(values < 0).any(axis=0) & (high > 0)
    # The offset keeps the logarithm of a zero volume finite.
    return np.log(values + high / 10, out=values.copy(), where=skewed)


def _refuse_shared_scans(scans: pd.DataFrame) -> None:
    """A PET scan that states no tracer passes as any kind, so two modalities may have found it."""
    for first, second in combinations(scans.filter(TRACERS), 2):
        shared = [
            path for path in scans[first][scans[first] == scans[second]] if isinstance(path, str)
        ]
        if shared:
            raise ValueError(
                f"{shared[0]} states no tracer, and was taken as both {first} and {second}. "
                "Give each a folder or a glob of its own."
            )


def summary(cohort: Any) -> str:
    """People and scans by diagnosis, features by kind, what was left out, and the notes."""
    return "\n".join(
        [
            *_people(cohort),
            *_keys(cohort),
            *_columns(cohort),
            *count_reasons(cohort.ledger),
            *cohort.notes,
        ]
    )


def _people(cohort: Any) -> list[str]:
    people = pd.Series(np.arange(len(cohort)) if cohort.groups is None else list(cohort.groups))
    size = f"{len(cohort)} rows of {people.nunique()} people"
    if cohort.y is None:
        return [size]
    groups = [(pool_name((label,)), rows) for label, rows in people.groupby(cohort.y.to_numpy())]
    counts = ", ".join(
        f"{label} ({len(rows)})"
        if rows.is_unique
        else f"{label} ({len(rows)} rows of {rows.nunique()} people)"
        for label, rows in groups
    )
    return [f"{size}; {cohort.y.name or 'diagnosis'}: {counts}"]


def _keys(cohort: Any) -> list[str]:
    if cohort.id_column is None:
        return []
    visits = f"the column {cohort.visit_column!r}" if cohort.visit_column else "no column"
    return [f"Ids: the column {cohort.id_column!r}; visits: {visits}"]


def _columns(cohort: Any) -> list[str]:
    roles = cohort.roles
    by_modality = Counter(map(modality_of, roles.regions))
    regions = ", ".join(f"{n} {modality}".strip() for modality, n in by_modality.items())

    def described(table: pd.DataFrame, names: tuple[str, ...]) -> str:
        return ", ".join(
            without_modality(name, CLINICAL)
            + (f" (categories: {table[name].nunique()})" if table[name].dtype.kind == "O" else "")
            for name in names
        )

    lines = {
        "Scans": "; ".join(
            f"{n} of {cohort.making[name]}" for name, n in cohort.scans.notna().sum().items()
        ),
        "Regions": regions and f"{regions} ({some_of(roles.regions, 3)})",
        "Clinical features": described(cohort.features, roles.clinical),
        "Confounds": described(cohort.covariates, roles.confounds),
        "Site": described(cohort.covariates, (roles.site,) if roles.site else ()),
    }
    return [f"{what}: {which}" for what, which in lines.items() if which]


def describe_task(cohort: Any, task: Task) -> str:
    """Say in a line which diagnoses are told apart, and the order of all."""
    order = " < ".join(map(pool_name, task.stages or ())) or "unknown"
    if not task.is_timed:
        return f"Target: {task.target} (positive); stages: {order}"
    found = FollowUp.read(cohort.outcome, task.diagnoses)
    months = found.months[found.rows]
    n_unseen = (months == 0).sum()
    unseen = f" ({n_unseen} have no later visit)" if n_unseen else ""
    return (
        f"At risk: {len(months)} people with {pool_name(found.at_risk)}{unseen}, of whom "
        f"{found.event.sum()} converted; followed for up to {months.max():.0f} months; "
        f"stages: {order}"
    )


@dataclass(frozen=True, repr=False, eq=False)
class Cohort:
    """A study's people, scans and columns, with the role of each column.

    Make one with `read_cohort`. Decoders and `compare` accept it as `X`. Its tables share an
    index: ``participant_id``, and then ``session_id`` where visits have names.

    Parameters
    ----------
    y : Series or None
        The diagnoses: numbers if they all are, and otherwise text.
    groups : Index or None
        Each row's person.
    scans : DataFrame
        A column of paths per modality, with None for a missing scan.
    features : DataFrame
        Regions and clinical scores. With several modalities, names are like ``gm__Left Amygdala``.
    covariates : DataFrame
        The columns named in `confounds` and `site`.
    confounds : list of str
        The columns whose effect models remove, such as age.
    site : str or None
        The column that names the site.
    clinical : list of str
        The features that are not brain regions.
    making : dict
        How each modality was processed: ``pipeline``, ``version``, ``modulation``,
        ``smoothing``, ``space``, ``reference`` and ``reconstruction``, each None if no file states
        it. `extract` adds the ``measure`` and its ``unit``.
    volumes : DataFrame
        For a modality that is one 4D file, each row's volume in it, from 0.
    ledger : DataFrame
        Each person, visit or file left out: ``participant_id``, ``session_id``, ``reason`` and
        ``detail``.
    notes : list of str
        Decisions made while reading, such as values taken as missing. They contain no ids or paths.
    files : list of Path
        The input tables and scans. Outputs are never written over them.
    id_column, visit_column : str or None
        The columns of the participants table that named the people and their visits.
    coverage : DataFrame
        After `extract`, the fraction of each region that the scan covers.
    anatomy : dict
        For measured regions whose names are not anatomical, the CerebrA region that each lies in.
    follow_up : DataFrame
        For labels from `label_progression`: ``horizon_months``, ``window_months``,
        ``months_followed``, ``months_to_dementia`` and ``staged_by``. Otherwise empty.
    times : DataFrame or None
        For time to conversion: each row's ``months`` to conversion or to the last visit, and its
        ``event``, 1 or 0.
    at_risk : label, list of labels or None
        The diagnoses at baseline whose conversion is to be predicted.
    time_columns : tuple of str
        The columns from which `times` were read.
    measures : dict
        The measure of each region whose file states it.
    unusual : DataFrame
        After `extract`, by modality: how a scan's position or smoothness is unusual, or ``""``.
    participants : DataFrame
        Each row's cells in the participants table. No model reads them.

    Examples
    --------
    >>> from nimdtl.cohort import read_cohort
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(10, n_regions=3)
    >>> cohort = read_cohort(
    ...     study.participants, diagnosis="diagnosis", features=study.X, confounds=["age"]
    ... )
    >>> cohort.regions.shape, cohort.confounds
    ((40, 3), ['age'])
    """

    y: pd.Series | None
    groups: pd.Index | None
    scans: pd.DataFrame
    features: pd.DataFrame
    covariates: pd.DataFrame
    confounds: list[str]
    site: str | None
    clinical: list[str]
    making: dict[str, Making]
    volumes: pd.DataFrame
    ledger: pd.DataFrame
    notes: list[str]
    files: list[Path] = field(default_factory=list)
    id_column: str | None = None
    visit_column: str | None = None
    coverage: pd.DataFrame = field(default_factory=pd.DataFrame)
    anatomy: dict[str, str] = field(default_factory=dict)
    follow_up: pd.DataFrame = field(default_factory=pd.DataFrame)
    times: pd.DataFrame | None = None
    at_risk: Any = None
    time_columns: tuple[str, ...] = ()
    measures: dict[str, str] = field(default_factory=dict)
    unusual: pd.DataFrame = field(default_factory=pd.DataFrame)
    participants: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def outcome(self) -> Any:
        """What models are fitted to: `y`, or with `times` a table of those and the diagnosis."""
        if self.times is None or self.y is None:
            return self.y
        return self.times.assign(diagnosis=self.y).rename_axis(columns=self.y.name)

    @property
    def scaled(self) -> dict[str, bool | None]:
        """By modality: whether the names say modulated (or SUVR), or None if they do not say."""
        return {modality: making.scaled for modality, making in self.making.items()}

    @property
    def roles(self) -> Roles:
        """Which columns are ``regions``, ``clinical`` scores, ``confounds`` and the ``site``."""
        named = Roles.named(self.confounds, self.site, self.clinical)
        return named.over([*self.features, *self.covariates])

    @property
    def table(self) -> pd.DataFrame:
        """Features and covariates side by side, under their own names."""
        return pd.concat([self.features, self.covariates], axis=1)

    @property
    def X(self) -> pd.DataFrame:
        """Scans, features and covariates side by side. After `extract`, no scans are left.

        The names say what each column is: ``confound__age``, ``site__scanner``, ``clinical__MMSE``,
        and ``fdg__Left Precuneus`` where the values would not tell the measure.
        """
        names, regions = self.roles.prefixed, self.regions.select_dtypes("number")
        plain = [name for name in regions if not modality_of(name)]
        means = mean_and_sd(regions[plain].to_numpy(float))[0]
        told, untold = (
            column_measures(plain, means, one) for one in (self.provenance, Provenance())
        )
        for name, measure, guess in zip(plain, told, untold, strict=True):
            if measure != guess:
                names[name] = feature_name(MEASURES[measure].prefixes[0], name)
        return pd.concat([self.scans, self.table.rename(columns=names)], axis=1)

    @property
    def provenance(self) -> Provenance:
        """What is known of the columns beyond their names. Models take it as `measure`."""
        roles = self.roles
        known = dict.fromkeys(roles.clinical, CLINICAL) | dict.fromkeys(roles.confounds, CONFOUND)
        known |= dict.fromkeys(as_names(roles.site), SITE)
        measures = measures_from(self.making, roles.regions) | self.measures | known
        return Provenance(measures, self.anatomy, self.making)

    @property
    def regions(self) -> pd.DataFrame:
        """The features without the clinical scores."""
        return self.features.drop(columns=list(self.roles.clinical))

    @property
    def quality(self) -> pd.DataFrame:
        """Quality measures, with a row per scan and ``modality``.

        ``distance`` is the root mean square of the scan's robust z-scores, about 1 for a typical
        scan. A scan is ``outlying`` above 2.5 times that; see its ``farthest_region`` and
        ``farthest_z``. Measured scans have ``least_coverage`` and ``least_covered_region``,
        and ``unusual`` if their position or smoothness is.
        """
        return quality_table(self.regions, self.coverage, self.unusual)

    def __len__(self) -> int:
        return len(self.scans)

    def __repr__(self) -> str:
        return summary(self)

    def spell(self, labels: Any) -> Any:
        """Spell labels as `y` has them: ``"smci"`` as ``"sMCI"``, or ``"0.5"`` as 0.5.

        Parameters
        ----------
        labels : label, nested lists of labels, or None
            Such as a target or the stages.

        Returns
        -------
        label, nested lists of labels, or None
            The same, in this cohort's spelling.
        """
        if labels is None or self.y is None:
            return labels
        if isinstance(labels, Iterable) and not isinstance(labels, str):
            return [self.spell(label) for label in labels]
        if self.y.dtype.kind != "f":
            return {label_key(k): k for k in as_pool(self.y.unique())}.get(
                label_key(labels), labels
            )
        try:
            return float(labels)
        except ValueError:
            return labels

    def masker(
        self,
        *,
        measure: str | None = None,
        reference: Any = "auto",
        all_regions: bool = False,
        **settings: Any,
    ) -> Any:
        """Return a masker that suits what the scans' names say, or None if there are no scans.

        Parameters
        ----------
        measure : {"volume", "mean"}, optional
            For tissue maps. By default the volume, unless the maps are unmodulated.
        reference : str, list or image, default="auto"
            As in `FDGMasker`. By default each kind of PET has its own, unless it is SUVR already.
        all_regions : bool, default=False
            As in `FDGMasker`.
        **settings : dict
            Parameters of all maskers, such as ``atlas``, ``lut``, ``memory`` and ``n_jobs``.

        Returns
        -------
        masker or None
            Unfitted. A `MultimodalMasker` where the features need a modality in their names.
        """

        def masker_of(modality: str) -> Any:
            scaled = self.scaled[modality]
            if modality in TISSUES:
                usual = "mean" if scaled is False else "volume"
                return GMMasker(measure=measure or usual, **settings)
            is_done = scaled and isinstance(reference, str) and reference == "auto"
            chosen = None if is_done else reference
            return PET_MASKERS[modality](reference=chosen, all_regions=all_regions, **settings)

        maskers = {modality: masker_of(modality) for modality in self.scans}
        if len(maskers) == 1 and set(maskers) <= {"gm", *TRACERS} and self.regions.columns.empty:
            return maskers.popitem()[1]
        return MultimodalMasker(maskers) if maskers else None

    def extract(
        self,
        masker: Any = None,
        *,
        skip_bad: bool = False,
        like: Mapping[str, Making] | None = None,
    ) -> Self:
        """Return this cohort with its scans turned into features.

        Parameters
        ----------
        masker : masker, optional
            By default the result of the method `masker`. It is not modified.
        skip_bad : bool, default=False
            Leave out unusable scans and list them in the ledger, instead of raising an error.
        like : dict, optional
            A decoder's ``making_``, or the `making` of an extracted cohort. Scans that were
            processed otherwise are refused. Another position or smoothness gives a warning.

        Returns
        -------
        Cohort
            With the regions in `features`, and no `scans`.
        """
        for modality, making in self.making.items():
            if like is not None and modality not in self.scans:
                refuse_other_making(modality, making, like.get(modality, Making(mark="")))
        if self.scans.columns.empty:
            return self
        masker = self.masker() if masker is None else masker
        if not hasattr(masker, "region_names_"):
            masker = for_models(copy(masker)).fit()
        _refuse_shared_scans(self.scans)
        sites = self.covariates[self.site].tolist() if self.site else [None] * len(self)
        found = measure_scans(self.scans, self.volumes, self.making, masker, like, sites)
        causes = [cause for *_, cause in found.failures]
        if causes and not skip_bad:
            raise ValueError(
                "\n  ".join([f"Scans that cannot be used: {len(causes)}", *causes])
                + "\nReplace them, or leave them out with `skip_bad` (--skip-bad-scans)."
            )
        measured = replace(self, features=pd.concat([found.values, self.features], axis=1))
        kept = measured.regions.notna().any(axis=1).to_numpy(copy=True)
        kept |= ~np.isin(np.arange(len(self)), [row for row, *_ in found.failures])
        if not kept.any():
            raise ValueError(f"None of the scans can be used. The first is {causes[0]}")
        measured = replace(
            measured,
            scans=self.scans[[]],
            volumes=self.volumes[[]],
            coverage=found.coverage,
            unusual=found.unusual,
            anatomy=anatomy_of(masker),
            making=self.making | found.making,
            notes=self.notes + found.notes,
        )
        return measured._keeping(kept, found.failures)

    def screened(self, *, leave_out: bool = False) -> Self:
        """Return this cohort with its impossible values missing, and counted in `notes`.

        Parameters
        ----------
        leave_out : bool, default=False
            Also move to the ledger the rows that models refuse, if they are at most a tenth.

        Returns
        -------
        Cohort
            A copy.
        """
        table = self.table
        screening = Screen.fit(table, self.provenance).read(table)
        features, covariates = (
            screening.table[one.columns] for one in (self.features, self.covariates)
        )
        notes = [*self.notes, *screening.notes, *gap_notes(covariates, self.y)]
        cohort = replace(
            self, features=features, covariates=covariates, notes=list(dict.fromkeys(notes))
        )
        refused = np.flatnonzero(screening.causes != "")
        if not (leave_out and 0 < refused.size <= max(1, len(self) / 10)):
            return cohort
        failures = [(row, "values unlike the other rows", screening.causes[row]) for row in refused]
        return cohort._keeping(screening.causes == "", failures)

    def _keeping(self, kept: Mask, failures: Iterable[tuple[Any, str, str]]) -> Self:
        """Some of the rows, and in the ledger each failure's row, reason and cause."""
        who = self.scans.index.to_frame(index=False).reindex(columns=[PERSON, VISIT], fill_value="")
        entries = self.ledger.to_numpy().tolist()
        entries += [[*who.iloc[row], reason, cause] for row, reason, cause in failures]
        by_row = {
            name: value[kept]
            for name, value in vars(self).items()
            if isinstance(value, pd.DataFrame | pd.Series | pd.Index)
            and len(value)
            and name != "ledger"
        }
        ledger = pd.DataFrame(entries, columns=self.ledger.columns, dtype=object)
        return replace(self, **by_row, ledger=ledger)

    def task(self, target: Any = None, stages: Any = None) -> Task:
        """Return what is to be learnt: two classes, or with `times` the time to conversion.

        Parameters
        ----------
        target, stages : optional
            As in `nimdtl.compare`. Labels may be spelt in any case, and numbers given as text.

        Returns
        -------
        Classification or Conversion
            It has the ``target`` and ``stages``, and the ``settings`` that a model takes.
        """
        if self.y is None:
            raise ValueError(
                "Diagnoses are needed: give `y`, or name their column in `diagnosis` (--diagnosis)."
            )
        target = target if isinstance(target, Contrast) else self.spell(target)
        stages = self.spell(stages)
        if self.times is None:
            task = Classification.of(self.y, target, stages)
            self._require_same_visits(task.target)
            return task
        return Conversion.of_times(self.outcome, self.groups, self.at_risk, target, stages)

    def _require_same_visits(self, target: Contrast) -> None:
        """Ageing alone would tell apart a side that kept its later scans and one that did not."""
        if self.groups is None or "after baseline" not in self.ledger["reason"].to_numpy():
            return
        signs = target.signs(self.y)
        is_course = [any(is_progression(label_key(k), "") for k in side) for side in target]
        kept = self.groups[signs == (1 if is_course[0] else -1)]
        if sum(is_course) == 1 and kept.has_duplicates:
            raise ValueError(
                f"In {target}, a label of progression applies only to the baseline scan, but the "
                "other side has later scans too. To use the baseline for both, give "
                "`labels_for='baseline'` (--labels-for baseline)."
            )
