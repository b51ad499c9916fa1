"""What a reader must know before trusting the answer."""

from nimdtl._results import SIGNATURE, Results
from nimdtl._utils.warnings import WarningNote
from nimdtl.report._wording import Finding, count

_FEW_PEOPLE = 20
_IMPRECISE = "All estimates are imprecise."
# Among a few hundred good scans, one often lies just beyond the limit of 2.5.
_ALARMING_DISTANCE = 3


def cautions(result: Results) -> list[Finding]:
    """A reversed signature, outlying scans, a small class, and the run's warnings."""
    found = [_reversed_signature(result), _outliers(result), _few_people(result), _warnings(result)]
    return [caution for caution in found if caution]


def _reversed_signature(result: Results) -> Finding | None:
    # An interval that lay below 0.5 may have been extended to exactly 0.5.
    if not result.summary[f"{result.measure}_high"].get(SIGNATURE, 1) <= 0.5:
        return None
    return Finding(
        "The published signature points in the opposite direction in this cohort.",
        "Its regions look healthier in the people who should be more affected. Check the coding "
        "and order of the diagnoses, and that the columns measure what their names say.",
    )


def _outliers(result: Results) -> Finding | None:
    if result.quality.empty or not result.quality["outlying"].any():
        return None
    far = result.quality.loc[result.quality["outlying"], "distance"]
    if far.max() <= _ALARMING_DISTANCE:
        return None
    one = len(far) == 1
    return Finding(
        f"{count(len(far), 'scan lies', 'scans lie')} far from the others, "
        f"{'by' if one else 'by up to'} {far.max():.1f} standard deviations.",
        f"{'It was' if one else 'They were'} kept. Check the scans marked in quality.tsv for "
        "failed processing.",
    )


def _few_people(result: Results) -> Finding | None:
    if result.task.is_timed:
        n_events = result.predictions.drop_duplicates("row")["event"].sum()
        few = Finding(f"Only {n_events} tested people converted.", _IMPRECISE)
        return few if n_events < _FEW_PEOPLE else None
    tested = result.cohort[result.cohort["tested"]]
    fewest = tested.groupby("side")["participant_id"].nunique().min()
    if fewest >= _FEW_PEOPLE:
        return None
    headline = f"The smaller class has only {count(fewest, 'tested person', 'tested people')}."
    return Finding(headline, _IMPRECISE)


def _warnings(result: Results) -> Finding | None:
    texts = [note.text for note in result.notes if isinstance(note, WarningNote)]
    headline = f"The run gave {count(len(texts), 'warning')}."
    return Finding(headline, " ".join(texts)) if texts else None
