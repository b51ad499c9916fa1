"""The comparison, from the caller's arguments to its result."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state, check_scalar

from nimdtl._features import Provenance
from nimdtl._utils.files import PathLike
from nimdtl._utils.types import Floats
from nimdtl.base import describe_features
from nimdtl.cohort import Cohort, roles_in, with_follow_up
from nimdtl.domains import Roles
from nimdtl.evaluation._adaptation import adaptation_table
from nimdtl.evaluation._added_value import added_value_p
from nimdtl.evaluation._candidates import Builder, Lineup, make_candidates
from nimdtl.evaluation._folds import Setup
from nimdtl.evaluation._inputs import Entry, Input, find_sources, read_inputs
from nimdtl.evaluation._jobs import (
    MAX_PERMUTATIONS,
    Checkpoint,
    Fits,
    permutation_p_value,
    run_fits,
)
from nimdtl.evaluation._models import name_models
from nimdtl.evaluation._outcomes import BinaryOutcome, ConversionOutcome, Outcome
from nimdtl.evaluation._protocols import Protocol, check_splits
from nimdtl.evaluation._result import Comparison, noting_warnings
from nimdtl.evaluation._statistics import FoldStatistics
from nimdtl.evaluation._study import Study, read_study
from nimdtl.evaluation._tables import (
    cohort_fields,
    permutation_table,
    region_table,
    run_settings,
    settings_of,
    weight_table,
)

# A confound with this few values, such as sex, also defines subgroups.
_MAX_SUBGROUPS = 4


@noting_warnings
def compare(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    target: Any = None,
    stages: Any = None,
    at_risk: Any = None,
    time: Any = None,
    event: Any = None,
    time_unit: str | None = None,
    months: Any = None,
    groups: Any = None,
    cv: Any = None,
    n_repeats: int | None = None,
    external: Any = None,
    confounds: Any = None,
    site: Any = None,
    clinical: Any = None,
    masker: Any = None,
    measure: Any = None,
    signature: Any = "auto",
    reference: str | None = None,
    by_modality: bool = False,
    prevalence: float | None = None,
    specificity: float = 0.9,
    n_permutations: int = 0,
    atlas: Any = None,
    ledger: pd.DataFrame | None = None,
    checkpoint: PathLike | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
) -> Comparison:
    """Cross-validate models on the same folds of people. Every step is fitted inside the folds.

    Parameters
    ----------
    models : list or dict
        Names from `nimdtl.baselines.MODEL_NAMES` or named sets, nimdtl's classifiers and
        decoders, or any scikit-learn classifiers and pipelines; a dict names them. A classifier
        from outside nimdtl is trained on the target's rows, labelled 0 and 1, with imputation.
        The first is the main model. In a paper's set, the paper's method comes first.
    X : Cohort, array, DataFrame or list of scans
        The whole cohort, with a row per scan. A `Cohort` supplies its diagnoses, people, confounds,
        site, clinical scores and masker. Other scans need decoders or a `masker`. Each is read
        once.
    y : array-like of shape (scans,), optional
        Everyone's diagnosis, in the target or not. Needed unless `X` is a `Cohort`.
    target : (negative, positive)
        A side is a label or a list of pooled labels. None where `y` has two classes.
    stages : list, optional
        All diagnoses, from healthy to ill.
    at_risk : label or list of labels, optional
        In place of `target`, for the time to conversion: who is at risk, by their diagnosis at
        baseline. A `Cohort` supplies this and the next three from `read_cohort`.
    time, event : str or array-like of shape (scans,), optional
        Columns of `X`, or values: the time from the scan to conversion or else to the last visit,
        and 1 for a conversion or 0 for none.
    time_unit : {"days", "months", "years"}, optional
        The unit of `time`, where its name does not say.
    months : list of float, optional
        When to measure the AUC, the Brier score and calibration of a time to conversion. By
        default up to three whole years that the follow-up supports.
    groups : array-like of shape (scans,), optional
        Each scan's person. By default the index of `X`, if it is named ``participant_id``.
    cv : int, "80/20", "80/10/10", "site", splitter or list of (train, test) rows, optional
        A number of folds, a hold-out split, or leaving out one site at a time. Folds of your
        own are refused if they put a person on both sides. With neither `cv` nor `n_repeats`,
        both follow from the cohort's size: the fewer the people, the more folds and repeats.
    n_repeats : int, optional
        How often the folds or the hold-out split are drawn. Once if only `cv` is given; given
        alone, it repeats 10 folds.
    external : Cohort or tuple, optional
        Another cohort, or its ``(X, y)`` or ``(X, y, groups)``, on which the models of the first
        are tested once, in place of `cv`.
    confounds : list of str, optional
        Columns of `X` whose effect is removed inside each fold. With these or `site`,
        `subgroups` has results by sex and site.
    site : str, optional
        The column of `X` that names the site, for ComBat inside each fold and for ``cv="site"``.
    clinical : list of str, optional
        Columns of `X` that are features but no brain regions, as are those named ``clinical__*``.
        With these, `confounds` or `site`, the models ``clinical-only`` and ``brain+clinical`` join
        the comparison, and show what the brain adds.
    masker : masker, optional
        Reads the scans for models that are not decoders. By default the first decoder's.
    measure : str or dict, optional
        What columns hold whose names do not say, as in `nimdtl.StageTransferClassifier`.
    signature : "auto", "alzheimer", dict or None, default="auto"
        For each model that has left its own `signature` at "auto".
    reference : str, optional
        Test this model against each other one, instead of all pairs: fewer tests to correct for.
    by_modality : bool, default=False
        Also test the main model without each of its modalities, to show what each adds.
    prevalence : float, optional
        The share of positives where the model is to be used, for the predictive values and the
        decision curve. By default that among the tested scans.
    specificity : float
        Each fold learns the threshold for this specificity, for ``sensitivity_at_specificity``.
    n_permutations : int
        How often to run everything again on shuffled diagnoses, for ``p_permutation``.
    atlas : str, path or Atlas, optional
        For the report's maps: the atlas of a table's columns.
    ledger : DataFrame, optional
        For the report: those who were left out. By default a `Cohort`'s own.
    checkpoint : path, optional
        A folder for finished folds and permutations, from which a later call resumes.
    n_jobs : int, optional
        Processes; -1 for all cores. Results do not depend on it.
    random_state : int, RandomState or None
        Seeds the folds, the permutations, and every model that has no seed of its own.
    verbose : int
        1 shows progress.

    Returns
    -------
    Comparison
        The tables of results and the fitted models, with `save` and `generate_report`.

    Raises
    ------
    FoldError
        If a model fails in any fold.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(40, n_regions=10)
    >>> result = compare(["pooled", SVC()], cohort.X, cohort.y, target=("sMCI", "pMCI"), cv=5)
    >>> result.summary.index.tolist()
    ['pooled', 'SVC']
    >>> len(result.predictions)
    160
    """
    check_scalar(n_permutations, "n_permutations", Integral, min_val=0, max_val=MAX_PERMUTATIONS)
    random = check_random_state(random_state)
    seed = int(random_state if isinstance(random_state, Integral) else random.randint(2**31 - 1))
    # Every check that needs no scans runs before they are read.
    entries = {name: Entry.of(name, model) for name, model in name_models(models).items()}
    roles = roles_in(X) | Roles.named(confounds, site, clinical)
    timing = {"time": time, "event": event, "unit": time_unit, "at_risk": at_risk}
    given = [with_follow_up(*one, **timing) for one in [(X, y, groups), *_external(external)]]
    sources = find_sources(entries, given, roles, masker)
    cohorts = next(iter(sources.values())).cohorts
    if at_risk is not None:
        cohorts = [replace(one, at_risk=one.spell(at_risk)) for one in cohorts]
    study = read_study(cohorts, target, stages)
    outcome = _outcome(study, specificity, prevalence, months)
    protocol = Protocol.choose(cv, n_repeats, seed, study)
    protocol.splits(study)
    listed = {name: entry.model for name, entry in entries.items()}
    if reference is not None and reference not in listed:
        raise ValueError(f"The reference {reference!r} is not among the models {list(listed)}.")
    store = None if checkpoint is None else Checkpoint(checkpoint)

    inputs = read_inputs(sources, Provenance.of(measure), n_jobs, verbose)
    first = next(iter(inputs.values()))
    study = study.with_look_alikes(first.table[first.regions])
    if protocol.rotated:  # Joining look-alikes can leave fewer people, and so other default folds.
        protocol = Protocol.choose(cv, n_repeats, seed, study)
    setup = Setup(study, outcome, protocol, protocol.splits(study))
    check_splits(setup.splits, study, protocol)
    lineup = make_candidates(
        listed, inputs, Builder(study, seed, signature), reference, by_modality
    )
    fits = run_fits(lineup, setup, n_permutations, store, n_jobs, verbose)

    result = _results(lineup, setup, fits, inputs, roles, reference)
    main = lineup.candidates[0].name
    result.adaptation = adaptation_table(main, fits.sites, study, outcome)
    result.notes += next(filter(None, map(describe_features, result.estimators.values())), [])
    if study.task.is_timed:
        named = cohorts[0].time_columns or (getattr(one, "name", one) for one in (time, event))
        result.settings["time_and_event"] = [name for name in named if isinstance(name, str)]
    if protocol.name == "custom":
        result.settings["cv"] = type(cv).__name__
    for one in filter(None, (result, result.validation)):
        one.atlas = atlas
        if ledger is not None or not isinstance(X, Cohort):
            one.ledger = ledger
    return result


def _results(
    lineup: Lineup,
    setup: Setup,
    fits: Fits,
    inputs: dict[str, Input],
    roles: Roles,
    reference: str | None,
) -> Comparison:
    """Gather the tables of a finished comparison."""
    first, (study, outcome, _, splits) = next(iter(inputs.values())), setup
    own, measure = first.cohorts[0], study.task.measure
    added = [one for one in lineup.candidates if one.added]
    inputs = inputs | {one.name: replace(first, table=pd.DataFrame(one.table)) for one in added}
    variables = {
        name: first.table[name]
        for name in roles.nuisance
        if name == roles.site or first.table[name].nunique() <= _MAX_SUBGROUPS
    }
    p_value = np.nan
    if names := lineup.added_value:
        both = fits.refits[names["both"]].model, inputs[names["both"]].table
        score = fits.outputs[names["brain"]][0]["score"]
        p_value = added_value_p(study, lineup.covariates, *both, score)
    statistics = FoldStatistics(setup, fits.outputs, p_value)
    settings = {
        "diagnosis": getattr(own.y, "name", None),
        "n_permutations": len(next(iter(fits.null_aucs.values()))),
        "reference": reference,
        "masker": first.masker and settings_of(first.masker),
    } | outcome.settings(statistics.held_out)
    result = Comparison(
        **statistics.tables(lineup, variables),
        **cohort_fields(first.cohorts, setup),
        regions=region_table(lineup.candidates, fits, inputs, roles, study),
        permutations=permutation_table(fits, measure),
        clinical_weights=weight_table(fits),
        models={name: refit.model for name, refit in fits.refits.items()},
        features=first.table,
        task=study.task,
        roles={one.name: one.role for one in lineup.candidates},
        provenance=first.provenance,
        settings=run_settings(setup, lineup, roles, **settings),
        masker=first.masker,
        _other_inputs={name: (one.table, one.masker) for name, one in inputs.items()},
    )
    if splits[0].validation.size:
        on_validation = replace(statistics, on_validation=True)
        result.validation = replace(result, **on_validation.tables(lineup, variables))
    if settings["n_permutations"]:
        result.summary["p_permutation"] = [
            permutation_p_value(auc, fits.null_aucs[name])
            for name, auc in result.summary[measure].items()
        ]
    return result


class PermutationTest(NamedTuple):
    """The AUC, the AUCs on shuffled diagnoses, and the p-value, as scikit-learn orders them."""

    auc: float
    null_aucs: Floats
    p_value: float


def permutation_test(
    model: Any, X: Any, y: Any = None, *, n_permutations: int = 999, **settings: Any
) -> PermutationTest:
    """Test whether a model predicts the target better than chance.

    Each permutation swaps diagnoses among the target's people, within sites if `site` is given,
    draws new folds, and fits everything again. Rows outside the target keep their diagnoses.

    Parameters
    ----------
    model : name or estimator
        As one of `compare`'s models.
    X, y : Cohort or array-like
        The whole cohort, as for `compare`.
    n_permutations : int
        The smallest possible p-value is 1 / (1 + n_permutations).
    **settings : dict
        Those of :func:`compare`, such as `target`, `groups`, `cv` and `checkpoint`.

    Returns
    -------
    auc : float
        The cross-validated AUC, or the C-index of a time to conversion.
    null_aucs : ndarray of shape (n_permutations,)
        The same on shuffled diagnoses.
    p_value : float
        The share of runs, the real one among them, that did at least as well.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = make_classification(random_state=0)
    >>> permutation_test(GaussianNB(), X, y, cv=3, n_permutations=19).p_value
    0.05
    """
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1)
    result = compare({"model": model}, X, y, n_permutations=n_permutations, **settings)
    auc, p_value = result.summary.loc["model", [result.measure, "p_permutation"]]
    null = result.permutations.query("model == 'model'")[result.measure].to_numpy()
    return PermutationTest(float(auc), null, float(p_value))


def _outcome(study: Study, specificity: float, prevalence: float | None, months: Any) -> Outcome:
    study.task.check_options(prevalence, months)
    if study.follow_up is None:
        return BinaryOutcome(specificity, prevalence)
    return ConversionOutcome.choose(study.follow_up, study.external, months)


def _external(external: Any) -> list[tuple[Any, ...]]:
    if external is None or isinstance(external, Cohort):
        return [] if external is None else [(external,)]
    if not (isinstance(external, tuple | list) and len(external) in (2, 3)):
        raise ValueError("`external` is a Cohort, or a tuple (X, y) or (X, y, groups).")
    return [tuple(external)]
