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
        "--model", "--models", default="stage", metavar="NAME", help="see below (default: stage)"
    )
    add_seed(group)
    _study.add_masking(parser)
    _study.add_running(parser)


def run(args: argparse.Namespace) -> None:
    cohort = _study.read_study(args)
    if _study.print_opening(args, cohort):
        return
    from nimdtl.workflows import fit_cohort

    _, fitted_on = fit_cohort(cohort, args.out, model=args.model, **_study.learning(args, cohort))
    _study.print_changes(cohort, fitted_on)
    print(f"Wrote the {args.model} model to {args.out}")
