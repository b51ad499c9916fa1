"""Which items of TRIPOD+AI a report covers, and which are left to the authors."""

from typing import Any

import pandas as pd

from nimdtl._results import Results
from nimdtl.report._people import quality_table

TRIPOD_AI = (
    "Collins et al. (2024). TRIPOD+AI statement: updated guidance for reporting clinical "
    "prediction models that use regression or machine learning methods. BMJ 385:e078378."
)


def checklist_section(result: Results) -> dict[str, Any]:
    """All 27 items, by their numbers in the statement, as they stand for this run."""
    settings, months = result.settings, result.follow_up.dropna(axis=1, how="all")
    timed = result.task.is_timed
    has_horizon = "horizon_months" in months and not timed
    followed = timed or "months_followed" in months
    outcome = "People: the time to conversion" if timed else "Methods: the classes"
    imbalance = "" if timed else "Methods: the prevalence behind each risk"
    by_group, by_site = not result.subgroups.empty, settings["site"] is not None
    external = settings["protocol"] == "external"
    # Each item: its number, its topic, what the page gives, and what it cannot know.
    items = [
        ("1, 2", "Title and abstract", "", "Both"),
        ("3, 4", "Background and aims", "", "Intended use and users, known inequalities, aims"),
        ("5", "Sources of data", "", "Where the data come from, and their dates"),
        ("6", "Participants", "", "Setting, centres, eligibility and treatments"),
        (
            "7",
            "Preparing the data",
            "People: scan quality" * (not quality_table(result).empty),
            "Scanners, preprocessing and visual checks",
        ),
        (
            "8",
            "Outcome",
            "People: its definition and horizon" if has_horizon else outcome,
            ("" if has_horizon else "Its definition and any horizon. ")
            + "Who made the diagnoses, how, and whether they saw the scans",
        ),
        ("9", "Predictors", "Methods: the features", "Why these, and when they were measured"),
        ("10", "Sample size", "", "Why this many people are enough"),
        ("11", "Missing data", "People: the amount and its handling", "Why data are missing"),
        ("12", "Analysis", "Methods: splits, models and measures", "Why these models"),
        ("13", "Class imbalance", imbalance, "Any resampling"),
        ("14", "Fairness", "", "Anything done to make the model fair"),
        ("15", "Model output", "Methods: risks and thresholds", "Why a threshold suits its use"),
        (
            "16",
            "Training and test data",
            "People: the two cohorts side by side" if external else "Methods: one cohort, split",
            "Differences in setting, eligibility and measurement" if external else "",
        ),
        ("17", "Ethics", "", "Approval and consent"),
        (
            "18",
            "Open science",
            "Methods: software and seed",
            "Funding, interests, protocol, registration, and access to data and code",
        ),
        ("19", "Patient involvement", "", "Any, or that there was none"),
        (
            "20",
            "Flow and characteristics",
            "People: diagram and table" + ", follow-up" * followed,
            "Dates, treatments and other demographics" + "; follow-up" * (not followed),
        ),
        ("21", "Numbers analysed", "People: diagram; folds.tsv", ""),
        ("22", "The full model", "", "A model file, from “nimdtl fit”, and its terms of use"),
        (
            "23",
            "Performance",
            "Estimates with intervals" + ", by subgroup" * by_group + " and site" * by_site,
            "" if by_group else "Results by sex and other key groups",
        ),
        ("24", "Model updating", "", "Any recalibration or update, and its results"),
        ("25 to 27", "Discussion", "", "Interpretation, limitations and use in care"),
    ]
    table = pd.DataFrame(items, columns=["Item", "Topic", "On this page", "Authors must add"])
    return {"table": table.replace("", "–"), "reference": TRIPOD_AI}
