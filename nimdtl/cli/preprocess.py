"""Turn raw T1 and PET scans into maps for the other commands.

Writes a BIDS derivatives folder, and quality.html in it. --gm, --fdg, --amyloid and --tau take
the folder as it is.
A scan that fails gets no maps, and a rerun skips finished ones.
Needs: pip install "nimdtl[preprocess]"
"""

import argparse

from nimdtl.cli._options import (
    add_flag,
    add_jobs,
    add_number,
    add_option,
    add_output,
    add_seed,
)
from nimdtl.cli._study import jobs

EXAMPLE = "nimdtl preprocess --t1 'raw/*_T1w.nii.gz' --pet 'raw/*_pet.nii.gz' --out maps"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_option(
        parser,
        "--t1",
        "SCANS",
        "T1 scans: files, DICOM folders, a glob, a (BIDS) folder, or a table with the columns "
        "participant_id, t1 and optionally session_id and pet",
        nargs="+",
        required=True,
    )
    add_option(parser, "--pet", "SCANS", "PET scans of any tracers, static or in frames", nargs="+")
    add_output(parser, "the folder to write")
    parser.add_argument(
        "--atlas",
        default="cerebra",
        help="the atlas to warp to each person's scan: a name or a label image (default: cerebra)",
    )
    add_number(parser, "--pet-fwhm", "MM", "smooth PET", default=0)
    add_number(
        parser,
        "--pet-window",
        ("START", "END"),
        "the minutes after injection to average (default: all frames of a static scan)",
        nargs=2,
    )
    add_flag(parser, "--fast", "faster, but less accurate in deep regions")
    add_seed(parser)
    add_jobs(parser)
    add_option(parser, "--scheduler", "ADDRESS", "work on this Dask cluster")


def run(args: argparse.Namespace) -> int:
    from nimdtl._utils.parallel import dask_cluster
    from nimdtl.preprocessing import QUALITY_PAGE, preprocess

    with dask_cluster(args.scheduler):
        table = preprocess(
            args.t1,
            args.pet,
            out=args.out,
            atlas=args.atlas,
            pet_fwhm=args.pet_fwhm,
            pet_window=args.pet_window,
            fast=args.fast,
            random_state=args.seed,
            **jobs(args),
        )
    passed = int((table["status"] == "ok").sum())
    print(f"{passed} of {len(table)} passed. Look at each of them in {args.out / QUALITY_PAGE}")
    return 0 if passed == len(table) else 1
