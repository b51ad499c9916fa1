"""The flow of people through a study: who was found, left out, used for training and tested."""

import textwrap
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from nimdtl._identity import person_keys
from nimdtl._results import EXTERNAL_PREFIX, Results
from nimdtl.domains import class_name
from nimdtl.plotting import PLAIN
from nimdtl.report._tables import stages_of
from nimdtl.report._wording import count, size_of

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
        column = result.settings["diagnosis"]
        labels = (label for pool in stages_of(result) for label in pool if label in people)
        counts = {class_name((label,), column): people[label] for label in labels}
        return Step(f"{title}: {size_of(rows)}", counts, aside)

    steps = []
    if lost:
        n_lost = sum(lost.values())
        found = count(n_kept + n_lost, "person", "people")
        steps.append(Step(f"In the tables and files: {found}", {}))
        steps.append(Step(f"Left out: {count(n_lost, 'person', 'people')}", lost, aside=True))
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
