"""The findings in plain words, no stronger than the intervals and the corrected tests allow."""

from typing import Any

import numpy as np
import pandas as pd

from nimdtl._results import SIGNATURE, UNSEARCHED, Results
from nimdtl._utils.feature_names import CLINICAL, without_modality
from nimdtl._utils.warnings import WarningNote
from nimdtl.plotting import side_names
from nimdtl.report._wording import (
    LEVEL,
    Finding,
    clinical_columns,
    count,
    lead_model,
    listed_models,
    listing,
    measure_name,
    p_statement,
    paired_test,
    rows_tested,
    signed,
    signed_range,
    transfer_pair,
)

_FEW_PEOPLE = 20
_IMPRECISE = "All estimates are imprecise."
# Among a few hundred good scans, one often lies just beyond the limit of 2.5.
_ALARMING_DISTANCE = 3
_TOLERABLE_RISK_ERROR = 0.05


def cautions(result: Results) -> list[Finding]:
    """Whatever undermines the findings."""
    checks = _unadjusted, _reversed_signature, _outliers, _few_people, _repeats, _warnings
    return list(filter(None, (check(result) for check in checks)))


def _miscalibration(result: Results) -> Finding | None:
    """Risks that are clearly too high or too low on average, as they often are elsewhere."""
    lead = lead_model(result)
    row, tested = result.summary.loc[lead], result.predictions.query("model == @lead")
    if result.task.is_timed:
        month = f"{max(result.settings['months'], default=0):g}"
        key, when = f"calibration_{month}", f" by month {month}"
        predicted = tested.get(f"probability_{month}", pd.Series()).mean()
        observed = predicted - row.get(key, np.nan)
    else:
        key, when = "calibration_intercept", ""
        predicted, observed = tested["probability"].mean(), tested["positive"].mean()
    is_clear = row.get(f"{key}_low", 0) * row.get(f"{key}_high", 0) > 0
    if not (is_clear and abs(predicted - observed) > _TOLERABLE_RISK_ERROR):
        return None
    return Finding(
        f"The risks are miscalibrated: {predicted:.0%} predicted{when}, {observed:.0%} observed.",
        "Do not use them for such people as they are.",
    )


def _unadjusted(result: Results) -> Finding | None:
    if not result.unadjusted:
        return None
    return Finding(
        f"The outcome also depends on {listing(result.unadjusted)}, with no adjustment.",
        "The result may reflect that, and not the disease. Name such columns in `confounds` "
        "(--confounds) or `site` (--site).",
    )


def _repeats(result: Results) -> Finding | None:
    return Finding(*UNSEARCHED) if " ".join(UNSEARCHED) in result.notes else None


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
        f"{'by' if one else 'by up to'} {far.max():.1f} SD in the average region.",
        f"{'It was' if one else 'They were'} kept. Check the scans marked in quality.tsv for "
        "failed processing.",
    )


def _few_people(result: Results) -> Finding | None:
    if result.task.is_timed:
        n_events = rows_tested(result)["event"].sum()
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


_UNCLEAR = "No clear evidence that"
_TESTED_ON = {
    "external": "from an external cohort",
    "leave-one-site-out": "from sites held out from training",
}


def findings(result: Results) -> list[Finding]:
    """The report's opening: how well the target is predicted, what imaging adds, and any cautions.

    Parameters
    ----------
    result : Comparison
        From `nimdtl.compare`.

    Returns
    -------
    list of (str, str)
        Each finding's ``headline``, and the ``detail`` that supports it.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.report import findings
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("svm", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> findings(result)[1].headline
    'Transfer was not tested.'
    """
    return answers(result) + cautions(result)


def answers(result: Results) -> list[Finding]:
    """The findings without the cautions. Wrong risks come first: a good AUC would hide them."""
    parts = _miscalibration, _prediction, _added_value, _modalities, _transfer, _main_question
    return list(filter(None, (part(result) for part in parts)))


def _gain(result: Results, test: Any) -> str:
    """A difference and its interval, with enough digits to show it."""
    digits = 2 if min(abs(test.difference), test.high - test.low) >= 0.02 else 3
    ends = signed_range(test.low, test.high, digits)
    text = f"{measure_name(result)} {signed(test.difference, digits)} (95% CI {ends})"
    return f"{text}, {p_statement(test.p_adjusted)}"


def _verdict(test: Any) -> int:
    """+1 or -1 for a difference that survives the correction, else 0."""
    return 0 if not test.p_adjusted < LEVEL else 1 if test.difference > 0 else -1


def beats_chance(result: Results, name: str) -> bool:
    """Whether a model's interval lies above chance, and any permutation test agrees."""
    row = result.summary.loc[name]
    return bool(row[f"{result.measure}_low"] > 0.5 and row.get("p_permutation", 0) <= LEVEL)


def _prediction(result: Results) -> Finding:
    name = lead_model(result)
    row = result.summary.loc[name]
    negative, positive = side_names(result)
    tested = result.predictions[result.predictions["model"] == name]
    n_people = tested["participant_id"].nunique()
    p_permutation = row.get("p_permutation")
    if result.task.is_timed:
        at_risk = result.task.name(result.task.diagnoses)
        claim, people = f"predicts conversion from {at_risk}", tested.drop_duplicates("row")
        shown = (
            f"Of these, {people['event'].sum():,} converted. Follow-up lasted up to "
            f"{people['months'].max():.0f} months."
        )
    else:
        claim = f"distinguishes {positive} from {negative}"
        shown = (
            f"Sensitivity was {row['sensitivity']:.0%}, and specificity {row['specificity']:.0%}."
        )
    value, low, high = (row[result.measure + end] for end in ("", "_low", "_high"))
    is_worse = high < 0.5
    clinical = clinical_columns(result)
    using = f", which uses {listing(clinical.values())}," if clinical else ""
    headline = f"“{name}”{using} {claim} {'worse' if is_worse else 'better'} than chance"
    if not (is_worse or beats_chance(result, name)):
        headline = f"{_UNCLEAR} {headline}"
    where = _TESTED_ON.get(result.settings["protocol"], "held out from training")
    detail = f"It was tested on {count(n_people, 'person', 'people')} {where}. {shown}"
    if n_untested := (result.settings["sites"] or {}).get("n_untested"):
        detail += f" Another {count(n_untested, 'person was', 'people were')} never tested."
    if p_permutation is not None:
        n_runs = result.settings["n_permutations"]
        detail += f" With {count(n_runs, 'permutation')}, {p_statement(p_permutation)}."
        if 1 / (1 + n_runs) > LEVEL:
            detail += f" So few permutations can never reach p = {LEVEL}."
    estimate = f"{measure_name(result)} {value:.2f} (95% CI {low:.2f} to {high:.2f})"
    but = f", but {listing(result.unadjusted)} may explain it" if result.unadjusted else ""
    return Finding(f"{headline}: {estimate}{but if low > 0.5 else ''}.", detail)


def _transfer(result: Results) -> Finding:
    listed, own = listed_models(result), result.cohort.query("not external")["diagnosis"]
    has_signature = any(getattr(result.estimators[name], "signature_", None) for name in listed)
    if not (has_signature or own.nunique() > (1 if result.task.is_timed else 2)):
        return Finding("There was nothing to transfer from.", "")
    if not any(result.roles[name].borrows for name in listed):
        return Finding("Transfer was not tested.", "Add “stage” to find out.")
    if (pair := transfer_pair(result)) is None:
        return Finding("Whether transfer helped was not tested.", "Add “target-only” to find out.")
    test = paired_test(result, *pair)
    verdict = min(_verdict(test), beats_chance(result, pair[0]))
    headline = {1: "Transfer helped", -1: "Transfer hurt", 0: f"{_UNCLEAR} transfer helped"}
    detail = f"“{pair[0]}” against “{pair[1]}”, which learns from the target alone."
    return Finding(f"{headline[verdict]}: {_gain(result, test)}.", detail)


def _main_question(result: Results) -> Finding | None:
    """The main comparison, if it is not the test of transfer."""
    tests, lead = result.comparisons, lead_model(result)
    for row in tests[tests["question"] == "main"].itertuples():
        pair = {row.model_a, row.model_b}
        if pair != set(transfer_pair(result) or ()):
            other = (pair - {lead}).pop()
            test = paired_test(result, lead, other)
            verb = {1: "outperforms", -1: "performs worse than"}.get(_verdict(test))
            claim = f"“{lead}” {verb}" if verb else f"{_UNCLEAR} “{lead}” outperforms"
            return Finding(f"{claim} “{other}”: {_gain(result, test)}.", "")
    return None


def _added_value(result: Results) -> Finding | None:
    if not (names := result.settings["added_value"]):
        return None
    test = paired_test(result, names["both"], names["clinical"])
    columns = listing(dict.fromkeys(without_modality(name, CLINICAL) for name in names["columns"]))
    tested = rows_tested(result)
    has_all = result.features[names["columns"]].notna().to_numpy().all(axis=1)[tested["row"]]
    n_complete, n_tested = (rows["participant_id"].nunique() for rows in (tested[has_all], tested))
    gaps = f"{n_complete} of the {n_tested} people tested have all of these values."
    if test is None or pd.isna(test.p_adjusted):
        return Finding(f"Whether imaging adds to {columns} could not be tested.", gaps)
    clinical, brain, both = (
        result.summary.loc[names[key], result.measure] for key in ("clinical", "brain", "both")
    )
    detail = (
        f"The {measure_name(result)} is {clinical:.2f} without imaging, {brain:.2f} with imaging "
        f"alone, and {both:.2f} with both. The p-value is from a permutation test, which is more "
        "sensitive than the interval."
    )
    if not has_all.all():
        detail += f" {gaps} Only they count in the gain and the test."
    if clinical < 0.5 and has_all.all():
        # Cross-validation biases a useless model below chance, which is no gain of the other's.
        ends = (
            result.summary.loc[names["both"], result.measure + end] for end in ("", "_low", "_high")
        )
        test = test._replace(
            **dict(zip(("difference", "low", "high"), np.subtract([*ends], 0.5), strict=True))
        )
        detail += " The gain is counted from 0.5, which is chance."
    claim = "Imaging adds" if test.p_adjusted < LEVEL else f"{_UNCLEAR} imaging adds"
    return Finding(f"{claim} to {columns}: {_gain(result, test)}.", detail)


def _modalities(result: Results) -> Finding | None:
    """What each modality adds to the others."""
    lead, without = lead_model(result), result.settings["without_modality"]
    tests = {modality: paired_test(result, lead, name) for modality, name in without.items()}
    if not (tests and all(tests.values())):
        return None
    adding = [modality for modality, test in tests.items() if _verdict(test) > 0]
    headline = f"{_UNCLEAR} any one modality adds to the others."
    if adding:
        headline = (
            f"Of the modalities, {listing(adding)} add{'' if adding[1:] else 's'} to the others."
        )
    gains = "; ".join(f"{modality}: {_gain(result, test)}" for modality, test in tests.items())
    return Finding(headline, f"Against “{lead}” without it, with corrected p-values: {gains}.")
