"""The report's tables, ready to print."""

import numpy as np
import pandas as pd

from nimdtl._results import Results
from nimdtl.domains import labels_in, pool_name
from nimdtl.plotting import CREDIBLE_SDS, METRIC_LABELS, Effects, region_label, side_names
from nimdtl.report._wording import clinical_columns, p_value, signed, signed_range, with_interval

_ROLES = {-1: "target, negative", 0: "outside the target", 1: "target, positive"}
_ROLES_OVER_TIME = {-1: "at risk", 0: "not tested", 1: "at risk"}
_MAX_LEVELS = 4
# The mean and SD of two people give away both values.
_FEWEST_TO_DESCRIBE = 3


def stages_of(result: Results) -> list[list[object]]:
    """All diagnoses in pools, from healthy to ill where that order is known."""
    stages = result.settings["stages"] or []
    listed = [label for stage in stages for label in stage]
    return stages + [[one] for one in labels_in(result.cohort["diagnosis"]) if one not in listed]


def cohort_table(result: Results) -> pd.DataFrame:
    """People, scans and covariates (at each person's first scan) by diagnosis."""
    cohort, settings = result.cohort, result.settings
    names = {column: column for column in settings["confounds"]} | clinical_columns(result)
    roles = _ROLES_OVER_TIME if result.task.is_timed else _ROLES
    records = []
    for external in np.unique(cohort["external"]):
        for label in (label for stage in stages_of(result) for label in stage):
            rows = cohort[(cohort["diagnosis"] == label) & (cohort["external"] == external)]
            if rows.empty:
                continue
            first = rows.drop_duplicates("participant_id").index
            record: dict[str, object] = {"Cohort": "external" if external else "training"}
            record |= {
                "Diagnosis": result.task.name((label,)),
                "Role": roles[max(rows["side"], key=abs)],
            }
            record |= {"People": len(first), "Scans": len(rows)}
            # The space keeps a covariate from replacing one of the columns above.
            for column, name in names.items():
                record[f"{name} "] = _describe(result.features[column], first)
            records.append(record)
    table = pd.DataFrame(records)
    return table if cohort["external"].any() else table.drop(columns="Cohort")


def _describe(column: pd.Series, rows: pd.Index) -> str:
    values = column.iloc[rows]
    if values.count() < _FEWEST_TO_DESCRIBE:
        return "–"
    if column.nunique() <= _MAX_LEVELS:
        counts = values.value_counts(sort=False).sort_index()
        return ", ".join(f"{pool_name((level,))}: {number}" for level, number in counts.items())
    if not pd.api.types.is_numeric_dtype(column):
        return f"{values.nunique()} categories"
    digits = int(np.clip(1 - np.floor(np.log10(column.std() / 3)), 0, 6))
    return f"{values.mean():,.{digits}f} ± {values.std():,.{digits}f}"


def reason_table(ledger: pd.DataFrame) -> pd.DataFrame:
    """How many were left out for each reason. Who they are stays in the ledger."""
    reasons = pd.DataFrame(ledger).reindex(columns=["reason"])["reason"].fillna("not stated")
    return reasons.value_counts(sort=False).rename_axis("Reason").reset_index(name="Entries")


def summary_table(summary: pd.DataFrame) -> pd.DataFrame:
    """Every metric with its interval, by model."""
    rows = summary.to_dict("records")
    table = pd.DataFrame({"Model": summary.index})
    for metric, label in METRIC_LABELS.items():
        if metric in summary:
            table[label] = [with_interval(row, metric) for row in rows]
    if "p_permutation" in summary:
        table["Permutation p"] = list(map(p_value, summary["p_permutation"]))
    return table


def comparison_table(comparisons: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The paired tests, the exploratory ones last."""
    order = np.argsort(comparisons["family"] == "exploratory", kind="stable")
    records = [
        (
            *(row.family.capitalize(), row.model_a, row.model_b, signed(row.difference)),
            signed_range(row.low, row.high),
            *(p_value(row.p_value), p_value(row.p_adjusted)),
        )
        for row in comparisons.iloc[order].itertuples()
    ]
    columns = ["Family", "Model", "Against", f"Difference in {measure}", "95% CI", "p"]
    return pd.DataFrame(records, columns=[*columns, "Corrected p"])


def without_tiny_groups(subgroups: pd.DataFrame) -> pd.DataFrame:
    """Blank the measures that would give away the results of one or two people."""
    few = subgroups.filter(regex="^n_") < _FEWEST_TO_DESCRIBE
    hidden = dict.fromkeys(("auc", "c_index"), few.any(axis=1))
    hidden |= {"specificity": few.get("n_negative"), "sensitivity": few.get("n_positive")}
    return subgroups.assign(
        **{
            metric + end: subgroups[metric + end].mask(rows)
            for metric, rows in hidden.items()
            if metric in subgroups
            for end in ("", "_low", "_high")
        }
    )


def subgroup_table(result: Results, model: str) -> pd.DataFrame:
    """One model's results by sex, site and the like."""
    negative, positive = side_names(result)
    sizes = {"n_negative": f"People, {negative}", "n_positive": f"People, {positive}"}
    metrics = ["auc", "sensitivity", "specificity"]
    if result.task.is_timed:
        sizes, metrics = {"n_at_risk": "People at risk", "n_converted": "Converted"}, ["c_index"]
    records = [
        {"Group": f"{row['variable']}: {pool_name((row['level'],))}"}
        | {label: row[key] for key, label in sizes.items()}
        | {METRIC_LABELS[metric]: with_interval(row, metric) for metric in metrics}
        for row in result.subgroups[result.subgroups["model"] == model].to_dict("records")
    ]
    return pd.DataFrame(records)


def effect_table(effects: Effects, n_regions: int) -> pd.DataFrame:
    """The regions in which the cohort's classes differ most."""
    top = effects.top(n_regions, "cohort_effect")
    columns = [f"cohort_effect{end}" for end in ("", "_low", "_high", "_p_fdr")]
    records = [
        (region_label(region), signed(value, 2), signed_range(low, high, 2), p_value(p))
        for region, value, low, high, p in top[columns].itertuples()
    ]
    return pd.DataFrame(records, columns=["Region", "Difference in SDs", "95% CI", "p (FDR)"])


def region_table(effects: Effects, n_regions: int) -> pd.DataFrame:
    """The regions with the largest pattern."""
    top = effects.top(n_regions)
    table = pd.DataFrame({"Region": list(map(region_label, top.index))})
    table["Pattern"] = [signed(value, 2) for value in top["pattern"]]
    table["Weight per SD"] = list(map(signed, top["weight"]))
    if "weight_std" in effects.kinds:
        ends = zip(top["weight"], CREDIBLE_SDS * top["weight_std"], strict=True)
        table["95% credible interval"] = [signed_range(w - r, w + r) for w, r in ends]
    if effects.selects:
        table["Selected in folds"] = [f"{share:.0%}" for share in top["selection_frequency"]]
    return table
