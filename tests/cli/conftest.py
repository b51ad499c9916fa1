from types import SimpleNamespace

import pandas as pd
import pytest

from nimdtl import GMMasker
from nimdtl._records import write_table
from nimdtl.cli import main
from nimdtl.datasets import make_cohort, write_scans


@pytest.fixture
def nimdtl(capsys, tmp_path, monkeypatch):
    """Runs a command line in a fresh folder, on one core, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        words = line.split()
        one_core = [] if words[0] == "label" else ["--n-jobs", "1"]
        try:
            returned = main([*words, *one_core])
        except SystemExit as stop:
            returned = stop.code
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def no_pictures(monkeypatch):
    """Leaves out the report and the maps, which take longer than all the rest of a small run."""
    monkeypatch.setattr(
        "nimdtl.report.write_report", lambda result, folder, _: (folder / "report.html").touch()
    )


@pytest.fixture(scope="session")
def clean_study(tmp_path_factory):
    """Simulated people with repeat visits: their table, with paths, and their regions' volumes."""
    folder = tmp_path_factory.mktemp("study")
    simulated = make_cohort(10, modalities=("gm", "fdg"), max_visits=2, n_sites=2, missing_fdg=0.1)
    table = write_scans(simulated, folder, voxel_size=5).sort_index()
    # The visits are rescans within days, to which a label of progression applies too.
    listed = pd.read_csv(folder / "participants.tsv", sep="\t")
    listed["days_to_visit"] = listed.groupby("participant_id").cumcount()
    listed.to_csv(folder / "participants.tsv", sep="\t", index=False)
    volumes = GMMasker().fit().extract(table["gm"]).values
    write_table(volumes, folder / "volumes.tsv")
    return SimpleNamespace(folder=folder, table=table, volumes=volumes)


@pytest.fixture
def study(clean_study, tmp_path):
    """The same, linked into the working folder as participants.tsv, volumes.tsv, gm and fdg."""
    for entry in clean_study.folder.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    return clean_study
