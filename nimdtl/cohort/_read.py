"""One aligned cohort from a participants table, scans and tables of regions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nimdtl._tables import find_column, require_column
from nimdtl._utils.feature_names import CLINICAL, split_feature, without_modality
from nimdtl._utils.files import PathLike
from nimdtl.cohort._assembly import Assembly
from nimdtl.cohort._cohort import Cohort
from nimdtl.cohort._columns import ColumnReader
from nimdtl.cohort._follow_up import follow_up_columns
from nimdtl.cohort._layouts import Files
from nimdtl.cohort._progression import LABEL_COLUMNS
from nimdtl.cohort._region_columns import refuse_giveaways
from nimdtl.cohort._rows import Table
from nimdtl.domains import Roles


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
    gm, wm, csf, fdg : folder, glob, paths or column name, optional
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
    given = {"gm": gm, "wm": wm, "csf": csf, "fdg": fdg}
    scans = {modality: files for modality, files in given.items() if files is not None}
    if not scans and features is None and not clinical:
        raise ValueError("Give scans (`gm`, `wm`, `csf` or `fdg`) or region tables (`features`).")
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
