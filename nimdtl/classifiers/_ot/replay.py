"""A fitted transport model's training rows, before and after transport."""

from typing import Any

import numpy as np

from nimdtl._utils.types import Floats
from nimdtl.classifiers._ot.classifier import OTTransferClassifier
from nimdtl.classifiers._ot.coupling import Distribution, domain_measures
from nimdtl.domains import Domains


def replay_transport(
    model: OTTransferClassifier, X: Any, y: Any, groups: Any, max_rows: int
) -> tuple[Distribution, Distribution, Floats]:
    """Solve the plans again, since a fitted model keeps no subject.

    Returns the target and the auxiliary domain in z-scores, and the rows of both, the target's
    first, after transport and averaged over the model's candidates. Beyond about `max_rows`, the
    same share of each diagnosis is used.
    """
    features = model._read_features(X)
    if len(features) != len(y):
        raise ValueError(f"X has {len(features)} rows and y has {len(y)}. Give one of each.")
    domains = Domains.build(y, model.target_, model.stages_, model.auxiliary_, groups)
    stride = -(-len(features) // max_rows)
    rows = np.concatenate(
        [np.flatnonzero(domains.label == label)[::stride] for label in range(len(domains.labels))]
    )
    Z = model.representation_.transform(features[rows])[:, model.support_]
    target, auxiliary = domain_measures(Z, domains.take(rows))
    shares = model.candidates_.groupby(["class_cost", "strength"], dropna=False)["share"].sum()
    results = model._transport(model.support_, target, auxiliary, np.array(shares.index.tolist()))
    return target, auxiliary, np.average([moved for _, moved in results], axis=0, weights=shares)
