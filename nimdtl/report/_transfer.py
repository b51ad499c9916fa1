"""The report's section on what the models took from the other stages."""

from typing import Any

from nimdtl._results import Results
from nimdtl.report import _figures as figures


def _moved_share(name: str, model: Any) -> str:
    """How far a transport model moved its subjects."""
    strength, weight = model.strength_, model.auxiliary_weight_
    swapped = " A negative weight swaps the auxiliary classes: check the order of the stages."
    return (
        f"Fitted on the whole cohort, “{name}” moves subjects {strength:.0%} of the way between "
        f"the target and its auxiliary task, and gives an auxiliary subject {weight:.2f} times the "
        "weight of one in the target. Both are averages over the settings that it kept."
    ) + swapped * bool(weight < -0.5)


def _belief_in_stages(name: str, model: Any) -> str:
    """How sure a stage transfer model is that the other stages say something of the target."""
    posterior, chance = model.transfer_posterior_, model.transfer_probability_
    belief = "above 99%" if chance > 0.99 else "below 1%" if chance < 0.01 else f"{chance:.0%}"
    text = (
        f"Fitted on the whole cohort, “{name}” takes {model.transfer_:.0%} of "
        "its score from the pattern of decline across the other stages. The posterior probability "
        f"that this pattern also applies to the target is {belief}."
    )
    if posterior[posterior.index < 0].sum() > 0.5:
        text += " The pattern appears reversed in the target: check the order of the stages."
    return text


def transfer_section(result: Results) -> dict[str, Any]:
    """The first stage transfer model and the first transport model, if they transferred."""
    section: dict[str, Any] = {}
    for name, model in result.estimators.items():
        posterior = getattr(model, "transfer_posterior_", None)
        if "belief" not in section and posterior is not None and len(posterior) > 1:
            section |= {
                "belief": _belief_in_stages(name, model),
                "strength": figures.transfer(model),
            }
        if "moved" not in section and hasattr(model, "strength_") and model.auxiliary_:
            section["moved"] = _moved_share(name, model)
            section["transport"] = figures.transport(result, name)
    return section
