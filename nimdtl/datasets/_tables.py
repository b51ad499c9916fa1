"""Drawing a simulated cohort as a table of regions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.utils import check_scalar

from nimdtl.datasets._population import SCENARIOS, STAGES, Population, make_population

# A region's standard deviation within a stage, as a fraction of its healthy mean.
_RELATIVE_SD = 0.08
# The share of the variance that a person's visits have in common.
_RELIABILITY = 0.9
_AGE_SD = 7.0
_MAX_VALUES = 10**9
# pMCI means conversion by this month. The odds of having converted grow as time to this power.
_HORIZON, _POWER = 36, 1.5
_CONTROLS_CONVERTED = 0.15


@dataclass(frozen=True, repr=False)
class SimulatedCohort:
    """A simulated cohort, and the truth about its population.

    Parameters
    ----------
    X : DataFrame
        One row per scan, indexed by ``participant_id`` (and by ``session_id`` where people can
        have several scans). Grey matter is in mL, and FDG is 1 in a healthy region. With FDG, the
        columns are named like ``fdg__Left Hippocampus``.
    participants : DataFrame
        ``diagnosis``, ``age``, ``sex``, ``icv`` (head size, mL) and ``site``, indexed as `X` is.
    effect : Series
        The true mean of pMCI minus that of sMCI, in standard deviations, by column of `X`.
    direction : Series
        The weights of the best possible score for pMCI against sMCI, ``X @ direction``.
    best_auc : float
        That score's AUC in the population, on complete scans without covariate effects.
    modalities : tuple of str
        The kinds of scan in `X`.
    target, stages : tuple of str
        ``("sMCI", "pMCI")``, and the four diagnoses from healthy to ill.
    conversion : Series
        By person, the true months from the first scan to the next diagnosis: MCI for NC, dementia
        for MCI, and infinite for AD. It is at most 36 for pMCI, and over 36 for sMCI.
    healthy : Series
        Each column's mean in a healthy population.

    Examples
    --------
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(10, n_regions=4)
    >>> cohort.X.shape, cohort.target
    ((40, 4), ('sMCI', 'pMCI'))
    """

    X: pd.DataFrame
    participants: pd.DataFrame
    effect: pd.Series
    direction: pd.Series
    best_auc: float
    modalities: tuple[str, ...]
    target: tuple[str, ...] = STAGES[1:3]
    stages: tuple[str, ...] = STAGES
    conversion: pd.Series = field(default_factory=pd.Series)
    healthy: pd.Series = field(default_factory=pd.Series)

    @property
    def y(self) -> pd.Series:
        """The diagnosis of each scan."""
        return self.participants["diagnosis"]

    @property
    def groups(self) -> NDArray[np.object_]:
        """The person of each scan."""
        return self.X.index.get_level_values("participant_id").to_numpy()

    @property
    def planted(self) -> list[str]:
        """The columns in which sMCI and pMCI differ, the strongest first."""
        size = self.effect.abs().sort_values(ascending=False, kind="stable")
        return size.index[size > 0].tolist()

    def __repr__(self) -> str:
        scans, features = self.X.shape
        return f"<SimulatedCohort: {scans} scans, {features} features, best AUC {self.best_auc:g}>"


def make_cohort(
    n_subjects: int | Sequence[int] = (226, 228, 167, 186),
    n_regions: int = 102,
    *,
    modalities: str | Sequence[str] = "gm",
    scenario: str = "shared",
    best_auc: float = 0.8,
    max_visits: int = 1,
    converters: float = 0.0,
    missing_fdg: float = 0.0,
    age_effect: float = 0.0,
    age_gap: float = 0.0,
    sex_effect: float = 0.0,
    head_size_effect: float = 0.0,
    site_effect: float = 0.0,
    n_sites: int = 4,
    random_state: int = 0,
) -> SimulatedCohort:
    """Simulate the regions of people at the stages NC, sMCI, pMCI and AD.

    Parameters
    ----------
    n_subjects : int or four ints, default=(226, 228, 167, 186)
        People per stage. The default is the cohort of Cheng et al. (2017).
    n_regions : int, default=102
        Columns per modality. They are CerebrA's regions, and numbered ones beyond its 102.
    modalities : "gm", "fdg" or both, default="gm"
        Grey matter and FDG-PET decline in different, overlapping sets of regions.
    scenario : str, default="shared"
        How the contrast of NC and AD relates to that of sMCI and pMCI.

        - ``"shared"``: one disease runs through all four stages.
        - ``"target-only"``: NC and AD do not differ.
        - ``"useless"``: they differ as much as usual, in an unrelated way.
        - ``"reversed"``: NC and AD are swapped.
        - ``"noise"``: no two stages differ, and `best_auc` becomes 0.5.
    best_auc : float, default=0.8
        The best AUC that any classifier can reach for sMCI against pMCI.
    max_visits : int, default=1
        Each person has from 1 to this many scans, which correlate at 0.9.
    converters : float, default=0
        The share of pMCI people who have one more scan, with the diagnosis AD.
    missing_fdg : float, default=0
        The share of scans whose FDG columns are NaN.
    age_effect : float, default=0
        A region's typical loss per 7 years, in standard deviations.
    age_gap : float, default=0
        Years between the mean ages of successive stages, which makes age a confound.
    sex_effect : float, default=0
        A region's typical difference between the sexes, in standard deviations.
    head_size_effect : float, default=0
        A region's typical gain per standard deviation of head size, in standard deviations.
    site_effect : float, default=0
        A site's typical offset in a region, in standard deviations.
    n_sites : int, default=4
        The number of sites.
    random_state : int, default=0
        Seeds the sample, and is the prefix of its ids. The population is the same for every seed.

    Returns
    -------
    SimulatedCohort
        The table of regions, the participants, and the true effects.

    Examples
    --------
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort()
    >>> cohort
    <SimulatedCohort: 807 scans, 102 features, best AUC 0.8>
    >>> cohort.planted[:2]
    ['Left Amygdala', 'Left Hippocampus']
    """
    modalities = (modalities,) if isinstance(modalities, str) else tuple(modalities)
    if sorted(modalities) not in (["gm"], ["fdg"], ["fdg", "gm"]):
        raise ValueError(f"modalities is {modalities}: give 'gm', 'fdg' or both.")
    if scenario not in SCENARIOS:
        raise ValueError(f"There is no scenario {scenario!r}: choose from {', '.join(SCENARIOS)}.")
    sizes = np.asarray(n_subjects)
    if sizes.shape not in ((), (4,)) or sizes.dtype.kind not in "iu" or sizes.min() < 0:
        raise ValueError(f"n_subjects is {n_subjects}: give one count, or one each for {STAGES}.")
    sizes = np.broadcast_to(sizes, 4)
    check_scalar(int(sizes.sum()), "The number of people", Integral, min_val=1)
    check_scalar(n_regions, "n_regions", Integral, min_val=1)
    check_scalar(best_auc, "best_auc", Real, min_val=0.5, max_val=1, include_boundaries="left")
    check_scalar(max_visits, "max_visits", Integral, min_val=1)
    check_scalar(converters, "converters", Real, min_val=0, max_val=1)
    check_scalar(missing_fdg, "missing_fdg", Real, min_val=0, max_val=1)
    check_scalar(n_sites, "n_sites", Integral, min_val=1)
    check_scalar(random_state, "random_state", Integral, min_val=0)
    if missing_fdg and len(modalities) == 1:
        raise ValueError("missing_fdg needs modalities=('gm', 'fdg').")
    if int(sizes.sum()) * max_visits * n_regions * len(modalities) > _MAX_VALUES:
        raise ValueError(f"The table would hold over {_MAX_VALUES:,} values: ask for fewer.")

    population = make_population(n_regions, modalities, scenario, best_auc)
    rng = np.random.default_rng(random_state)
    scans = _draw_scans(sizes, max_visits, converters, age_gap, n_sites, rng)
    values = _draw_regions(population, scans, rng)
    first = scans["visit"].to_numpy() == 0
    months = _draw_conversions(population, values[first], scans["stage"][first], random_state)
    effects = (-age_effect, sex_effect, head_size_effect)
    values += _covariate_effects(scans, effects, site_effect, n_sites, len(population.names))
    if missing_fdg:
        is_fdg = np.repeat(modalities, n_regions) == "fdg"
        values[np.ix_(rng.random(len(scans)) < missing_fdg, is_fdg)] = np.nan

    participants = _participants_table(scans, random_state)
    conversion = pd.Series(months, participants.index[first].droplevel("session_id"), name="months")
    if max_visits == 1 and not converters:
        participants = participants.droplevel("session_id")
    columns = pd.Index(population.names)
    return SimulatedCohort(
        X=pd.DataFrame(
            population.sizes * (1 + _RELATIVE_SD * values),
            index=participants.index,
            columns=columns,
        ),
        participants=participants,
        effect=pd.Series(population.means[2] - population.means[1], index=columns),
        direction=pd.Series(population.direction / _RELATIVE_SD / population.sizes, index=columns),
        best_auc=0.5 if scenario == "noise" else best_auc,
        modalities=modalities,
        conversion=conversion,
        healthy=pd.Series(population.sizes, index=columns),
    )


def _draw_scans(
    sizes: NDArray[np.int_],
    max_visits: int,
    converters: float,
    age_gap: float,
    n_sites: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """One row of numbers per scan: whose it is, which visit, the stage and the covariates."""
    stage = rng.permutation(np.repeat(np.arange(4), sizes))
    n_people = len(stage)
    male = rng.integers(2, size=n_people)
    people = pd.DataFrame(
        {
            "stage": stage,
            "age": 74 + age_gap * (stage - 1.5) + _AGE_SD * rng.standard_normal(n_people),
            "male": male,
            "head_size": 1.2 * (male - 0.5) + 0.8 * rng.standard_normal(n_people),
            "site": rng.integers(n_sites, size=n_people),
        }
    )
    n_visits = rng.integers(1, max_visits + 1, size=n_people)
    converts = (stage == 2) & (rng.random(n_people) < converters)
    person = np.repeat(np.arange(n_people), n_visits + converts)
    visit = np.arange(len(person)) - np.searchsorted(person, person)
    scans = people.iloc[person].reset_index(names="person")
    return scans.assign(
        visit=visit, age=scans["age"] + visit, stage=scans["stage"] + (visit == n_visits[person])
    )


def _draw_regions(
    population: Population, scans: pd.DataFrame, rng: np.random.Generator
) -> NDArray[np.float64]:
    def deviations(count: int) -> NDArray[np.float64]:
        factors = rng.standard_normal((population.loadings.shape[1], count))
        return (population.loadings @ factors).T

    person = scans["person"].to_numpy()
    values = deviations(person[-1] + 1)[person]
    if scans["visit"].any():
        values = np.sqrt(_RELIABILITY) * values + np.sqrt(1 - _RELIABILITY) * deviations(len(scans))
    return values + population.means[scans["stage"]]


def _draw_conversions(
    population: Population, values: NDArray[np.float64], stages: pd.Series, seed: int
) -> NDArray[np.float64]:
    """Log-logistic times, whose odds at the horizon are the true odds of pMCI given the scan."""
    stage, means = stages.to_numpy(), population.means
    stable, progressive = np.maximum(np.bincount(stage, minlength=4)[1:3], 1)
    centre = np.where(stage[:, None] == 0, means[0], (means[1] + means[2]) / 2)
    log_odds = (values - centre) @ population.direction
    log_odds += np.where(stage == 0, logit(_CONTROLS_CONVERTED), np.log(progressive / stable))
    by_horizon = expit(log_odds)
    rng = np.random.default_rng([seed, 1])  # A stream of its own leaves the scans as they are.
    quantile = rng.uniform(np.where(stage == 1, by_horizon, 0), np.where(stage == 2, by_horizon, 1))
    return np.where(stage == 3, np.inf, _HORIZON * np.exp((logit(quantile) - log_odds) / _POWER))


def _covariate_effects(
    scans: pd.DataFrame, effects: Sequence[float], site_effect: float, n_sites: int, n_features: int
) -> NDArray[np.float64]:
    rng = np.random.default_rng(1)  # The slopes belong to the population, not to the sample.
    slopes = rng.uniform(0.5, 1.5, size=(3, n_features))
    offsets = rng.standard_normal((n_sites, n_features))
    covariates = np.column_stack(
        [(scans["age"] - 74) / _AGE_SD, scans["male"] - 0.5, scans["head_size"]]
    )
    return (covariates * effects) @ slopes + site_effect * offsets[scans["site"]]


def _participants_table(scans: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The participants table. Ids start with the seed, so that two samples share no one."""
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{seed}{person + 1:06d}" for person in scans["person"]],
            "session_id": [f"ses-{visit + 1}" for visit in scans["visit"]],
            "diagnosis": np.take(STAGES, scans["stage"]),
            "age": scans["age"].round(1),
            "sex": np.take(["F", "M"], scans["male"]),
            "icv": (1500 + 150 * scans["head_size"]).round(),
            "site": [f"site{site + 1}" for site in scans["site"]],
        }
    ).set_index(["participant_id", "session_id"])
