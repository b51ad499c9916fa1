"""A methods paragraph and its references, from the settings that were used."""

import pandas as pd

from nimdtl._results import Results
from nimdtl._utils.feature_names import modality_columns
from nimdtl.plotting import Effects, side_names
from nimdtl.report._people import outcome_definition
from nimdtl.report._wording import (
    clinical_columns,
    count,
    distinct_tests,
    lead_model,
    listing,
    size_of,
)

CEREBRA = (
    "Manera et al. (2020). CerebrA, registration and manual label correction of Mindboggle-101 "
    "atlas for MNI-ICBM152 template. Scientific Data 7:237."
)
COMBAT = (
    "Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data "
    "using empirical Bayes methods. Biostatistics 8:118–127."
)
DELONG = (
    "DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more correlated "
    "receiver operating characteristic curves: a nonparametric approach. Biometrics 44:837–845."
)
HOLM = (
    "Holm (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal "
    "of Statistics 6:65–70."
)
HAUFE = (
    "Haufe et al. (2014). On the interpretation of weight vectors of linear models in "
    "multivariate neuroimaging. NeuroImage 87:96–110."
)
SIGNATURE = (
    "Frisoni et al. (2010). The clinical use of structural MRI in Alzheimer disease. Nature "
    "Reviews Neurology 6:67–77.",
    "Jack et al. (2017). Defining imaging biomarker cut points for brain aging and Alzheimer's "
    "disease. Alzheimer's & Dementia 13:205–216.",
    "Landau et al. (2011). Associations between cognitive, functional, and FDG-PET measures of "
    "decline in AD and MCI. Neurobiology of Aging 32:1207–1218.",
)
VICKERS = (
    "Vickers and Elkin (2006). Decision curve analysis: a novel method for evaluating prediction "
    "models. Medical Decision Making 26:565–574."
)
SCIKIT_LEARN = (
    "Pedregosa et al. (2011). Scikit-learn: machine learning in Python. Journal of Machine "
    "Learning Research 12:2825–2830."
)


class Methods:
    """The `paragraphs`, whose numbers in brackets point into `references`."""

    _PAIRED_TESTS = "AUCs were compared by two-sided paired DeLong tests"

    def __init__(self, result: Results) -> None:
        self._result, self._settings = result, result.settings
        self.references: list[str] = []
        groups = (
            (self._cohort(), outcome_definition(result), self._features(), self._adjustment()),
            (self._models(), self._representation()),
            (self._protocol(), self._statistics()),
            (self._output(), self._maps(), self._software()),
        )
        self.paragraphs = [" ".join(filter(None, sentences)) for sentences in groups]

    def _cite(self, *references: str) -> str:
        self.references += [one for one in references if one not in self.references]
        numbers = [str(self.references.index(one) + 1) for one in references]
        return f" [{', '.join(numbers)}]" if numbers else ""

    def _cohort(self) -> str:
        own = self._result.cohort[~self._result.cohort["external"]]
        kind = "simulated cohort" if self._settings.get("simulated") else "cohort"
        text = f"The {kind} had {size_of(own)}. {self._task(own)}"
        task = self._result.task
        if task.stages and len(task.stages) > 2:
            text += f" From healthy to ill, the stages were {listing(map(task.name, task.stages))}."
        return text

    def _task(self, own: pd.DataFrame) -> str:
        negative, positive = side_names(self._result)
        return (
            f"The task was to distinguish {positive} (positive) from {negative}, in "
            f"{size_of(own[own['side'] != 0])}."
        )

    def _features(self) -> str:
        result = self._result
        effects = Effects.of(result) if len(result.regions) else None
        columns = result.regions["region"][result.regions["model"] == lead_model(result)].tolist()
        kinds, makings = [], result.provenance.making
        for modality, places in modality_columns(columns, len(columns)).items():
            masker = None if effects is None else effects.masker_of(modality)
            if masker is None:
                kinds.append(count(len(places), f"{modality} column".strip()) + " of a table")
                continue
            atlas, measure = masker.atlas_, masker.describe_measure()
            name = "a custom atlas" if atlas.name == "custom" else f"the atlas “{atlas.name}”"
            if atlas.name == "cerebra":
                name = f"the CerebrA atlas{self._cite(CEREBRA)}"
            measure = measure if measure[:2].isupper() else measure[0].lower() + measure[1:]
            making = makings.get(modality) if modality else next(iter(makings.values()), None)
            if making and making.measure == "relative volume":
                measure = f"tissue volume, in {making.unit}"
            if making and making.modality:
                measure += f" (scans: {making})"
            label = f" (“{modality}”)" if modality else ""
            kinds.append(f"{count(len(places), 'region')} of {name}, as {measure}{label}")
        if clinical := clinical_columns(result):
            kinds.append(f"{listing(clinical.values())} (clinical)")
        shared = all(
            result.inputs(name)[0] is result.features for name in result.regions["model"].unique()
        )
        whose = "" if shared else f" of “{lead_model(result)}”"
        text = f"The features{whose} were{':' * (len(kinds) > 1)} {'; '.join(kinds)}."
        own = result.features[~result.cohort["external"].to_numpy()]
        if gaps := int(own.isna().any(axis=1).sum()):
            text += (
                f" Scans with missing values ({gaps:,}) were kept, and imputed within each fold."
            )
        return text

    def _adjustment(self) -> str:
        settings, steps = self._settings, []
        if site := settings["site"]:
            among = "the training sites" if settings["sites"]["n_unharmonised"] else "sites"
            steps.append(f"differences between {among} (“{site}”) were removed by ComBat")
            steps[-1] += self._cite(COMBAT)
        if confounds := settings["confounds"]:
            steps.append(f"the linear effects of {listing(confounds)} were regressed out")
        if not steps:
            return ""
        text = f"Using estimates from each training set only, {', and '.join(steps)}."
        if site and (n_new := settings["sites"]["n_unharmonised"]):
            text += (
                f" The scans of {count(n_new, 'person', 'people')} were tested without "
                "harmonisation, because their site was not in training."
            )
        return text

    def _models(self) -> str:
        described = [
            f"“{name}”, {role.description}{self._cite(*role.references)}"
            for name, role in self._result.roles.items()
        ]
        start = "The model was" if len(described) == 1 else "The models were:"
        return f"{start} {'; '.join(described)}."

    def _representation(self) -> str:
        """What the first model did to the features, and where any signature came from."""
        models, lead, text = self._result.estimators, lead_model(self._result), []
        logged = getattr(models[lead], "logged_", None)
        if logged is not None and logged.any():
            text.append(f"“{lead}” log-transformed {count(logged.sum(), 'feature')}.")
        if any(getattr(model, "signature_", None) == "alzheimer" for model in models.values()):
            text.append(
                "The published signature gives equal weights to regions that were adapted from the "
                f"literature on volume, thickness and FDG uptake{self._cite(*SIGNATURE)}."
            )
        return " ".join(text)

    def _protocol(self) -> str:
        settings, cohort = self._settings, self._result.cohort
        protocol, n_repeats = settings["protocol"], settings["n_repeats"]
        if protocol == "external":
            tested = size_of(cohort[cohort["external"] & (cohort["side"] != 0)])
            return f"Models were fitted on this cohort, and tested once on {tested} of another."
        parts = "training, validation and test" if self._result.validation else "training and test"
        how = {
            "k-fold": f"by stratified {settings['cv']}-fold cross-validation",
            "hold-out": f"on a stratified {settings['cv']} split into {parts} people",
            "leave-one-site-out": f"on each of {settings['n_folds']} sites, left out in turn",
            "custom": f"on {count(settings['n_folds'], 'split')} that the analyst defined",
        }[protocol]
        repeats = f", repeated {n_repeats} times" if n_repeats > 1 else ""
        if settings["rotated"] and n_repeats > 1:
            repeats += " with different pairs of people in each test set"
        if n_untested := (settings["sites"] or {}).get("n_untested"):
            repeats += (
                f". Sites with only one of the classes could not be tested, so "
                f"{count(n_untested, 'person was', 'people were')} used only for training"
            )
        return (
            f"Models were tested {how}{repeats}. All scans of a test person were held out from "
            "training, whatever their diagnosis. All scaling, imputation, feature selection and "
            "tuning used the training set only."
        )

    def _measure(self) -> str:
        text = ""
        if self._settings["n_folds"] > 1:
            text += "The AUC was the proportion of concordant pairs of scans within a test set. "
        return text + (
            "The 95% confidence intervals account for repeated scans. For the AUC and the "
            "rates they are Wilson intervals, based on person-level variances "
            f"(DeLong's{self._cite(DELONG)} for the AUC)"
        )

    def _statistics(self) -> str:
        settings, text = self._settings, self._measure()
        if settings["n_folds"] > 1:
            text += ", widened by a jackknife estimate of the effect of overlapping training sets"
        text += "." + self._tests()
        if n_runs := settings["n_permutations"]:
            text += (
                f" For the permutation test, the analysis was rerun {count(n_runs, 'time')} with "
                f"the target's diagnoses shuffled among its people"
                f"{' within each site' * bool(settings['site'])}."
            )
        return text

    def _tests(self) -> str:
        tests = distinct_tests(self._result)
        if tests.empty:
            return ""
        text = f" {self._PAIRED_TESTS} with the same variance estimates."
        for test in tests[tests["family"] == "main"].itertuples():
            text += (
                f" The main comparison, of “{test.model_a}” and “{test.model_b}”, was specified "
                "before the run, and was not corrected for multiple testing."
            )
        sizes = tests["family"].value_counts().reindex(["secondary", "exploratory"])
        if corrected := [f"among the {n:.0f} {name} tests" for name, n in sizes.items() if n > 1]:
            text += f" Holm's correction{self._cite(HOLM)} was applied {listing(corrected)}."
        return text

    def _output(self) -> str:
        result, settings = self._result, self._settings
        lead = lead_model(result)
        prior = getattr(result.estimators[lead], "prior_", None)
        text = "Sensitivity and specificity were computed at each model's own threshold."
        if prior == 0.5 and pd.notna(result.summary.loc[lead, "brier"]):
            text += (
                f" “{lead}” gave a risk at equal class priors, and classified a scan as positive "
                "if that risk was above 0.5."
            )
        text += (
            f" The threshold for a specificity of {100 * settings['specificity']:.3g}% was chosen "
            "in training. Predictive values are for a prevalence of "
            f"{100 * settings['prevalence']:.3g}%."
        )
        if len(result.decision_curve):
            text += (
                " Calibration was assessed after adjusting each risk to the training set's "
                f"prevalence, and clinical utility by decision curve analysis"
                f"{self._cite(VICKERS)}."
            )
        return text

    def _maps(self) -> str:
        if self._result.regions.empty:
            return ""
        return (
            "Each region's difference between the classes was estimated from the cohort alone, "
            "without correction for the number of regions. "
            f"Regional weights and activation patterns{self._cite(HAUFE)} are those of the "
            "models refitted on the whole cohort."
        )

    def _software(self) -> str:
        versions = self._settings["versions"]
        return (
            f"The analysis used nimdtl {versions['nimdtl']} and scikit-learn "
            f"{versions['scikit-learn']}{self._cite(SCIKIT_LEARN)}, with the seed "
            f"{self._settings['random_state']}."
        )
