"""The options that describe a study, and the Python arguments that they stand for."""

import argparse
import re
import sys
from typing import TYPE_CHECKING, Any

from nimdtl._utils.modalities import TRACERS
from nimdtl.cli._options import add_flag, add_jobs, add_list, add_number, add_option

if TYPE_CHECKING:
    from nimdtl.cohort import Cohort

SCANS = {
    "gm": "grey-matter maps in template space: a folder, a glob, files, or a column of paths",
    "wm": "white-matter maps, given like --gm",
    "csf": "CSF maps, given like --gm",
} | {kind: f"{kind} PET scans in template space, given like --gm" for kind in TRACERS}
MODELS = """models:
  stage        recommended: also learns from the other stages and the published signature
  mdtl         selects a short list of regions (Cheng et al. 2017)
  ot           transfer by optimal transport (Liu et al. 2022)
  target-only  baseline: ridge regression on the target's two diagnoses
  pooled       baseline: ridge regression on all stages, pooled into two classes
  signature    baseline: the published Alzheimer's signature, with no fitted weights
With --confounds or --clinical:
  brain+clinical  a regression on those columns and on the score of stage
  clinical-only   the same without imaging
For `fit` on controls alone:
  norms        each region's z-score, and that of the signature
The papers' other methods are listed in the manual, under "Comparison methods"."""
_READING = (
    *("id_column", "visit_column", "volume_ids", "complete", "distinct_ids", "labels_for"),
    *("diagnosis", "exclude", "confounds", "site", "clinical", "columns", "categorical"),
    *("at_risk", "time", "event", "time_unit"),
)


def pooled(text: str) -> list[str]:
    """Split labels that commas pool."""
    return [label.strip() for label in text.split(",")]


def add_keys(group: Any) -> None:
    """Add --id-column and --visit-column."""
    add_option(group, "--id-column", "COLUMN", "the people's ids (default: found by name)")
    add_option(group, "--visit-column", "COLUMN", "the visits (default: found by name)")


def add_diagnosis(parser: argparse.ArgumentParser, group: Any) -> None:
    """Add --diagnosis and --labels-for."""
    add_option(parser, "--diagnosis", "COLUMN", "the diagnoses", default="diagnosis")
    text = "whether the diagnoses, such as 0 and 1, apply to the baseline scan or to all scans"
    group.add_argument("--labels-for", choices=["baseline", "all"], help=text)


def add_sources(parser: argparse.ArgumentParser, *, tables: bool = True) -> None:
    """Add the options that say where the scans and region tables are."""
    # Options of the parser itself come first in the help.
    group = parser.add_argument_group("more on the data")
    for modality, text in SCANS.items():
        add_list(group if modality in ("wm", "csf") else parser, f"--{modality}", "SCANS", text)
    if tables:
        add_list(
            parser,
            "--features",
            "TABLE",
            "region tables or a FreeSurfer folder; name a measure as in thickness=a.tsv fdg=b.tsv",
        )
        add_list(
            group,
            "--missing",
            "CODE",
            "all codes for a missing value, as in -4 999; DX=9 for one column; or none",
        )
        add_list(
            group,
            "--categorical",
            "COLUMN",
            "confounds and clinical columns whose numbers are codes for categories",
        )
    add_option(group, "--volume-ids", "FILE", "the ids in a 4D map, one per line")
    add_keys(group)
    add_flag(group, "--distinct-ids", "ids such as F1_1 and F1_2 are different people, not visits")
    add_flag(group, "--complete", "leave out people who lack a modality")
    add_flag(group, "--skip-bad-scans", "leave out unusable scans, and list them")


def add_masking(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how scans are measured."""
    group = parser.add_argument_group("regions")
    group.add_argument(
        "--atlas",
        default="cerebra",
        help="cerebra (the default), aal, harvard-oxford, schaefer, or a label image",
    )
    add_option(group, "--lut", "TABLE", "the label image's ids and names")
    group.add_argument(
        "--measure",
        choices=["volume", "mean"],
        help="what to measure in tissue maps (default: volume, or mean if they are unmodulated)",
    )
    add_option(
        group,
        "--reference",
        "REGION",
        "the reference of all PET: cerebellum, 'whole cerebellum', 'inferior cerebellum', pons, "
        "global, none, region names or a mask (default: the first three for FDG, amyloid and tau, "
        "or none if the scans are SUVR already)",
        nargs="+",
        default=["auto"],
    )
    add_flag(
        group,
        "--all-regions",
        "keep the ventricles, the optic chiasm and the reference as PET features",
    )
    add_flag(group, "--no-check-scans", "accept scans that look misplaced or wrong")


def add_task(parser: argparse.ArgumentParser) -> Any:
    """Add the participants table and what is to be learnt from it; return their group."""
    parser.add_argument("participants", help="a table with a row per person or per visit")
    parser.usage = "%(prog)s participants --out PATH [options]"
    group = parser.add_argument_group("more on the task")
    add_diagnosis(parser, group)
    add_option(
        parser,
        "--target",
        ("NEGATIVE", "POSITIVE"),
        "the two diagnoses to distinguish; a comma joins several, as in NC sMCI,pMCI",
        nargs=2,
        type=pooled,
    )
    add_option(
        group,
        "--stages",
        "LABEL",
        "all diagnoses, from healthy to ill (default: by number, or by the usual names)",
        nargs="+",
        type=pooled,
    )
    group.add_argument(
        "--signature",
        choices=["auto", "alzheimer", "none"],
        default="auto",
        help="the published signature (default: Alzheimer's, for numbers and its stages' names)",
    )
    add_list(group, "--exclude", "LABEL", "diagnoses to leave out")
    add_list(parser, "--confounds", "COLUMN", "regress these out of the regions, as in age sex icv")
    add_list(parser, "--clinical", "COLUMN", "add these scores to the features")
    add_list(group, "--columns", "NAME", "the regions to use, as names or patterns like 'lh_*'")
    add_option(parser, "--site", "COLUMN", "remove the site's effect, by ComBat")
    timed = parser.add_argument_group("time to conversion, in place of --target")
    add_option(
        timed,
        "--at-risk",
        "LABEL",
        "the baseline diagnosis of the people at risk, such as MCI; a comma joins several",
        type=pooled,
    )
    add_option(timed, "--time", "COLUMN", "the time to conversion, or else to the last visit")
    add_option(timed, "--event", "COLUMN", "1 for a conversion, 0 for none")
    timed.add_argument(
        "--time-unit",
        choices=["days", "months", "years"],
        help="the unit of --time (default: from the column's name)",
    )
    return group


def add_months(group: Any, purpose: str) -> None:
    """Add --months."""
    text = f"for the time to conversion: {purpose} (default: up to three whole years)"
    add_number(group, "--months", "MONTH", text, nargs="+")


def add_running(parser: argparse.ArgumentParser) -> None:
    """Add the options that say where the work is done."""
    add_flag(parser, "--dry-run", "show how the study is read, and write nothing")
    group = parser.add_argument_group("running")
    add_jobs(group)
    add_option(group, "--scheduler", "ADDRESS", "work on this Dask cluster")
    add_option(group, "--cache", "FOLDER", "keep each scan's regions for other runs")


def sources(args: argparse.Namespace, prefix: str = "") -> dict[str, Any]:
    """Return the scans and tables among the options whose names have this prefix."""
    given = {name: getattr(args, prefix + name, None) for name in (*SCANS, "features")}
    given["features"] = given["features"] and _by_modality(given["features"])
    return {name: files for name, files in given.items() if files}


def _by_modality(tables: list[str]) -> Any:
    named: dict[str, list[str]] = {}
    for table in tables:
        if found := re.fullmatch(r"([A-Za-z][A-Za-z0-9]*)=(.+)", table):
            named.setdefault(found[1], []).append(found[2])
    if named and sum(map(len, named.values())) < len(tables):
        raise ValueError("Name all tables after --features, as in gm=a.tsv, or none.")
    return named or tables


def reading(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `read_cohort`: the sources, how they are joined, and what is read."""
    given = sources(args) | {name: getattr(args, name) for name in _READING if name in args}
    if getattr(args, "missing", None):
        given["missing"] = [code for code in args.missing if code != "none"]
    return given


def read_study(args: argparse.Namespace) -> "Cohort":
    """Read the cohort that the options describe."""
    from nimdtl.cohort import read_cohort

    return read_cohort(args.participants, **reading(args))


def print_opening(
    args: argparse.Namespace, cohort: "Cohort", external: "Cohort | None" = None
) -> bool:
    """Print how the study was read, and return whether the run stops there (--dry-run)."""
    print(cohort if external is None else f"{cohort}\nExternal: {external}", flush=True)
    if "target" in args and getattr(args, "model", None) != "norms":
        from nimdtl.cohort import describe_task

        print(describe_task(cohort, cohort.task(args.target, args.stages)), flush=True)
    return bool(args.dry_run)


def print_changes(before: "Cohort", after: "Cohort") -> None:
    """Print what measuring the scans added to the opening lines."""
    shown = str(before).splitlines()
    for line in str(after).splitlines():
        if line not in shown:
            print(line)


def masker(args: argparse.Namespace, cohort: "Cohort") -> Any:
    """Return the masker that the options describe."""
    return cohort.masker(
        atlas=args.atlas,
        lut=args.lut,
        measure=args.measure,
        reference=args.reference[0] if len(args.reference) == 1 else args.reference,
        all_regions=args.all_regions,
        check_scans=not args.no_check_scans,
    )


def learning(args: argparse.Namespace, cohort: "Cohort") -> dict[str, Any]:
    """Return the arguments that `evaluate_cohort` and `fit_cohort` share."""
    return running(args) | {
        "target": args.target,
        "stages": args.stages,
        "signature": None if args.signature == "none" else args.signature,
        "random_state": args.seed,
        "masker": masker(args, cohort),
    }


def running(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments that every workflow on a study takes."""
    return jobs(args) | {
        "skip_bad": args.skip_bad_scans,
        "cache": args.cache,
        "scheduler": args.scheduler,
    }


def jobs(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments for --overwrite, --n-jobs and --quiet. A log gets no progress bars."""
    verbose = int(not args.quiet and sys.stderr.isatty())
    return {"overwrite": args.overwrite, "n_jobs": args.n_jobs, "verbose": verbose}
