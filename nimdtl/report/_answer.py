"""The findings in plain words, no stronger than the intervals and the corrected tests allow."""

from typing import Any

from nimdtl._results import ADDED_MODELS, SIGNATURE, Results
from nimdtl._utils.feature_names import CLINICAL, without_modality
from nimdtl._utils.warnings import WarningNote
from nimdtl.plotting import side_names
from nimdtl.report._wording import (
    LEVEL,
    Finding,
    clinical_columns,
    count,
    distinct_tests,
    lead_model,
    listing,
    measure_name,
    p_statement,
    paired_test,
    signed,
    signed_range,
    transfer_pair,
)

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


_SOURCES = {
    "signature": "the published signature",
    "stages": "the other stages",
    "target": "the target's own labels",
}
_TWO_DIAGNOSES = "the target's two diagnoses"
_UNCLEAR = "No clear evidence that"
_INFLATED = " A baseline below 0.5 makes the gain look larger than it is."
_TESTED_ON = {
    "external": "from an external cohort",
    "leave-one-site-out": "from sites held out from training",
}


def findings(result: Results) -> list[Finding]:
    """The report's opening: how well the target is predicted, what helped, and any cautions.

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
    """The findings without the cautions."""
    return list(filter(None, (find(result) for find in _FINDINGS)))


def _gain(result: Results, test: Any) -> str:
    ends = signed_range(test.low, test.high, 2)
    return f"{measure_name(result)} {signed(test.difference, 2)} (95% CI {ends})"


def _evidence(result: Results, test: Any) -> str:
    """A test's p-value, with its correction."""
    n_tests = (distinct_tests(result)["family"] == test.family).sum()
    text = p_statement(test.p_adjusted)
    if test.family == "main":
        return f"This was the main comparison; {text}."
    text = f"Corrected for {n_tests} tests, {text}." if n_tests > 1 else f"The test gave {text}."
    if not _verdict(test) and test.low * test.high > 0:
        text += " The interval is not corrected."
    return text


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
    headline = f"“{name}” {claim} {'worse' if is_worse else 'better'} than chance"
    if not (is_worse or beats_chance(result, name)):
        headline = f"{_UNCLEAR} {headline}"
    where = _TESTED_ON.get(result.settings["protocol"], "held out from training")
    detail = f"It was tested on {count(n_people, 'person', 'people')} {where}. {shown}"
    if n_untested := (result.settings["sites"] or {}).get("n_untested"):
        detail += f" Another {count(n_untested, 'person was', 'people were')} never tested."
    if clinical := clinical_columns(result):
        detail += f" Its features include {listing(clinical.values())}."
    if p_permutation is not None:
        n_runs = result.settings["n_permutations"]
        detail += f" With {count(n_runs, 'permutation')}, {p_statement(p_permutation)}."
        if 1 / (1 + n_runs) > LEVEL:
            detail += f" So few permutations can never reach p = {LEVEL}."
    estimate = f"{measure_name(result)} {value:.2f} (95% CI {low:.2f} to {high:.2f})"
    return Finding(f"{headline}: {estimate}.", detail)


def _has_other_stages(result: Results) -> bool:
    own = result.cohort.loc[~result.cohort["external"], "diagnosis"]
    return own.nunique() > (1 if result.task.is_timed else 2)


def _sources(result: Results, name: str) -> list[str]:
    """What a transfer model could learn from, besides the target."""
    published = ["signature"] if getattr(result.estimators[name], "signature_share_", None) else []
    return [*published, "stages"] if _has_other_stages(result) else published


def _transfer(result: Results) -> Finding:
    listed = [name for name in result.models if name not in (*ADDED_MODELS, SIGNATURE)]
    if not (_has_other_stages(result) or any(_sources(result, name) for name in listed)):
        only = result.task.name(result.task.diagnoses) if result.task.is_timed else _TWO_DIAGNOSES
        detail = f"The cohort has only {only}."
        return Finding("There was nothing to transfer from.", detail)
    if not any(result.roles[name].borrows for name in listed):
        detail = "No model learns from the other stages. Add “stage” to find out."
        return Finding("Transfer was not tested.", detail)
    if (pair := _transfer_pair(result)) is None:
        detail = "Add “target-only”, which has the same features and no transfer."
        return Finding("Whether transfer helped was not tested.", detail)
    borrower, baseline = pair
    test, aucs = paired_test(result, *pair), result.summary[result.measure]
    detail = (
        f"“{borrower}” also learns from {listing(map(_SOURCES.get, _sources(result, borrower)))} "
        f"({measure_name(result)} {aucs[borrower]:.2f}); “{baseline}” learns from the target alone "
        f"({aucs[baseline]:.2f}). {_evidence(result, test)}"
    )
    verdict = _verdict(test)
    if verdict > 0 and not beats_chance(result, borrower):
        verdict = 0
        detail += f" But “{borrower}” itself is not clearly better than chance."
    elif verdict and test.question != "transfer":
        detail += " The two may differ in their method as well as in their data."
    headline = {1: "Transfer helped", -1: "Transfer hurt", 0: f"{_UNCLEAR} transfer helped"}
    return Finding(f"{headline[verdict]}: {_gain(result, test)}.", detail)


def _transfer_pair(result: Results) -> tuple[str, str] | None:
    pair = transfer_pair(result)
    return pair if pair and _sources(result, pair[0]) else None


def _against(result: Results, first: str, second: str, called: str = "") -> Finding | None:
    """How one model fares against another, if they were tested."""
    if (test := paired_test(result, first, second)) is None:
        return None
    verdict = _verdict(test)
    verb = "performs worse than" if verdict < 0 else "outperforms"
    claim = f"“{first}” {verb} {called or f'“{second}”'}"
    aucs = result.summary[result.measure]
    plural = "C-indices" if result.task.is_timed else "AUCs"
    return Finding(
        f"{claim if verdict else f'{_UNCLEAR} {claim}'}: {_gain(result, test)}.",
        f"Their {plural} are {aucs[first]:.2f} and {aucs[second]:.2f}. {_evidence(result, test)}",
    )


def _main_question(result: Results) -> Finding | None:
    """The main comparison, if it is not the test of transfer."""
    tests, lead = result.comparisons, lead_model(result)
    for test in tests[tests["question"].isin(["main", "transfer"])].itertuples():
        pair = {test.model_a, test.model_b}
        if pair != set(_transfer_pair(result) or ()):
            return _against(result, lead, (pair - {lead}).pop())
    return None


def _added_value(result: Results) -> Finding | None:
    if not (names := result.settings["added_value"]):
        return None
    test = paired_test(result, names["both"], names["clinical"])
    columns = listing(without_modality(column, CLINICAL) for column in names["columns"])
    tested = result.predictions.drop_duplicates("row")
    has_all = result.features[names["columns"]].notna().to_numpy().all(axis=1)[tested["row"]]
    n_complete, n_tested = (rows["participant_id"].nunique() for rows in (tested[has_all], tested))
    gaps = f"{n_complete} of the {n_tested} people tested have values for {columns}."
    if test is None:
        return Finding(f"Whether imaging adds to {columns} could not be tested.", gaps)
    verdict = _verdict(test)
    if verdict > 0 and not beats_chance(result, names["both"]):
        verdict = 0
    claim = {
        1: "Imaging adds to",
        -1: "Imaging worsens a model of",
        0: f"{_UNCLEAR} imaging adds to",
    }
    clinical, brain, both = (
        result.summary.loc[names[key], result.measure] for key in ("clinical", "brain", "both")
    )
    detail = (
        f"The {measure_name(result)} is {clinical:.2f} without imaging, {brain:.2f} with imaging "
        f"alone, and {both:.2f} with both.{_INFLATED * bool(clinical < 0.45)}"
    )
    headline = f"{claim[verdict]} {columns}: {_gain(result, test)}"
    if not has_all.all():
        headline += f", in the {n_complete} people with complete data"
        detail = f"{gaps} Only they count here, unlike in each model's own {measure_name(result)}."
    return Finding(f"{headline}.", f"{detail} {_evidence(result, test)}")


def _signature(result: Results) -> Finding | None:
    added = result.settings.get("added_value")
    brain = added["brain"] if added else lead_model(result)
    found = _against(result, brain, SIGNATURE, "the published signature alone")
    if found is None:
        return None
    detail = found.detail
    if brain != lead_model(result):
        detail += f" Neither model uses {listing(clinical_columns(result).values())}."
    if result.summary.loc[SIGNATURE, result.measure] < 0.45:
        detail += f" The signature ranks these people in the opposite direction.{_INFLATED}"
    return found._replace(detail=detail)


def _shares(result: Results) -> Finding | None:
    name = lead_model(result)
    shares = getattr(result.estimators[name], "shares_", None)
    if shares is None or not _sources(result, name):
        return None
    percent = (100 * shares).round()
    percent[shares.idxmax()] += 100 - percent.sum()
    parts = [
        f"{percent[key]:.0f}% from {_SOURCES[key]}" for key in [*_sources(result, name), "target"]
    ]
    detail = "This describes the model. It does not show that transfer improved it."
    return Finding(f"The score of “{name}” comes {listing(parts)}.", detail)


def _better_model(result: Results) -> Finding | None:
    """The model with the highest AUC, if it beats the first and nothing else says so."""
    lead, aucs = lead_model(result), result.summary[result.measure]
    best = aucs[~aucs.index.isin(ADDED_MODELS) | (aucs.index == lead)].idxmax()
    test, found = paired_test(result, best, lead), _against(result, best, lead)
    if found is None or test.question or _verdict(test) <= 0:
        return None
    return found._replace(
        detail=f"{found.detail} The best of several scores is biased upwards, so the main model is "
        "still the one that was listed first."
    )


_FINDINGS = (
    _prediction,
    _transfer,
    _main_question,
    _added_value,
    _signature,
    _shares,
    _better_model,
)
