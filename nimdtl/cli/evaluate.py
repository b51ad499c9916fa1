"""Compare models on the same folds of people, and write a report.

A run that was stopped resumes when the same command is given again.
"""

import argparse
from pathlib import Path
from typing import Any

from nimdtl.cli import _study
from nimdtl.cli._options import (
    add_count,
    add_list,
    add_number,
    add_option,
    add_output,
    add_seed,
    at_least,
)

EXAMPLE = """nimdtl evaluate participants.tsv --diagnosis DX --target sMCI pMCI \\
      --gm 'vbm/mwp1*.nii' --fdg 'pet/*.nii.gz' --out results"""

_NAMED_PROTOCOLS = ("80/20", "80/10/10", "site")


def _protocol(text: str) -> int | str:
    return text if text in _NAMED_PROTOCOLS else at_least(2)(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_study.MODELS}\n\n{parser.epilog}"
    add_output(parser, "the folder to write")
    _study.add_sources(parser)
    _study.add_task(parser)
    group = parser.add_argument_group("comparison")
    add_list(group, "--models", "NAME", "the models, the main one first (default: those below)")
    group.add_argument(
        "--cv",
        type=_protocol,
        help="a number of folds; 80/20 or 80/10/10 to hold out; or site, to leave out each "
        "--site in turn (default: folds and repeats that suit the cohort's size)",
    )
    add_count(
        group,
        "--repeats",
        "how often to repeat the cross-validation (default with --cv: 1)",
        least=1,
    )
    add_count(
        group, "--permutations", "test against chance, with N shuffles of the diagnoses", default=0
    )
    add_option(group, "--against", "NAME", "compare the others only with this model")
    add_number(
        group,
        "--prevalence",
        "P",
        "the share of positives where the model is to be used, for predictive values and the "
        "decision curve (default: the cohort's)",
    )
    add_number(
        group, "--specificity", "P", "also give the sensitivity at this specificity", default=0.9
    )
    _study.add_months(group, "when to measure the AUC, Brier score and calibration")
    add_seed(group)
    text = "the format of the files in figures/"
    add_option(group, "--figure-format", None, text, choices=("svg", "pdf"), default="svg")
    group = parser.add_argument_group("external cohort, tested once in place of --cv")
    add_option(group, "--external", "TABLE", "its participants, with the same columns")
    for name in (*_study.SCANS, "features"):
        add_option(
            group, f"--external-{name}", "FILES", f"its files (default: as in --{name})", nargs="+"
        )
    _study.add_masking(parser)
    _study.add_running(parser)


def run(args: argparse.Namespace) -> None:
    from nimdtl._utils.warnings import ExternalNote, WarningNote, recorded_warnings
    from nimdtl.cohort import read_cohort

    with recorded_warnings() as found:
        cohort, external, theirs = _study.read_study(args), None, _study.sources(args, "external_")
        if args.external:
            external = read_cohort(args.external, **_study.reading(args) | theirs)
        elif theirs:
            raise ValueError("The external cohort needs its participants table: give --external.")
    if _study.print_opening(args, cohort, external):
        return
    from nimdtl.atlases import load_atlas
    from nimdtl.evaluation import notes_of_warnings
    from nimdtl.workflows import DEFAULT_MODELS, evaluate_cohort

    cohort.notes.extend(notes_of_warnings(found, [cohort, external]))
    result = evaluate_cohort(
        cohort,
        args.out,
        models=args.models or DEFAULT_MODELS,
        external=external,
        atlas=load_atlas(args.atlas, args.lut),
        record={"options": _shareable(args)},
        figure_format=args.figure_format,
        cv=args.cv,
        n_repeats=args.repeats,
        n_permutations=args.permutations,
        reference=args.against,
        prevalence=args.prevalence,
        specificity=args.specificity,
        months=args.months,
        **_study.learning(args, cohort),
    )
    for note in result.notes:
        if note not in cohort.notes and not isinstance(note, WarningNote | ExternalNote):
            print(note)
    listed = len(cohort.ledger) + (0 if external is None else len(external.ledger))
    if len(result.ledger) > listed:
        print(f"Left out, bad scans or values: {len(result.ledger) - listed}. See ledger.tsv.")
    print_results(result, args.out)


def _shareable(args: argparse.Namespace) -> dict[str, Any]:
    """The options for ``run.json``, without people's files or the user's machine."""
    data = (*_study.SCANS, "features", "participants", "volume_ids", "external")
    private = (*data, "out", "cache", "scheduler", "run")
    options = vars(args).items()
    return {name: value for name, value in options if name.removeprefix("external_") not in private}


def print_results(result: Any, out: Path) -> None:
    """Give the report's headlines and its path, and end with the AUCs."""
    from nimdtl.report import findings

    print("", *(headline for headline, _ in findings(result)), sep="\n")
    print(f"Report: {out / 'report.html'}\n\n{result.task}, {result.settings['protocol']}")
    width = max(map(len, result.summary.index))
    heading = "C-index" if result.task.is_timed else "AUC  "
    print(f"{'':{width}}  {heading}  95% interval")
    for name, row in result.summary.iterrows():
        chance = f"  p = {row['p_permutation']:.3g}" if "p_permutation" in row else ""
        value, low, high = (row[result.measure + end] for end in ("", "_low", "_high"))
        print(f"{name:{width}}  {value:<{len(heading)}.3f}  {low:.3f} to {high:.3f}{chance}")
