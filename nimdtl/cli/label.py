"""Derive sMCI, pMCI and the time to conversion from a table of visits.

The result has a row per person, and is a participants table for the other commands: give them
--diagnosis progression, or --diagnosis baseline --at-risk MCI --time months --event progressed.
ADNIMERGE's and OASIS-2's columns are found by name.
"""

import argparse

from nimdtl.cli._options import add_number, add_option, add_output
from nimdtl.cli._study import add_keys, pooled

EXAMPLE = "nimdtl label ADNIMERGE.csv --horizon 36 --out labels.tsv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("visits", help="a table with a row per visit")
    add_output(parser, "the table to write, .tsv or .csv")
    add_number(
        parser, "--horizon", "MONTHS", "MCI that converts within this time is pMCI", default=36
    )
    add_number(
        parser,
        "--window",
        "MONTHS",
        "a visit this close to the horizon counts as at the horizon",
        default=3,
    )
    group = parser.add_argument_group("columns")
    add_option(group, "--diagnosis", "COLUMN", "the diagnoses (default: DX, diagnosis or CDR)")
    add_option(
        group,
        "--stages",
        ("NORMAL", "MCI", "DEMENTIA"),
        "your labels for these three stages; a comma joins several",
        nargs=3,
        type=pooled,
    )
    add_option(group, "--time", "COLUMN", "dates, times, or codes such as m12")
    group.add_argument(
        "--time-unit",
        choices=["days", "months", "years", "date", "code"],
        help="the unit of --time",
    )
    add_keys(group)


def run(args: argparse.Namespace) -> None:
    from nimdtl.workflows import label_visits

    names = ("horizon", "window", "diagnosis", "stages", "time", "time_unit")
    settings = {name: getattr(args, name) for name in (*names, "id_column", "visit_column")}
    labels = label_visits(args.visits, args.out, overwrite=args.overwrite, **settings)
    outcomes = labels["progression"].dropna().value_counts().sort_index()
    counts = ", ".join(f"{label} ({n})" for label, n in outcomes.items())
    print(f"{len(labels)} people; in the column `progression`: {counts}")
    for source in set(labels.get("staged_by", ())):
        print(f"Diagnoses from {source}")
    for reason, count in labels["reason"].value_counts().items():
        print(f"No label, {reason}: {count}")
    for baseline, events in labels["progressed"].dropna().groupby(labels["baseline"]):
        print(f"At risk, {baseline} at baseline: {len(events)}, of whom {events.sum()} progressed")
    if noted := labels["note"].notna().sum():
        print(f"With a remark in the column `note`: {noted}")
    print(f"Wrote {args.out}. Give it to `evaluate` or `fit`, with one of:")
    print("  --diagnosis progression --target sMCI pMCI")
    print("  --diagnosis baseline --at-risk MCI --time months --event progressed")
