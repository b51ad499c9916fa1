"""One aligned cohort from a participants table, scans and tables of regions."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._records import find_column, person_key, require_column, source_of
from nimdtl._utils.feature_names import (
    CLINICAL,
    ROLES,
    TABLE,
    feature_name,
    modality_of,
    some_of,
    split_feature,
    without_modality,
)
from nimdtl._utils.files import PathLike
from nimdtl._utils.modalities import MODALITIES
from nimdtl.cohort._cohort import Cohort
from nimdtl.cohort._columns import ColumnReader, FollowUpColumns, follow_up_columns
from nimdtl.cohort._join import Item, Roster, Visit
from nimdtl.cohort._layouts import Files, making_of
from nimdtl.cohort._ledger import Ledger, stated_follow_up
from nimdtl.cohort._progression import LABEL_COLUMNS
from nimdtl.cohort._region_columns import refuse_giveaways
from nimdtl.cohort._regions import (
    RegionTable,
    add_regions,
    describe_choice,
    failed_rows,
    read_region_tables,
    region_files,
    require_columns,
)
from nimdtl.cohort._rows import (
    Table,
    add_scan_keys,
    as_cells,
    as_values,
    check_same_ids,
    distinct_rows,
    identify_rows,
    key_columns,
)
from nimdtl.cohort._scans import (
    path_column,
    preprocessed_rows,
    preprocessing_table,
    scans_in_column,
    scans_in_files,
)
from nimdtl.cohort._selection import index_and_people, select_visits
from nimdtl.domains import Roles
from nimdtl.maskers import Making


class Assembly:
    """The steps of `read_cohort`, and what they hand to each other."""

    def __init__(
        self,
        participants: Table | None,
        id_column: str | None,
        visit_column: str | None,
        reader: ColumnReader,
    ) -> None:
        self.reader = reader
        self.ledger = Ledger()
        self.has_table = participants is not None
        self.table = pd.DataFrame() if participants is None else as_cells(participants)
        self.keys = id_column, visit_column
        self.rows = {}
        if self.has_table:
            self.keys = ids, visits = key_columns(self.table, id_column, visit_column)
            rows = identify_rows(self.table, ids, visits, self.ledger)
            self.rows = add_scan_keys(self.table, rows, self.ledger)
            self.ledger.spell_like(self.rows.values())
        self.known = {who.person for who in self.rows.values()}
        self.scan_files: dict[str, list[Item]] = {}
        self.scan_columns: dict[str, str] = {}
        self.regions: dict[tuple[str, int], RegionTable] = {}
        self.preprocessed: dict[str, pd.DataFrame] = {}
        self.sources: list[Any] = []
        self.visits: list[Visit] = []
        self.files = [Path(participants)] if isinstance(participants, str | os.PathLike) else []

    def find_scans(self, scans: Mapping[str, Files], volume_ids: Any) -> None:
        for modality, files in scans.items():
            if column := path_column(self.table, files):
                self.scan_columns[modality] = column
            else:
                found = scans_in_files(files, modality, self.known, volume_ids, self.ledger)
                self.scan_files[modality] = found
                if (table := preprocessing_table(files, self.known, self.ledger)) is not None:
                    self.preprocessed[modality] = table
        self.sources += scans
        self.files += [item.value[0] for items in self.scan_files.values() for item in items]
        self.files += [Path(source_of(table)) for table in self.preprocessed.values()]
        self.files += [Path(volume_ids)] if isinstance(volume_ids, str | os.PathLike) else []

    def read_regions(self, features: Any, reserved: list[str], columns: list[str] | None) -> None:
        named = features if isinstance(features, Mapping) else {TABLE: features}
        for modality, files in named.items():
            if modality in self.sources or modality == CLINICAL:
                raise ValueError(
                    f"The name {modality!r} is taken. Give those features another name."
                )
            if not isinstance(files, pd.DataFrame):
                files = region_files(files)
                self.files += files
            tables = read_region_tables(
                files, self.known, self.keys, reserved, columns, self.ledger
            )
            self.regions |= {(modality, part): table for part, table in enumerate(tables)}
        self.sources += self.regions
        if columns and self.reader.check_values:
            require_columns(self.regions.values(), columns)
        self.ledger.notes += describe_choice(self.regions.values(), columns)

    def roles(self) -> Roles:
        """The roles that the tables' own column names state, as those of `Cohort.X` do."""
        tables = [self.table, *(table.cells for table in self.regions.values())]
        return Roles.in_names(dict.fromkeys(name for table in tables for name in table))

    def join(self) -> None:
        paths = list(self.scan_columns.values())
        rows = distinct_rows(self.table, self.rows, self.keys, self.ledger, scan_columns=paths)
        self.roster_rows = list(rows)
        self.roster = Roster(rows if self.has_table else None, self.ledger)
        for modality, column in self.scan_columns.items():
            scans_in_column(self.table, column, modality, self.roster.visits(), self.ledger)
        for modality, items in self.scan_files.items():
            self.roster.join(modality, items)
        for source, table in self.regions.items():
            if self.has_table:
                check_same_ids(self.table, str(self.keys[0]), table.cells)
            rows = add_scan_keys(table.cells, table.rows, self.ledger)
            where, failed = f"{source_of(table.cells)}, row", failed_rows(table.cells)
            # A failed row does not contradict the rescan that replaced it.
            rejected = {row: who for row, who in rows.items() if row in failed}
            passed = {row: who for row, who in rows.items() if row not in failed}
            rows = distinct_rows(table.cells, passed, table.keys, self.ledger) | rejected
            items = [
                Item(who, row, f"{where} {row}{failed.get(row, '')}", row in failed)
                for row, who in rows.items()
            ]
            self.roster.join(source, items)

    def select(
        self, diagnosis: str | None, exclude: list[Any], complete: bool, labels_for: str | None
    ) -> None:
        names = {source: _name(source) for source in self.sources}
        self.visits = select_visits(
            self.roster, self.table, diagnosis, exclude, names, complete, labels_for, self.ledger
        )

    def assemble(
        self,
        diagnosis: str | None,
        confounds: list[str],
        site: str | None,
        clinical: list[str],
        distinct_ids: bool,
    ) -> Cohort:
        index, groups = index_and_people(self.visits, self.table, distinct_ids, self.ledger)
        scans, volumes = pd.DataFrame(index=index), pd.DataFrame(index=index)
        making = self._making_of_tables()
        sites = self._column(site, self.reader.site) if site else [None] * len(index)
        for source in self.sources:
            items = [visit.items.get(source) for visit in self.visits]
            self._count_gaps(source, items)
            if source in self.regions:
                continue
            paths, places = zip(
                *(item.value if item else (None, None) for item in items), strict=True
            )
            making[source] = making_of(paths, source, self.known, sites)
            scans[source] = pd.Series([path and str(path) for path in paths], index, dtype=object)
            if any(place is not None for place in places):
                volumes[source] = pd.array(places, "Int64")
        nuisance = {name: self._column(name, self.reader.score) for name in confounds}
        nuisance |= {site: sites} if site else {}
        scores = {
            feature_name(CLINICAL, name): self._column(name, self.reader.score) for name in clinical
        }
        features = self._region_values(index).assign(**scores)
        covariates, y = pd.DataFrame(nuisance, index), None
        if diagnosis is not None:
            y = pd.Series(self._column(diagnosis, as_values), index, name=diagnosis)
        self.ledger.notes += self.reader.notes()
        return Cohort(
            y=y,
            groups=groups,
            id_column=self.keys[0],
            visit_column=self.keys[1],
            scans=scans,
            features=features,
            covariates=covariates,
            confounds=confounds,
            site=site,
            clinical=list(scores),
            making=making,
            measures={
                feature: table.measures[name]
                for source, table in self.regions.items()
                for name, feature in table.features(self._prefix(source)).items()
                if name in table.measures
            },
            follow_up=stated_follow_up(self.table, diagnosis, [v.row for v in self.visits], index),
            participants=self.table.reindex([v.row for v in self.visits]).set_axis(index),
            volumes=volumes,
            ledger=self.ledger.to_frame(),
            notes=self.ledger.notes,
            files=[path.absolute() for path in self.files],
        )

    def times(self, columns: FollowUpColumns, diagnosis: str | None) -> pd.DataFrame:
        """Each visit's months and event. A person with a time must have only one row."""
        rows = [visit.row for visit in self.visits]
        found = columns.read(_only(self.table, rows), diagnosis).reindex(rows)
        listed = Counter(person_key(self.rows[row].person) for row in self.roster_rows)
        for visit, is_timed in zip(self.visits, found["months"].notna(), strict=True):
            if is_timed and listed[person_key(visit.who.person)] > 1:
                raise ValueError(
                    f"{source_of(self.table)} has several rows for {visit.who.person}, but "
                    f"{columns.time!r} must count from one baseline. Give a row per person, as "
                    "`nimdtl label` writes."
                )
        return found

    def _count_gaps(self, source: Any, items: list[Item | None]) -> None:
        name = _name(source)
        if name == TABLE:
            name = Path(source_of(self.regions[source].cells)).name
        lacking = [
            visit.who.person for visit, item in zip(self.visits, items, strict=True) if not item
        ]
        if len(lacking) == len(items):
            raise ValueError(
                f"Nothing in {name} belongs to anyone in the cohort, whose ids are like "
                f"{some_of(lacking[:3])}. Check that the ids and visits agree."
            )
        if lacking:
            self.ledger.notes.append(f"Kept without {name}: {len(lacking)}.")

    def _rows_in(self, source: Any) -> list[Any]:
        return [v.items[source].value if source in v.items else None for v in self.visits]

    def _column(self, name: str, convert: Any) -> Any:
        """Read a column of the participants table, or else of another one, by visit."""
        places = [(self.table, [visit.row for visit in self.visits])] if self.has_table else []
        places += [(table.cells, self._rows_in(source)) for source, table in self.regions.items()]
        for modality, table in self.preprocessed.items():
            scans = [visit.items.get(modality) for visit in self.visits]
            places.append((table, preprocessed_rows(table, scans)))
        if not places:
            raise ValueError(f"The column {name!r} needs a participants table. Give one.")
        names = [name, *(feature_name(role, name) for role in ROLES)]
        table, rows = next((p for p in places if find_column(p[0], names)), places[0])
        values = convert(
            _only(table, rows), find_column(table, names) or require_column(table, name)
        )
        return values.reindex(rows).to_numpy()

    def _prefix(self, source: Any) -> str:
        return "" if set(map(_name, self.sources)) == {TABLE} else _name(source)

    def _making_of_tables(self) -> dict[str, Making]:
        """The tables' processing records, keyed by the modality prefix that the features get."""
        found: dict[str, Making] = {}
        for source, table in self.regions.items():
            prefix = "" if any(map(modality_of, table.names)) else self._prefix(source)
            found |= {prefix or modality: making for modality, making in table.making.items()}
        return found

    def _region_values(self, index: pd.Index) -> pd.DataFrame:
        found = pd.DataFrame(index=index)
        for source, table in self.regions.items():
            rows = self._rows_in(source)
            numbers = self.reader.regions(_only(table.cells, rows), list(table.names))
            found = add_regions(found, table, numbers.reindex(rows), self._prefix(source))
        return found


def _only(table: pd.DataFrame, rows: list[Any]) -> pd.DataFrame:
    wanted = table.index.isin(rows)
    return table if wanted.all() else table[wanted]


def _name(source: Any) -> str:
    return source if isinstance(source, str) else source[0]


def read_cohort(
    participants: Table | None = None,
    *,
    diagnosis: str | None = None,
    at_risk: Any = None,
    time: str | None = None,
    event: str | None = None,
    time_unit: str | None = None,
    gm: Files | None = None,
    wm: Files | None = None,
    csf: Files | None = None,
    fdg: Files | None = None,
    amyloid: Files | None = None,
    tau: Files | None = None,
    features: Any = None,
    columns: Sequence[str] | None = None,
    confounds: Sequence[str] = (),
    site: str | None = None,
    clinical: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: Sequence[Any] | None = None,
    exclude: Sequence[Any] = (),
    complete: bool = False,
    id_column: str | None = None,
    visit_column: str | None = None,
    volume_ids: PathLike | Sequence[str] | None = None,
    distinct_ids: bool = False,
    labels_for: str | None = None,
    check_values: bool = True,
) -> Cohort:
    """Join a study's table, scans and region tables by id and visit.

    Parameters
    ----------
    participants : path or DataFrame, optional
        A row per person or per visit. Without it, people are named after their files.
    diagnosis : str, optional
        The column of diagnoses. Rows where it is empty are left out.
    at_risk : label or list of labels, optional
        For time to conversion: the diagnoses at baseline whose conversion is to be predicted.
    time, event : str, optional
        The columns with the time from baseline to conversion or else to the last visit, and with
        1 for a conversion or 0 for none. Only a person's baseline scan is then kept.
    time_unit : {"days", "months", "years"}, optional
        The unit of `time`. Needed only if the column's name does not state it.
    gm, wm, csf, fdg, amyloid, tau : folder, glob, paths or column name, optional
        Scans in template space. A column's relative paths start at the table's folder.
    features : path, glob, paths, DataFrame or a dict of these by modality, optional
        Tables of regions, or FreeSurfer's folders. Only regions become features. If a
        column is ambiguous, an error asks for `columns`.
    columns : list of str, optional
        The features to take from these tables instead, as names or wildcard patterns.
    confounds : list of str, optional
        Columns whose effect a model is to remove, such as age and head size.
    site : str, optional
        The column that names the site.
    clinical : list of str, optional
        Columns such as test scores, to add to the features. Text columns are categories.
    categorical : list of str, optional
        The confounds and clinical columns whose numbers are codes for categories.
    missing : list, optional
        All the codes that mean "missing", such as ``[-4, 999, "DX=9"]``; the last applies to one
        column. Impossible values are missing anyway. By default a common code that lies far from
        its column's other values raises an error; with ``[]``, it is kept as a real value.
    exclude : list, optional
        Diagnoses to leave out.
    complete : bool, default=False
        Leave out those who lack a modality. By default they are kept, with NaN in its place.
    id_column, visit_column : str, optional
        By default these are found by their usual names.
    volume_ids : path or list of str, optional
        The id of each volume of a 4D tissue map, in order; a file has one per line.
    distinct_ids : bool, default=False
        Ids such as ``F1_1`` and ``F1_2`` are different people, for example siblings. By default
        they are taken for visits of one person, and are kept in one fold.
    labels_for : {"baseline", "all"}, optional
        Whether the diagnoses describe progression and so apply to the baseline scan only, or apply
        to all of a person's scans. By default their names decide, as ``pMCI`` does. For codes such
        as 0 and 1 it is required, if there are later scans.
    check_values : bool, default=True
        False leaves the values and the choice of columns for a fitted model to judge.

    Returns
    -------
    Cohort
        A row per visit, and a ledger of who was left out.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"ID": ["a1", "a2", "a3"], "DX": ["AD", "CN", "CN"]})
    >>> volumes = pd.DataFrame({"ID": ["a2", "a1"], "Left-Hippocampus": [4.1, 2.9], "MMSE": 28})
    >>> cohort = read_cohort(people, diagnosis="DX", features=volumes)
    >>> cohort.X.to_dict()
    {'Left-Hippocampus': {'a1': 2.9, 'a2': 4.1}}
    >>> cohort.ledger[["participant_id", "reason"]].to_numpy().tolist()
    [['a3', 'no scan or features']]
    """
    given = dict(zip(MODALITIES, (gm, wm, csf, fdg, amyloid, tau), strict=True))
    scans = {modality: files for modality, files in given.items() if files is not None}
    if not scans and features is None and not clinical:
        raise ValueError(f"Give scans ({some_of(MODALITIES)}) or region tables (`features`).")
    if labels_for not in (None, "baseline", "all"):
        raise ValueError(f"`labels_for` is 'baseline' or 'all'; got {labels_for!r}.")
    timed = follow_up_columns(time, event, time_unit, at_risk)
    if timed and not diagnosis:
        raise ValueError("Time to conversion needs the `diagnosis` (--diagnosis) at baseline.")
    if participants is None and diagnosis:
        raise ValueError(f"The column {diagnosis!r} needs a participants table. Give one.")
    confounds, clinical, exclude = map(_as_list, (confounds, clinical, exclude))
    codes = None if missing is None else _as_list(missing)
    reader = ColumnReader(codes, _as_list(categorical), check_values)
    study = Assembly(participants, id_column, visit_column, reader)
    diagnosis = require_column(study.table, diagnosis) if diagnosis else None
    nuisance = [*confounds, *([site] if site else [])]
    if diagnosis and diagnosis in (find_column(study.table, [c]) for c in nuisance + clinical):
        raise ValueError(f"{diagnosis!r} is the diagnosis, so it cannot also go into the model.")
    outcomes = [require_column(study.table, name) for name in (time, event) if name]
    is_labelled = set(LABEL_COLUMNS[:4]) <= set(study.table)
    outcomes += [name for name in LABEL_COLUMNS if is_labelled and name in study.table]
    for name in [*nuisance, *clinical, *_as_list(columns)]:
        if find_column(study.table, [name]) in set(outcomes) - {"baseline"}:
            raise ValueError(f"{name!r} describes the outcome, so it cannot go into a model.")
    reader.require_among(nuisance + clinical)

    study.find_scans(scans, volume_ids)
    if features is not None:
        reserved = [*nuisance, *clinical, *outcomes, *([diagnosis] if diagnosis else [])]
        study.read_regions(features, reserved, None if columns is None else _as_list(columns))
    if check_values:
        stated = study.roles() | Roles.named(confounds, site)
        confounds, site = list(stated.confounds), stated.site
        scores = (without_modality(name, CLINICAL) for name in (*clinical, *stated.clinical))
        clinical = list(dict.fromkeys(scores))
    study.join()
    if diagnosis:
        study.table = reader.diagnoses(study.table, diagnosis, exclude)
    if timed or diagnosis == "baseline":
        labels_for = "baseline"
    study.select(diagnosis, exclude, complete, labels_for)
    cohort = study.assemble(diagnosis, confounds, site, clinical, distinct_ids)
    if timed:
        times = study.times(timed, diagnosis).set_axis(cohort.scans.index)
        cohort = replace(cohort, times=times, at_risk=cohort.spell(at_risk))
        cohort = replace(cohort, time_columns=(timed.time, timed.event))
    if not check_values:
        return cohort
    cohort = cohort.screened()
    if diagnosis:
        asked = set(_as_list(columns))
        regions = cohort.regions
        named = [name for name in regions if asked & {name, split_feature(name)[1]}]
        remedy = "List the features in `columns` (--columns): a name given in full is accepted."
        refuse_giveaways(regions, cohort.y, named, remedy)
    return cohort


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | int | float) else list(value or ())
