"""The steps from a study's files to its cohort: find, join, select and assemble."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._identity import person_key
from nimdtl._tables import find_column, require_column, source_of
from nimdtl._utils.feature_names import CLINICAL, ROLES, TABLE, feature_name, modality_of, some_of
from nimdtl.cohort._cohort import Cohort
from nimdtl.cohort._columns import ColumnReader
from nimdtl.cohort._follow_up import FollowUpColumns
from nimdtl.cohort._index import index_and_people
from nimdtl.cohort._join import Item, Roster, Visit
from nimdtl.cohort._layouts import Files, making_of
from nimdtl.cohort._ledger import Ledger
from nimdtl.cohort._outcome import stated_follow_up
from nimdtl.cohort._ratings import failed_rows
from nimdtl.cohort._region_files import region_files
from nimdtl.cohort._regions import (
    RegionTable,
    add_regions,
    describe_choice,
    read_region_tables,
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
from nimdtl.cohort._selection import select_visits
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
        for source in self.sources:
            items = [visit.items.get(source) for visit in self.visits]
            self._count_gaps(source, items)
            if source in self.regions:
                continue
            paths, places = zip(
                *(item.value if item else (None, None) for item in items), strict=True
            )
            making[source] = making_of(list(filter(None, paths)), source, self.known)
            scans[source] = pd.Series([path and str(path) for path in paths], index, dtype=object)
            if any(place is not None for place in places):
                volumes[source] = pd.array(places, "Int64")
        nuisance = {name: self._column(name, self.reader.score) for name in confounds}
        nuisance |= {site: self._column(site, self.reader.site)} if site else {}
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
