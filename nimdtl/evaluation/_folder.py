"""The folder that holds a comparison's files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nimdtl._utils.files import PathLike
from nimdtl._utils.outputs import COHORT_MAPS, RESULT_MAPS, Outputs

# The attributes of a comparison that are written as NAME.tsv: always, and unless they are empty.
TABLES = ("summary", "predictions", "folds", "comparisons", "regions")
TABLES_IF_ANY = (
    "confusion",
    "subgroups",
    "permutations",
    "look_alikes",
    "decision_curve",
    "clinical_weights",
    "further_comparisons",
    "risk_groups",
    "calibration",
    "quality",
    "adaptation",
)
_NAMES = (
    *(f"{name}.tsv" for name in (*TABLES, *TABLES_IF_ANY, "validation", "ledger")),
    "run.json",
    "report.html",
    "maps/maps.png",
    *RESULT_MAPS,
    COHORT_MAPS,
)


def check_figure_format(figure_format: str) -> None:
    """Refuse, before the work, a format that figures are not written in."""
    if figure_format not in ("svg", "pdf"):
        raise ValueError(f"`figure_format` is 'svg' or 'pdf'; got {figure_format!r}.")


@contextmanager
def results_folder(
    folder: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()
) -> Iterator[Outputs]:
    """Hold a folder for one run's results, or refuse it at once."""
    outputs = Outputs(Path(folder))
    with outputs.locked():
        outputs.check(_NAMES, overwrite=overwrite, inputs=inputs)
        yield outputs
