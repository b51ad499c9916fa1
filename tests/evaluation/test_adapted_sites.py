import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from nimdtl import adapt_model, compare
from nimdtl.datasets import make_cohort
from nimdtl.report._sections import adaptation_section

TARGET = ("sMCI", "pMCI")


def test_an_external_site_is_adapted_as_adapt_model_does_it():
    home, there = make_cohort(60, 8, converters=0.2), make_cohort(40, 8, random_state=1)
    X, y = there.X - 0.1 * np.sign(home.direction.abs().rank() - 4.5), there.y
    result = compare("pooled", home.X, home.y, target=TARGET, external=(X, y))
    table = result.adaptation.set_index("adaptation")
    assert table.loc["before", "auc"] == pytest.approx(result.summary.loc["pooled", "auc"])
    adapted, tested = adapt_model(result.models["pooled"], X[y == "NC"]), y.isin(TARGET)
    risk, positive = adapted.predict_risk(X[tested]), y[tested] == "pMCI"
    assert table.loc["after", "auc"] == pytest.approx(roc_auc_score(positive, risk))
    expected = balanced_accuracy_score(positive, risk > 0.5)
    assert table.loc["after", "balanced_accuracy"] == pytest.approx(expected)
    assert adaptation_section(result)["overall"][1].startswith(f"{expected:.2f}")


def test_controls_that_adapt_are_not_tested():
    study = make_cohort((75, 0, 0, 75), 6, max_visits=2)
    person = pd.factorize(study.groups)[0]
    rank = pd.Series(person).groupby(study.y.to_numpy()).rank(method="dense")
    X = study.X.assign(site=np.select([rank <= 40, rank <= 70], ["a", "b"], "c"))
    table = (result := compare("pooled", X, study.y, site="site", cv="site")).adaptation
    after = table[table["adaptation"] == "after"].set_index("site")
    counts = after[["n_controls", "n_negative", "n_positive"]].T.to_dict("list")
    assert counts == {"a": [20, 20, 40], "b": [15, 15, 30], "all sites": [35, 35, 70]}
    assert adaptation_section(result)["others"] == {"Fewer than 10 controls.": "c"}
    assert compare("pooled", X, study.y, site="site", cv=2).adaptation.empty
