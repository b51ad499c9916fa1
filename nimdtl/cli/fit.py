"""Fit one model on the whole cohort, and save it."""

import argparse

from nimdtl.cli import _study
from nimdtl.cli._options import add_output, add_seed

EXAMPLE = """nimdtl fit participants.tsv --diagnosis DX --target sMCI pMCI \\
      --gm 'vbm/mwp1*.nii' --out model.nimdtl"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_study.MODELS}\n\n{parser.epilog}"
    add_output(parser, "the model file to write")
    _study.add_sources(parser)
    group = _study.add_task(parser)
    group.add_argument(
        "--model",
        "--models",
        metavar="NAME",
        help="see below (default: stage; for a time to conversion with confounds, brain+clinical)",
    )
    add_seed(group)
    _study.add_masking(parser)
    _study.add_running(parser)


def run(args: argparse.Namespace) -> None:
    from nimdtl._records import find_column, read_table
    from nimdtl.workflows import default_model, fit_cohort

    if (args.model, args.diagnosis) == ("norms", "diagnosis"):
        # Without that column, everyone is a control.
        args.diagnosis = find_column(read_table(args.participants), [args.diagnosis])
    cohort = _study.read_study(args)
    if _study.print_opening(args, cohort):
        return
    model = args.model or default_model(cohort)
    _, fitted_on = fit_cohort(cohort, args.out, model=model, **_study.learning(args, cohort))
    _study.print_changes(cohort, fitted_on)
    print(f"Wrote the {model} model to {args.out}")
