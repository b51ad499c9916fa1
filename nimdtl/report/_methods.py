"""A methods paragraph and its references, from the settings that were used."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features import UNKNOWN, measure_named, region_sets, structure_of
from nimdtl._results import ADDED_VALUE, N_PERMUTATIONS, Results
from nimdtl._utils.feature_names import split_feature
from nimdtl.plotting import Effects, side_names
from nimdtl.report._people import LEFT_OUT, flow_steps, outcome_definition
from nimdtl.report._wording import (
    clinical_columns,
    count,
    distinct_tests,
    lead_model,
    listing,
    mapped_model,
    measure_name,
    rows_tested,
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
KLUNK = (
    "Klunk et al. (2015). The Centiloid Project: standardizing quantitative amyloid plaque "
    "estimation by PET. Alzheimer's & Dementia 11:1–15."
)
FREEDMAN = (
    "Freedman and Lane (1983). A nonstochastic interpretation of reported significance levels. "
    "Journal of Business & Economic Statistics 1:292–298."
)
# A measure's `source` is how one of these begins.
SIGNATURES = (
    "Frisoni et al. (2010). The clinical use of structural MRI in Alzheimer disease. Nature "
    "Reviews Neurology 6:67–77.",
    "Jack et al. (2017). Defining imaging biomarker cut points for brain aging and Alzheimer's "
    "disease. Alzheimer's & Dementia 13:205–216.",
    "Landau et al. (2011). Associations between cognitive, functional, and FDG-PET measures of "
    "decline in AD and MCI. Neurobiology of Aging 32:1207–1218.",
    "Landau et al. (2013). Amyloid-β imaging with Pittsburgh compound B and florbetapir: comparing "
    "radiotracers and quantification methods. Journal of Nuclear Medicine 54:70–77.",
)
VICKERS = (
    "Vickers and Elkin (2006). Decision curve analysis: a novel method for evaluating prediction "
    "models. Medical Decision Making 26:565–574."
)
SCIKIT_LEARN = (
    "Pedregosa et al. (2011). Scikit-learn: machine learning in Python. Journal of Machine "
    "Learning Research 12:2825–2830."
)
_REGIONS_NAMED = 8


class Methods:
    """The `paragraphs`, whose numbers in brackets point into `references`."""

    def __init__(self, result: Results) -> None:
        self._result, self._settings = result, result.settings
        self.references: list[str] = []
        self._is_timed = result.task.is_timed
        groups = (
            (self._cohort(), self._task(), outcome_definition(result)),
            (self._features(), self._adjustment(), self._representation(), self._signature()),
            (self._models(), self._protocol()),
            (self._measure(), self._output(), self._tests(), self._added_value()),
            (self._permutations(), self._maps(), self._software()),
        )
        self.paragraphs = [" ".join(filter(None, sentences)) for sentences in groups]

    def _cite(self, *references: str) -> str:
        self.references += [one for one in references if one not in self.references]
        numbers = [str(self.references.index(one) + 1) for one in references]
        return f" [{', '.join(numbers)}]" if numbers else ""

    def _cohort(self) -> str:
        result, task = self._result, self._result.task
        own = result.cohort[~result.cohort["external"]]
        people = own.groupby("diagnosis")["participant_id"].nunique()
        order = [label for stage in task.stages or () for label in stage if label in people]
        sizes = listing(f"{task.name((k,))} ({people[k]:,})" for k in order or people.index)
        kind = "simulated cohort" if self._settings.get("simulated") else "cohort"
        text = f"The {kind} had {size_of(own)}, with the diagnoses {sizes}"
        text += ", in order of severity." if len(order) > 2 else "."
        for step in flow_steps(result):
            if step.title.startswith(LEFT_OUT):
                reasons = "; ".join(f"{reason}: {n:,}" for reason, n in step.counts.items())
                text += f" Another {count(sum(step.counts.values()), 'was', 'were')} excluded"
                text += f" ({reasons})."
        if n_joined := sum(result.look_alikes.get("joined", ())):
            text += (
                f" {count(n_joined, 'scan was', 'scans were')} so like that of another id that the "
                "two were held out together, as possibly of one person."
            )
        return text

    def _task(self) -> str:
        result, (negative, positive) = self._result, side_names(self._result)
        own = result.cohort[~result.cohort["external"]]
        size = size_of(own[own["side"] != 0])
        rest = " The others could serve in training only." if (own["side"] == 0).any() else ""
        if not self._is_timed:
            task = f"distinguish {positive} (positive) from {negative}"
            return f"The task was to {task}, in {size}.{rest}"
        at_risk, events = result.task.diagnoses, rows_tested(result)["event"]
        text = (
            f"The task was to predict the time to conversion from the baseline scan, in the {size} "
            f"with {result.task.name(at_risk)} who were followed. Of those tested, "
            f"{events.sum():,} converted.{rest}"
        )
        if n_unseen := (own["diagnosis"].isin(at_risk) & (own["side"] == 0)).sum():
            text += f" They include {n_unseen:,} who had no later visit."
        return text

    def _region_sets(self) -> dict[tuple[str, str], list[Any]]:
        """The columns of the first model that reads regions, by modality and measure."""
        if self._result.regions.empty:
            return {}
        columns, model = Effects.of(self._result).table.index, self._brain_model
        known = self._result.provenance.measures
        if hasattr(model, "measures_"):
            known = dict(zip(model.columns_in_ or columns, model.measures_, strict=False))
        found = region_sets(list(columns), [known.get(name, UNKNOWN) for name in columns])
        return {key: list(columns[places]) for key, places in found.items()}

    @property
    def _brain_model(self) -> Any:
        result = self._result
        return result.estimators[mapped_model(result)] if len(result.regions) else None

    def _atlas(self, name: str) -> str:
        if name == "cerebra":
            return f"the CerebrA atlas{self._cite(CEREBRA)}"
        return "a custom atlas" if name == "custom" else f"the atlas “{name}”"

    def _features(self) -> str:
        result, kinds = self._result, []
        for (modality, measure), columns in self._region_sets().items():
            masker = Effects.of(result).masker_of(modality)
            title = measure_named(measure).title or (
                "an unstated measure" if measure == UNKNOWN else measure
            )
            makings = result.provenance.making
            making = makings.get(modality) if modality else next(iter(makings.values()), None)
            is_grey = making and making.modality == "gm" and "volume" in measure
            text = f"{'grey-matter ' if is_grey else ''}{title} in {count(len(columns), 'region')}"
            details = []
            if making and making.modality:
                details = [f"scans: {replace(making, reference=None) if masker else making}"]
            if masker is None:
                names = f" ({listing(columns)})" if len(columns) <= _REGIONS_NAMED else ""
                text += f"{names}, read from a table"
            else:
                text += f" of {self._atlas(masker.atlas_.name)}"
                how = masker.describe_measure()
                if measure == "relative volume":
                    how = f"In {measure_named(measure).unit}"
                details.insert(0, how + self._cite(KLUNK) if "whole cerebellum" in how else how)
            kinds.append(f"{text} ({'; '.join(details)})" if details else text)
        if clinical := clinical_columns(result):
            kinds.append(f"{listing(clinical.values())}, as clinical data")
        text = (
            f"The features of “{lead_model(result)}” were {'; and '.join(kinds)}." if kinds else ""
        )
        own = result.features[~result.cohort["external"].to_numpy()]
        if gaps := int(own.isna().any(axis=1).sum()):
            text += (
                f" Scans with missing or impossible values ({gaps:,}) were kept, and those values "
                "were imputed from the other features within each fold."
            )
        return text

    def _adjustment(self) -> str:
        settings, steps = self._settings, []
        if site := settings["site"]:
            among = "the training sites" if settings["sites"]["n_unharmonised"] else "sites"
            steps.append(f"differences between {among} (“{site}”) were removed by ComBat")
            steps[-1] += self._cite(COMBAT)
        if confounds := settings["confounds"]:
            steps.append(
                f"the linear effects of {listing(confounds)} were regressed out of each feature"
            )
        if not steps:
            return "No adjustment was made for age, sex, head size or site."
        text = (
            f"First, {', and '.join(steps)}. These effects were estimated in each training set, "
            "allowing for the diagnosis, and removed from test scans without it."
        )
        if site and (n_new := settings["sites"]["n_unharmonised"]):
            text += (
                f" The scans of {count(n_new, 'person', 'people')} were tested without "
                "harmonisation, because their site was not in training."
            )
        return text

    def _representation(self) -> str:
        """What the model did to its features."""
        if not hasattr(model := self._brain_model, "representation_"):
            return ""
        measures, scaled = np.array(model.measures_), model.representation_

        def titles(columns: Any) -> str:
            names = dict.fromkeys(measures[columns])
            return listing(measure_named(name).title or "the other values" for name in names)

        logged = titles(scaled.logged) if scaled.logged.any() else ""
        steps = [f"{logged} values were log-transformed"] if logged else []
        for level, removed in zip(scaled.levels, scaled.removed, strict=True):
            steps.append(
                f"a share of each scan's overall {titles(level != 0)} (its inverse-variance "
                "weighted mean over regions) was subtracted from every region, "
                f"{np.max(removed * scaled.scaling.scale):.0%} in the final fit"
            )
        when = "Then" if self._settings["confounds"] or self._settings["site"] else "For the model,"
        return f"{when} {'; '.join([*steps, 'all features were z-scored'])}."

    def _signature(self) -> str:
        used = Counter(getattr(one, "signature_", None) for one in self._result.estimators.values())
        if not used["alzheimer"]:
            return "The signature was one that the analyst gave." if used["custom"] else ""
        parts, anatomy = [], self._result.provenance.anatomy
        for (_, name), columns in self._region_sets().items():
            measure, present = (
                measure_named(name),
                {structure_of(anatomy.get(k, k)) for k in columns},
            )
            present |= {one.split()[0] for one in present if one.startswith("cerebellum")}
            lower, higher, spared = (
                [one for one in listed if one in present]
                for listed in (measure.lower, measure.higher, measure.spared)
            )
            if lower or higher:
                cited = self._cite(*(one for one in SIGNATURES if one.startswith(measure.source)))
                side, base = "lower" if lower else "higher", ""
                if spared:
                    base = f", relative to {listing(spared)}"
                parts.append(f"{side} {measure.title} in {listing(lower or higher)}{base}{cited}")
        return (
            "The Alzheimer's signature was a fixed, equally weighted score, adapted from the "
            f"literature and not fitted: {'; '.join(dict.fromkeys(parts))}."
        )

    def _models(self) -> str:
        without = self._settings["without_modality"]
        main, *others = (
            f"“{name}”, {role.description}{self._cite(*role.references)}"
            for name, role in self._result.roles.items()
            if name not in without.values()
        )
        text = f"The main model was {main}."
        if others:
            text += f" It was compared with: {'; '.join(others)}."
        if without:
            text += " It was also fitted without each modality in turn."
        return text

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
            repeats += " with new partitions"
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
        is_folded = self._settings["n_folds"] > 1
        name = "Harrell's C-index" if self._is_timed else "the area under the ROC curve (AUC)"
        text = f"Discrimination was measured by {name}"
        if is_folded:
            text += ", over pairs of people from the same test fold"
        if is_folded and self._is_timed:
            text += "; pairs of two converters were weighted to match their share in the cohort"
        text += ". The 95% confidence intervals are Wilson score intervals, with an effective "
        text += "sample size from person-level variances"
        if not self._is_timed:
            text += f" (DeLong's{self._cite(DELONG)} for the AUC)"
        if is_folded:
            text += ", widened by a jackknife estimate of the effect of overlapping training sets"
        return f"{text}."

    def _tests(self) -> str:
        tests = distinct_tests(self._result)
        tests = tests[tests["family"] != ADDED_VALUE]
        if tests.empty:
            return ""
        text = "Models were compared by two-sided paired z tests with the same variances."
        for test in tests[tests["family"] == "main"].itertuples():
            text += (
                f" The comparison of “{test.model_a}” and “{test.model_b}” was primary (the "
                "software's default), and was not corrected for multiple testing."
            )
        sizes = tests["family"].value_counts()
        if corrected := [f"among the {n} {name} tests" for name, n in sizes.items() if n > 1]:
            text += f" Holm's correction{self._cite(HOLM)} was applied {listing(corrected)}."
        return text

    def _added_value(self) -> str:
        if not (names := self._settings["added_value"]):
            return ""
        tested = (
            "The brain's score in the external cohort was"
            if self._settings["protocol"] == "external"
            else "Three summaries of the regions (a ridge regression, any signature, and their "
            "change with stage in the people outside the target) were jointly"
        )
        columns = listing(dict.fromkeys(split_feature(name)[1] for name in names["columns"]))
        site, within = (" and the site", " within sites") if self._settings["site"] else ("", "")
        return (
            f"The added value of imaging was the {measure_name(self._result)} of “{names['both']}” "
            f"minus that of “{names['clinical']}”, whose covariates were {columns}. {tested} "
            f"tested for an association with the residuals of the outcome on the covariates{site}, "
            "using the first scan of each person with complete data, by "
            f"{N_PERMUTATIONS:,} permutations{within}{self._cite(FREEDMAN)}; the one-sided "
            f"p-value was doubled. {'Hazard' if self._is_timed else 'Odds'} ratios are from "
            f"“{names['both']}”, refitted once, with a weak ridge penalty and Wald intervals."
        )

    def _permutations(self) -> str:
        if not (n_runs := self._settings["n_permutations"]):
            return ""
        return (
            f"To test against chance, the analysis was rerun {count(n_runs, 'time')} with the "
            "target's diagnoses shuffled among its people"
            f"{' within each site' if self._settings['site'] else ''}."
        )

    def _over_time(self) -> str:
        text = (
            "Proportional hazards were assumed, with Efron's method for ties. For the Kaplan–Meier "
            "curves, people were grouped by the percentile of their held-out score."
        )
        if months := [f"{month:g}" for month in self._settings["months"]]:
            text += (
                f" At {listing(months)} months, the cumulative/dynamic AUC, the Brier score and "
                "the observed share of conversions used inverse probability of censoring weights."
            )
        return text

    def _output(self) -> str:
        if self._is_timed:
            return self._over_time()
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
        groups = "converters and the others" if self._is_timed else "the classes"
        named = {"the confounds": self._settings["confounds"], "the site": self._settings["site"]}
        terms = listing(["the group", *(name for name in named if named[name])])
        return (
            f"Each region's standardised difference between {groups} came from a regression on "
            f"{terms}, with one mean per person and robust (HC2) errors, and p-values "
            "were corrected for the false discovery rate (Benjamini–Hochberg). Activation "
            f"patterns{self._cite(HAUFE)} are those of the model refitted on the whole cohort."
        )

    def _software(self) -> str:
        versions = self._settings["versions"]
        return (
            f"The analysis used nimdtl {versions['nimdtl']} and scikit-learn "
            f"{versions['scikit-learn']}{self._cite(SCIKIT_LEARN)}, with the seed "
            f"{self._settings['random_state']}."
        )
