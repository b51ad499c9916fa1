"""Measure each region of each scan, into a table."""

import argparse

from nimdtl.cli import _study
from nimdtl.cli._options import add_output

EXAMPLE = "nimdtl extract --gm 'vbm/mwp1*.nii' --out gm.tsv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("participants", nargs="?", help="a table of the people to take, if not all")
    add_output(parser, "the table to write, .tsv or .csv")
    _study.add_sources(parser, tables=False)
    _study.add_masking(parser)
    _study.add_running(parser)


def run(args: argparse.Namespace) -> None:
    if not _study.sources(args):
        raise ValueError(f"Give scans, with one of --{', --'.join(_study.SCANS)}.")
    cohort = _study.read_study(args)
    if _study.print_opening(args, cohort):
        return
    from nimdtl.workflows import extract_cohort

    masker = _study.masker(args, cohort)
    measured = extract_cohort(cohort, args.out, masker=masker, **_study.running(args))
    _study.print_changes(cohort, measured)
    print(f"Wrote {measured.features.shape[1]} regions of each to {args.out}")
