"""The settings of a comparison as plain data, for ``run.json``."""

import datetime
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from nimdtl._features import Provenance
from nimdtl._utils.files import without_folder
from nimdtl.domains import Roles
from nimdtl.evaluation._candidates import Lineup
from nimdtl.evaluation._checkpoint import versions
from nimdtl.evaluation._folds import Setup
from nimdtl.evaluation._protocols import pairs_compared, site_record


def run_settings(setup: Setup, lineup: Lineup, roles: Roles, **more: Any) -> Any:
    """The `Settings` of a comparison, with `more` entries."""
    study, _, protocol, splits = setup
    return {
        "target": [list(side) for side in study.target],
        "stages": study.task.stages and [list(stage) for stage in study.task.stages],
        "protocol": protocol.name,
        "cv": protocol.cv,
        "n_repeats": protocol.n_repeats,
        "rotated": protocol.rotated,
        "pairs_compared": pairs_compared(splits, study),
        "sites": site_record(splits, study),
        "n_folds": len(splits),
        "random_state": protocol.seed,
        "confounds": list(roles.confounds),
        "site": roles.site,
        "clinical": list(roles.clinical),
        "identical": lineup.identical,
        "added_value": lineup.added_value,
        **more,
        "models": {one.name: settings_of(one.model) for one in lineup.candidates},
        "versions": dict(versions()),
    }


def settings_of(value: Any) -> Any:
    """An estimator's class and all its parameters as plain data, without folders or caches."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        parameters = value.get_params(deep=False)
        parameters.pop("memory", None)
        if isinstance(parameters.get("measure"), Provenance):
            parameters["measure"] = parameters["measure"].default
        return {"class": type(value).__name__} | settings_of(parameters)
    if isinstance(value, Mapping):
        return {str(key): settings_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [settings_of(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | os.PathLike):
        return without_folder(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, float | datetime.date):
        return str(value)
    return getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__
