"""Simulating a cohort: its population, its table of regions and its visits.

All quantities are in standard deviations within a stage. Nothing here depends on the seed of a
sample, so that cohorts with different seeds come from the same population.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from numbers import Integral, Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit, ndtri
from sklearn.utils import check_scalar

from nimdtl._utils.feature_names import feature_name
from nimdtl.atlases import load_atlas

STAGES = ("NC", "sMCI", "pMCI", "AD")
SCENARIOS = ("shared", "target-only", "useless", "reversed", "noise")

# Disease time runs from 0 (NC) to 1 (AD). A structure declines linearly for `_DURATION` from its
# own onset, so the contrasts between stages are correlated but not parallel.
_DISEASE_TIME = np.array([0.0, 0.3, 0.68, 1.0])
_DURATION = 0.55
_ONSET_AND_LOSS = {
    "gm": {
        "Hippocampus": (0.05, 1.0),
        "Entorhinal": (0.0, 0.9),
        "Amygdala": (0.15, 0.8),
        "Middle Temporal": (0.3, 0.6),
        "Inferior Temporal": (0.3, 0.55),
        "Parahippocampal": (0.1, 0.45),
        "Inferior Parietal": (0.5, 0.55),
        "Fusiform": (0.35, 0.35),
        "Precuneus": (0.55, 0.45),
    },
    "fdg": {
        "Isthmus Cingulate": (0.05, 0.9),
        "Precuneus": (0.2, 0.8),
        "Inferior Parietal": (0.25, 0.9),
        "Posterior Cingulate": (0.1, 0.55),
        "Middle Temporal": (0.35, 0.6),
        "Hippocampus": (0.0, 0.4),
        "Inferior Temporal": (0.45, 0.55),
        "Supramarginal": (0.55, 0.45),
    },
    # A negative loss is a gain. Amyloid comes early and widely, and tau spreads from one place.
    "amyloid": {
        **dict.fromkeys(("Precuneus", "Posterior Cingulate", "Isthmus Cingulate"), (0.0, -1.0)),
        **dict.fromkeys(("Medial Orbitofrontal", "Rostral Anterior Cingulate"), (0.0, -1.0)),
        **dict.fromkeys(("Superior Frontal", "Rostral Middle Frontal", "Insula"), (0.1, -0.8)),
        **dict.fromkeys(("Inferior Parietal", "Middle Temporal", "Supramarginal"), (0.1, -0.8)),
        **dict.fromkeys(("Putamen", "Lateral Occipital", "Precentral"), (0.4, -0.5)),
    },
    "tau": {
        **dict.fromkeys(("Entorhinal", "Amygdala"), (0.05, -1.0)),
        **dict.fromkeys(("Parahippocampal", "Fusiform", "Inferior Temporal"), (0.25, -0.8)),
        **dict.fromkeys(("Middle Temporal", "Inferior Parietal", "Precuneus"), (0.5, -0.7)),
    },
}
_RIGHT_LOSS = 0.8
_SIDES = ("Left", "Right")
_N_NETWORKS = 7


@dataclass(frozen=True)
class Population:
    """A scan is `means[stage] + loadings @ independent standard normals`, in SDs around `sizes`."""

    names: tuple[str, ...]
    means: NDArray[np.float64]
    loadings: sparse.csr_array
    direction: NDArray[np.float64]
    sizes: NDArray[np.float64]


def _region_names(n_regions: int) -> list[str]:
    """CerebrA's regions in its order: numbered ones are added, or unaffected ones left out."""
    known = load_atlas("cerebra").names
    extra = [f"{_SIDES[i % 2]} Region {(len(known) + i) // 2 + 1}" for i in range(n_regions)]
    affected = list(dict.fromkeys([*_ONSET_AND_LOSS["gm"], *_ONSET_AND_LOSS["fdg"]]))
    spared = sorted({_structure(name) for name in known} - set(affected))
    order = []
    while spared:
        order += affected[:1] + spared[:3]
        affected, spared = affected[1:], spared[3:]
    kept = set([f"{side} {structure}" for structure in order for side in _SIDES][:n_regions])
    return [*(name for name in known if name in kept), *extra][:n_regions]


@cache
def _millilitres() -> dict[str, float]:
    """The size of each of CerebrA's regions."""
    atlas = load_atlas("cerebra")
    voxels = np.bincount(atlas.positions[::2, ::2, ::2].ravel())[1:]
    return dict(zip(atlas.names, 8 * voxels / 1000, strict=True))


def _structure(region: str) -> str:
    return region.partition(" ")[2]


def _loadings(regions: list[str], n_modalities: int, rng: np.random.Generator) -> sparse.csr_array:
    """Unit-variance features that share a common, a network and a left-right factor."""
    n_features = len(regions) * n_modalities
    modality = np.repeat(np.arange(n_modalities), len(regions))
    pair = np.tile(
        np.unique([_structure(r) for r in regions], return_inverse=True)[1], n_modalities
    )
    network = rng.integers(_N_NETWORKS, size=pair.max() + 1)[pair]
    common = rng.uniform(0.3, 0.55, size=pair.max() + 1)[pair]
    factors_and_shares = [
        (np.zeros(n_features, dtype=int), 0.4 * common),
        (modality, 0.6 * common),
        (network * n_modalities + modality, 0.2 * (1 - common)),
        (pair, 0.1 * (1 - common)),
        (pair * n_modalities + modality, 0.3 * (1 - common)),
        (np.arange(n_features), 0.4 * (1 - common)),
    ]
    blocks = [
        sparse.csr_array((np.sqrt(share), (np.arange(n_features), factor)))
        for factor, share in factors_and_shares
    ]
    return sparse.hstack(blocks, format="csr")


def _decline(regions: list[str], modality: str) -> NDArray[np.float64]:
    """Each stage's change from NC, in any unit."""
    onset, loss = np.transpose(
        [_ONSET_AND_LOSS[modality].get(_structure(region), (0.0, 0.0)) for region in regions]
    )
    loss = loss * [_RIGHT_LOSS if region.startswith("Right") else 1.0 for region in regions]
    return -loss * np.clip((_DISEASE_TIME[:, None] - onset) / _DURATION, 0, 1)


def _discriminant(loadings: sparse.csr_array, change: NDArray[np.float64]) -> NDArray[np.float64]:
    """The inverse covariance times `change`, without forming the covariance."""
    size = len(change)
    covariance = LinearOperator((size, size), lambda v: loadings @ (loadings.T @ v), dtype=float)
    return cg(covariance, change, rtol=1e-12)[0]


@lru_cache(maxsize=16)
def make_population(
    n_regions: int, modalities: tuple[str, ...], scenario: str, best_auc: float
) -> Population:
    """Build the population in which the best sMCI-vs-pMCI classifier has the given AUC."""
    rng = np.random.default_rng(0)
    regions = _region_names(n_regions)
    names = regions
    if modalities != ("gm",):
        names = [feature_name(modality, region) for modality in modalities for region in regions]
    loadings = _loadings(regions, len(modalities), rng)

    means = np.hstack([_decline(regions, modality) for modality in modalities])
    direction = _discriminant(loadings, means[2] - means[1])
    # Two Gaussians at the Mahalanobis distance d are told apart with an AUC of Φ(d / √2).
    scale = np.sqrt(2) * ndtri(best_auc) / np.sqrt(direction @ (means[2] - means[1]))
    outer = [0, -1]
    middle = (means[1] + means[2]) / 2
    if scenario == "target-only":
        means[outer] = middle
    elif scenario == "reversed":
        means[outer] = means[outer[::-1]]
    elif scenario == "useless":
        # A change of the same size in other regions, orthogonal to the target's discriminant.
        unrelated = rng.permutation(means[-1])
        change = means[2] - means[1]
        unrelated -= change * (unrelated @ direction) / (change @ direction)
        means[outer] = middle + np.outer([-0.5, 0.5], unrelated)
    elif scenario == "noise":
        scale = 0.0
    sizes = [
        _millilitres().get(region, 5.0) if one == "gm" else 1.0
        for one in modalities
        for region in regions
    ]
    return Population(tuple(names), scale * means, loadings, scale * direction, np.array(sizes))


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
        have several scans). Grey matter is in mL, and PET is 1 in a healthy region. With PET, the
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
    missing: Mapping[str, float] | None = None,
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
    modalities : str or list of str, default="gm"
        Any of ``"gm"``, ``"fdg"``, ``"amyloid"`` and ``"tau"``. The first two fall with the
        disease and the others rise, in different, overlapping sets of regions.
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
    missing : dict, optional
        By modality, the share of scans in which its columns are NaN, such as ``{"tau": 0.5}``.
        One modality must stay complete.
    missing_fdg : float, default=0
        Short for ``missing={"fdg": ...}``.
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
    if not modalities or len(_ONSET_AND_LOSS.keys() & modalities) < len(modalities):
        raise ValueError(f"modalities is {modalities}: choose from {', '.join(_ONSET_AND_LOSS)}.")
    missing = ({"fdg": missing_fdg} if missing_fdg else {}) | dict(missing or {})
    if not (missing.keys() < set(modalities) and all(0 <= p <= 1 for p in missing.values())):
        raise ValueError(f"missing is {missing}: give shares for some of {modalities}, not all.")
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
    check_scalar(n_sites, "n_sites", Integral, min_val=1)
    check_scalar(random_state, "random_state", Integral, min_val=0)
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
    for modality, share in missing.items():
        columns = np.repeat(modalities, n_regions) == modality
        values[np.ix_(rng.random(len(scans)) < share, columns)] = np.nan

    participants = _participants_table(scans, random_state)
    conversion = pd.Series(months, participants.index[first].droplevel("session_id"), name="months")
    if max_visits == 1 and not converters:
        participants = participants.droplevel("session_id")
    names = pd.Index(population.names)
    return SimulatedCohort(
        X=pd.DataFrame(
            population.sizes * (1 + _RELATIVE_SD * values),
            index=participants.index,
            columns=names,
        ),
        participants=participants,
        effect=pd.Series(population.means[2] - population.means[1], index=names),
        direction=pd.Series(population.direction / _RELATIVE_SD / population.sizes, index=names),
        best_auc=0.5 if scenario == "noise" else best_auc,
        modalities=modalities,
        conversion=conversion,
        healthy=pd.Series(population.sizes, index=names),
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


_BASELINE = {"NC": 0, "sMCI": 1, "pMCI": 1, "AD": 2}
_MAX_VISITS = 1000


def make_visits(
    cohort: SimulatedCohort,
    *,
    months: float = 60,
    interval: float = 6,
    drop_out: float = 0.15,
    random_state: int = 0,
) -> pd.DataFrame:
    """Follow a simulated cohort, and note each person's diagnosis at each visit.

    Parameters
    ----------
    cohort : SimulatedCohort
        From `make_cohort`. Its ``conversion`` says when each person truly converts.
    months : float, default=60
        The length of the study.
    interval : float, default=6
        Months between visits. Each may be up to a sixth of that early or late.
    drop_out : float, default=0.15
        The share of people who leave in a year, whatever their health.
    random_state : int, default=0
        Seeds the visits' days and the drop-out.

    Returns
    -------
    DataFrame
        A row per visit, for `nimdtl.cohort.label_progression`: ``participant_id``, ``month``,
        ``DX`` (CN, MCI or AD), and the person's age, sex, head size and site at baseline.

    Examples
    --------
    >>> from nimdtl.cohort import label_progression
    >>> from nimdtl.datasets import make_cohort, make_visits
    >>> labels = label_progression(make_visits(make_cohort(10, n_regions=4)))
    >>> labels["baseline"].value_counts().sort_index().to_dict()
    {'AD': 10, 'CN': 10, 'MCI': 20}
    """
    check_scalar(months, "months", Real, min_val=0, include_boundaries="neither")
    check_scalar(interval, "interval", Real, min_val=months / _MAX_VISITS, max_val=months)
    check_scalar(drop_out, "drop_out", Real, min_val=0, max_val=1, include_boundaries="left")
    check_scalar(random_state, "random_state", Integral, min_val=0)
    people = cohort.participants.groupby(level="participant_id", sort=False).first()
    # A separate random stream, so that drop-out is independent of the scans at equal seeds.
    rng = np.random.default_rng([random_state, 2])
    planned = interval * np.arange(months // interval + 1)
    when = planned + (planned > 0) * interval / 6 * rng.uniform(-1, 1, (len(people), planned.size))
    attends = rng.random((len(people), 1)) < (1 - drop_out) ** (planned / 12)
    person, visit = np.nonzero(attends)
    month = when[person, visit].round(1)
    state = people["diagnosis"].map(_BASELINE).to_numpy()[person]
    state = state + (month >= cohort.conversion[people.index].to_numpy()[person])
    visits = people.drop(columns="diagnosis").iloc[person].reset_index()
    visits.insert(1, "month", month)
    visits.insert(2, "DX", np.take(["CN", "MCI", "AD"], state))
    return visits
