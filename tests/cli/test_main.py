import errno
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from nimdtl.cli import COMMANDS, build_parser
from nimdtl.workflows import DEFAULT_MODELS

TASK = "participants.tsv --target sMCI pMCI --features volumes.tsv --out out"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nimdtl", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in COMMANDS)
    assert "argparse" in done.stderr
    assert not any(name in done.stderr for name in ("numpy", "pandas", "sklearn"))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_that_parses(nimdtl, command):
    example = import_module(f"nimdtl.cli.{command}").EXAMPLE
    assert example in nimdtl(f"{command} --help")
    words = shlex.split(example.replace("\\\n", ""))
    assert build_parser().parse_args(words[1:]).command == command


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("evaluate participants.tsv --gm gm", 2, "required: --out"),
        (f"evaluate {TASK} --cv 1", 2, "not a whole number from 2 up"),
        ("evaluate nowhere.tsv --gm gm --out out", 1, "nowhere.tsv: No such file"),
        ("evaluate gm --gm gm --out out", 1, "gm: Is a directory"),
        ("evaluate participants.tsv --out out", 1, "Give scans"),
        ("evaluate participants.tsv --gm vbm/*.nii --out out", 1, "No file matches 'vbm/*.nii'"),
        ("evaluate participants.tsv --gm fdg --out out", 1, "was given as gm"),
        ("evaluate participants.tsv --gm gm --out out", 1, "target"),
        (f"evaluate {TASK} --diagnosis DX", 1, "has no column 'DX'"),
        (f"evaluate {TASK} --target sMCI FTD", 1, "no row has the diagnosis 'FTD'"),
        (f"evaluate {TASK} --stages NC sMCI pMCI", 1, "['AD'] are not among the stages"),
        (f"evaluate {TASK} --models mdlt", 1, "Did you mean 'mdtl'?"),
        (f"evaluate {TASK} --cv 20", 1, "folds"),
        (f"evaluate {TASK} --cv site", 1, "site"),
        (f"evaluate {TASK} --confounds height", 1, "has no column 'height'"),
        (f"evaluate {TASK} --atlas cerebro", 1, "cerebro"),
        (f"evaluate {TASK} --external-gm gm", 1, "give --external"),
        (f"evaluate {TASK} --external participants.tsv", 1, "both"),
        (f"evaluate {TASK} --out volumes.tsv", 1, "volumes.tsv: File exists"),
        (f"fit {TASK} --out gm", 1, "gm is a folder"),
        ("extract --gm gm --out volumes.tsv", 1, "exists already"),
        ("extract --gm gm --out volumes.xlsx", 1, "End the name in .tsv or .csv"),
        ("extract --fdg fdg --reference pineal --out out.tsv", 1, "'pineal'"),
        ("predict volumes.tsv --gm gm", 1, "is not a nimdtl model"),
        ("label volumes.tsv --out labels.tsv", 1, "Name it with `diagnosis` (--diagnosis)"),
    ],
)
def test_a_mistake_gets_a_short_message(nimdtl, study, line, status, message):
    printed = nimdtl(line, status=status)
    assert message in printed
    assert printed.count("\n") <= 2
    assert "Traceback" not in printed


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 1, "out.tsv: No space left on device"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (MemoryError(), 1, "out of memory"),
    ],
)
def test_a_failure_while_writing_keeps_the_earlier_result(
    nimdtl, study, monkeypatch, fault, status, message
):
    def fail(frame, path, **settings):
        path.write_text("half")
        raise fault

    Path("out.tsv").write_text("earlier")
    monkeypatch.setattr("pandas.DataFrame.to_csv", fail)
    line = f"extract --gm {study.table['gm'].iloc[0]} --out out.tsv --overwrite"
    assert message in nimdtl(line, status=status)
    assert [path.read_text() for path in Path().glob("*out.tsv")] == ["earlier"]


@pytest.mark.parametrize("command", ["evaluate", "fit"])
def test_help_lists_the_default_models(nimdtl, command):
    listing = nimdtl(f"{command} --help").partition("\nmodels:\n")[2].partition("\nWith ")[0]
    assert {line.split()[0] for line in listing.splitlines()} == {*DEFAULT_MODELS, "signature"}
