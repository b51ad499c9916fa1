"""Simulate grey-matter and FDG scans, and evaluate the default models on them.

The study has 60 MCI patients, 150 controls and 150 AD patients.
Running it again replaces the earlier demo.
"""

import argparse

from nimdtl.cli._options import add_jobs, add_output, add_seed
from nimdtl.cli._study import jobs
from nimdtl.cli.evaluate import print_results

EXAMPLE = "nimdtl demo --out demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "the folder to write", default="demo")
    add_seed(parser)
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    print(f"Simulating scans in {args.out / 'simulated'}, and evaluating on them.", flush=True)
    from nimdtl.workflows import run_demo

    demo = run_demo(args.out, random_state=args.seed, **jobs(args))
    print_results(demo.result, args.out)
    print(f"\n{demo}")
