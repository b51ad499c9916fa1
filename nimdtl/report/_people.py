"""The report's account of the people: their flow, outcome, missing data and scans."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nimdtl._records import person_keys
from nimdtl._results import EXTERNAL_PREFIX, Results
from nimdtl._utils.feature_names import modality_columns
from nimdtl._utils.warnings import WarningNote
from nimdtl.domains import as_names
from nimdtl.maskers import FULL_COVERAGE
from nimdtl.plotting import PLAIN
from nimdtl.report import _tables as tables
from nimdtl.report._tables import stages_of
from nimdtl.report._wording import clinical_columns, count, listing, rows_tested, size_of

LEFT_OUT = "Left out"
_MAX_LINES = 8
# In inches.
_WIDTH, _LINE, _GAP = 7.2, 0.18, 0.3


class Step(NamedTuple):
    """A box of the diagram: a stage of the study, or those who leave the flow `aside`."""

    title: str
    counts: dict[str, int]
    aside: bool = False


def flow_steps(result: Results, external: bool = False) -> list[Step]:
    """One cohort's steps. Each stage has the people of the one before, minus those set aside."""
    kept = result.cohort[result.cohort["external"] == external]
    n_kept, lost = kept["participant_id"].nunique(), _left_out(result, kept, external)

    def stage(title: str, rows: pd.DataFrame, aside: bool = False) -> Step:
        people = rows.groupby("diagnosis")["participant_id"].nunique().to_dict()
        labels = (label for pool in stages_of(result) for label in pool if label in people)
        counts = {result.task.name((label,)): people[label] for label in labels}
        return Step(f"{title}: {size_of(rows)}", counts, aside)

    steps = []
    if lost:
        n_lost = sum(lost.values())
        found = count(n_kept + n_lost, "person", "people")
        steps.append(Step(f"In the tables and files: {found}", {}))
        steps.append(Step(f"{LEFT_OUT}: {count(n_lost, 'person', 'people')}", lost, aside=True))
    tested = kept[kept["tested"]]
    if tested.empty:
        return [*steps, stage("Used for training", kept)]
    others = kept[~kept["participant_id"].isin(tested["participant_id"])]
    if len(others):
        steps.append(Step(f"Analysed: {size_of(kept)}", {}))
        steps.append(stage("Not tested" if external else "Only for training", others, aside=True))
    return [*steps, stage("Tested", tested)]


def _left_out(result: Results, kept: pd.DataFrame, external: bool) -> dict[str, int]:
    """How many people are not in the cohort at all, by reason."""
    ledger = pd.DataFrame(result.ledger).reindex(columns=["participant_id", "reason"])
    ledger = ledger[ledger["participant_id"].fillna("") != ""]
    reasons = ledger["reason"].fillna("not stated").astype(str)
    ledger = ledger.assign(reason=reasons.str.removeprefix(EXTERNAL_PREFIX))
    ledger = ledger[reasons.str.startswith(EXTERNAL_PREFIX) == external]
    if ledger.empty:
        return {}
    keys = pd.Index(person_keys([*ledger["participant_id"], *kept["participant_id"]]))
    ledger = ledger.assign(person=keys[: len(ledger)])
    # Of a person's reasons, the rarest is most informative: common ones concern extra visits.
    ledger = ledger.sort_values("reason", key=lambda r: r.map(r.value_counts()), kind="stable")
    lost = ledger[~ledger["person"].isin(keys[len(ledger) :])].drop_duplicates("person")
    return {str(reason): int(n) for reason, n in lost["reason"].value_counts().items()}


def _lines(step: Step) -> list[str]:
    entries = list(step.counts.items())
    lines = [f"{textwrap.shorten(name, 90)}: {n:,}" for name, n in entries[:_MAX_LINES]]
    if rest := entries[_MAX_LINES:]:
        lines.append(f"others: {sum(n for _, n in rest):,}")
    return [part for line in lines for part in textwrap.wrap(line, 50, subsequent_indent="   ")]


def draw_flow(steps: list[Step]) -> Figure:
    """The stages from top to bottom, with those who leave on the right."""
    texts = list(map(_lines, steps))
    heights = [_LINE * (len(lines) + 2) for lines in texts]
    total = sum(heights) + _GAP / 2 * len(steps)
    figure = Figure((_WIDTH, total))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(total, 0))
    ax.set_axis_off()
    arrow = {"arrowstyle": "-|>", "color": "#55616e", "shrinkA": 0, "shrinkB": 0}
    top, last, spine = _GAP / 4, None, 1.75
    for step, lines, height in zip(steps, texts, heights, strict=True):
        left, colour = (3.5, "#f6f7f8") if step.aside else (0.05, "#eef4fa")
        width = _WIDTH - left - 0.05 if step.aside else 3.4
        ax.bar(left, height, width, top, align="edge", color=colour, edgecolor="#55616e", lw=0.8)
        for place, line in enumerate([step.title, *lines]):
            weight = "normal" if place else "bold"
            at = left + 0.12, top + _LINE * (place + 1)
            ax.text(*at, line, size=8.5, va="center", weight=weight, **PLAIN)
        if step.aside:
            ax.annotate("", (left, top + height / 2), (spine, top + height / 2), arrowprops=arrow)
        else:
            if last is not None:
                ax.annotate("", (spine, top), (spine, last), arrowprops=arrow)
            last = top + height
        top += height + _GAP / 2
    return figure


# The quartiles of fewer people would be their own values.
_FEWEST_FOR_QUARTILES = 6


def cohort_section(result: Results) -> dict[str, Any]:
    """Who was studied."""
    has_external = result.cohort["external"].any()
    return {
        "flow": draw_flow(flow_steps(result)),
        "flow_external": has_external and draw_flow(flow_steps(result, external=True)),
        "table": tables.cohort_table(result),
        "outcome": outcome_definition(result),
        "follow_up": follow_up(result),
        "missing": missing_table(result),
        "quality": quality_table(result),
        "n_outlying": sum(result.quality.get("outlying", ())),
        "notes": [note for note in result.notes if not isinstance(note, WarningNote)],
        "left_out": None if result.ledger is None else tables.reason_table(result.ledger),
    }


def outcome_definition(result: Results) -> str:
    """The definition of conversion, or of the classes if they come from `label_progression`."""
    if result.follow_up.empty and not result.task.is_timed:
        return ""
    text = _conversion(result) if result.task.is_timed else _progression(result)
    if len(staged_by := result.follow_up.get("staged_by", pd.Series()).dropna().unique()):
        text += f" The diagnosis at each visit was taken from {listing(staged_by)}."
    return text


def _conversion(result: Results) -> str:
    columns = result.settings["time_and_event"]
    if columns == ["months", "progressed"] and not result.follow_up.empty:
        worse = {"CN": "MCI or dementia"}
        changes = [f"{worse.get(one, 'dementia')} after {one}" for one in result.task.diagnoses]
        event = f"the first visit with a worse diagnosis than at baseline ({'; '.join(changes)})"
    else:
        event = "the event recorded in the study's table"
        event += f" (the column “{columns[1]}”)" if len(columns) == 2 else ""
    return (
        f"The outcome was the time from baseline to conversion, defined as {event}. People who "
        "did not convert were censored at the end of their follow-up. Censoring, including by "
        "death, was assumed to be non-informative."
    )


def _progression(result: Results) -> str:
    stated = result.follow_up.reindex(columns=["horizon_months", "window_months"])
    stated = stated.dropna().drop_duplicates()
    if stated.empty:
        return "The labels of progression come from a table that does not record their horizon."
    if len(stated) > 1:
        return "The labels of progression were made with different horizons or windows."
    horizon, window = stated.iloc[0]
    return (
        f"The outcome was dementia within {horizon:g} months of baseline, in people with MCI. A "
        f"visit within {window:g} months of that horizon counted as at the horizon. People were "
        "progressive (pMCI) if they had dementia by then, and stable (sMCI) if they still had MCI "
        "then or later. Those whose outcome could not be determined, or whose diagnosis ever "
        "improved, were excluded."
    )


def follow_up(result: Results) -> str:
    """How long the target's people were followed, and when the positive ones converted."""
    if result.task.is_timed:
        tested = rows_tested(result)
        done, rest = tested["months"][tested["event"]], tested["months"][~tested["event"]]
        parts = {
            f"The {len(done):,} tested people who converted did so after a median of": done,
            f"The other {len(rest):,} were followed for a median of": rest,
        }
    else:
        people = result.cohort.join(result.follow_up).query("side != 0")
        people = people.drop_duplicates("participant_id")
        to_dementia = people.query("side > 0").get("months_to_dementia")
        parts = {
            "The median follow-up was": people.get("months_followed"),
            "In those who progressed, dementia was found after a median of": to_dementia,
        }
    sentences = []
    for start, months in parts.items():
        if months is not None and months.count() >= _FEWEST_FOR_QUARTILES:
            low, median, high = months.quantile([0.25, 0.5, 0.75])
            sentences.append(
                f"{start} {median:.0f} months (interquartile range {low:.0f} to {high:.0f})."
            )
    return " ".join(sentences)


def missing_table(result: Results) -> pd.DataFrame:
    """For each modality or other column with gaps, how many scans lack all or some of it."""
    nuisance = *result.settings["confounds"], *as_names(result.settings["site"])
    others = clinical_columns(result) | {name: name for name in nuisance}
    regions = result.features.columns.difference(list(others), sort=False)
    groups = [
        (f"{modality} regions".strip(), regions[places])
        for modality, places in modality_columns(regions, len(regions)).items()
    ] + [(name, [column]) for column, name in others.items()]
    records = []
    for name, columns in groups:
        gaps = result.features[columns].isna().to_numpy()
        if gaps.any():
            whole = gaps.all(axis=1).sum()
            records.append((name, whole, gaps.any(axis=1).sum() - whole, f"{gaps.mean():.2%}"))
    return pd.DataFrame(
        records, columns=["Data", "Scans without it", "Scans with part of it", "Values missing"]
    )


def quality_table(result: Results) -> pd.DataFrame:
    """By modality, how many scans are outlying or cut off. Which they are stays in the result."""
    if result.quality.empty:
        return pd.DataFrame()
    quality = result.quality.reindex(columns=["modality", "distance", "outlying", "least_coverage"])
    records = []
    for modality, scans in quality.groupby("modality", sort=False):
        record: dict[str, Any] = {}
        if scans["distance"].notna().any():
            record["Outlying"] = f"{scans['outlying'].sum():,}"
            record["Typical distance"] = f"{scans['distance'].median():.1f}"
            record["Largest distance"] = f"{scans['distance'].max():.1f}"
        if scans["least_coverage"].notna().any():
            n_cut = np.sum(scans["least_coverage"] < FULL_COVERAGE)
            record[f"With a region under {FULL_COVERAGE:.0%} covered"] = f"{n_cut:,}"
            record["Least coverage"] = f"{scans['least_coverage'].min():.0%}"
        if record:
            records.append({"Data": modality or "regions", "Scans": len(scans)} | record)
    return pd.DataFrame(records).fillna("–")
