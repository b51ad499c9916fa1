"""Adapt a saved model to a new site, using a few people from that site.

Ten or more controls correct the site's shift and scale. With five or more people in each of the
target's classes, the model is also recalibrated. The training data are not needed.
"""

import argparse

from nimdtl.cli import _study
from nimdtl.cli._options import add_flag, add_option, add_output

EXAMPLE = """nimdtl adapt model.nimdtl local.tsv --diagnosis DX \\
      --gm 'local/mwp1*.nii' --out local.nimdtl"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file from `nimdtl fit`")
    parser.add_argument("participants", help="a table of the people of one site")
    add_output(parser, "the new model file")
    group = parser.add_argument_group("people")
    _study.add_diagnosis(parser, group)
    which = group.add_mutually_exclusive_group()
    add_option(
        which,
        "--controls",
        "LABEL",
        "the controls' diagnoses (default: the model's healthiest stage)",
        nargs="+",
    )
    add_flag(which, "--all-controls", "treat everyone as a control")
    _study.add_sources(parser)
    _study.add_running(parser)


def run(args: argparse.Namespace) -> None:
    from nimdtl.adaptation import ancestry_of
    from nimdtl.workflows import adapt_model

    if args.all_controls:
        args.diagnosis = None
    model = adapt_model(
        args.model,
        args.participants,
        controls=args.controls,
        out=args.out,
        dry_run=args.dry_run,
        on_read=lambda cohort: print(cohort, flush=True),
        **_study.reading(args),
        **_study.running(args),
    )
    if not args.dry_run:
        print(ancestry_of(model)[-1])
        print(f"Wrote the adapted model to {args.out}")
