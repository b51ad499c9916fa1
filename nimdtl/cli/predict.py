"""Give each new person's probability, and the regions that contributed most.

The model file contains the atlas, the settings and the names of the columns that it needs. A row
that is very different from the training rows is refused, and the exit status is then 3.
"""

import argparse
import math
import sys
from contextlib import redirect_stdout
from typing import Any

from nimdtl.cli import _study
from nimdtl.cli._options import add_count, add_number, add_option, add_output

EXAMPLE = "nimdtl predict model.nimdtl --gm 'new/mwp1*.nii' --out predictions.tsv"

_SOME_REFUSED = 3
_ROWS_NAMED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file from `nimdtl fit`")
    parser.add_argument(
        "participants", nargs="?", help="a table, if the model takes confounds, a site or scores"
    )
    add_output(parser, "a table to write (default: print)", required=False)
    add_option(parser, "--pages", "FOLDER", "write a printable page per person, and their z-scores")
    add_count(parser, "--top", "regions per person", default=5)
    add_number(
        parser,
        "--prevalence",
        "P",
        "the prevalence of the positive class among the new people (default: as in training)",
    )
    _study.add_months(parser, "when to give the probability")
    _study.add_sources(parser)
    _study.add_running(parser)


def run(args: argparse.Namespace) -> int:
    from nimdtl._features import classifier_in
    from nimdtl.persistence import load_model
    from nimdtl.workflows import predict_cohort

    # Without a table, standard output holds the predictions alone.
    stream = sys.stdout if args.out or args.dry_run else sys.stderr
    read = []

    def show(cohort: Any) -> None:
        read.append(cohort)
        print(cohort, file=stream, flush=True)

    predictions, cohort = predict_cohort(
        args.model,
        args.participants,
        out=args.out,
        pages=args.pages,
        top=args.top,
        prevalence=args.prevalence,
        months=args.months,
        dry_run=args.dry_run,
        on_read=show,
        **_study.reading(args),
        **_study.running(args),
    )
    if args.dry_run:
        return 0
    with redirect_stdout(stream):
        _study.print_changes(read[0], cohort)
    refused = predictions["refused"].dropna()
    if args.out:
        print(f"Wrote {len(predictions) - len(refused)} predictions to {args.out}")
        for key, cause in refused.head(_ROWS_NAMED).items():
            print(f"{_who(key)}  refused: {cause}", file=sys.stderr)
    else:
        task = classifier_in(load_model(args.model)).task_
        for key, row in predictions.iterrows():
            answer = f"refused: {refused[key]}" if key in refused else _line(row, task)
            print(f"{_who(key)}  {answer}")
    if args.pages:
        print(f"Wrote a page for each person to {args.pages}", file=stream)
    if refused.empty:
        return 0
    where = " The column `refused` says why." if args.out else ""
    print(f"Refused {len(refused)} of {len(predictions)} rows.{where}", file=sys.stderr)
    return _SOME_REFUSED


def _who(key: Any) -> str:
    return " ".join(key) if isinstance(key, tuple) else str(key)


def _equals(probability: float) -> str:
    """Three decimals, never rounded to 0 or 1."""
    if math.isnan(probability):
        return "= unknown"
    if 0.001 <= probability <= 0.999:
        return f"= {probability:.3f}"
    return "< 0.001" if probability < 0.5 else "> 0.999"


def _line(row: Any, task: Any) -> str:
    pairs = zip(row.filter(like="region_").dropna(), row.filter(like="effect_"), strict=False)
    drivers = ", ".join(f"{region} {effect:+.2f}" for region, effect in pairs)
    if not task.has_outcome:
        score = f"signature z = {row['signature_z']:+.2f}"
        return f"{score}, of which {drivers}" if drivers else score
    if task.is_timed:
        by_month = row.filter(like="probability_").items()
        risks = "  ".join(
            f"P(by month {name.partition('_')[2]}) {_equals(p)}" for name, p in by_month
        )
        return f"{risks}  {drivers}"
    of = task.name(task.target.positive)
    return f"P({of}) {_equals(row['probability'])}  risk {_equals(row['risk'])}  {drivers}"
