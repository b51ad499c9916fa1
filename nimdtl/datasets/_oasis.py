"""OASIS-1's public tissue maps as a staged cohort."""

import os
from pathlib import Path

import pandas as pd
from sklearn.utils import Bunch

_COLUMNS = {"cdr": "diagnosis", "age": "age", "mf": "sex", "etiv": "icv", "mmse": "mmse"}


def fetch_oasis(
    *, min_age: float = 60, data_dir: str | os.PathLike[str] | None = None, verbose: int = 1
) -> Bunch:
    """Download OASIS-1's modulated tissue maps through nilearn, staged by dementia rating.

    Using the data means accepting OASIS's data usage agreement, which comes with them.

    Parameters
    ----------
    min_age : float, default=60
        Younger people are left out. All patients are 60 or older, so with younger controls a
        model would learn age. People without a rating are always left out.
    data_dir : path, optional
        Where the download is kept. By default nilearn's data folder.
    verbose : int, default=1
        0 silences the download.

    Returns
    -------
    Bunch
        - ``participants``: a DataFrame indexed by ``participant_id``, with ``diagnosis`` (the
          Clinical Dementia Rating: 0, 0.5, 1 or 2), ``age``, ``sex``, ``icv`` (mL), ``mmse``,
          and the paths ``gm`` and ``wm``.
        - ``target``: ``(0, 0.5)``, no dementia against very mild dementia.
        - ``stages``: ``(0, 0.5, (1, 2))``.
        - ``data_usage_agreement``: its path.

    References
    ----------
    Marcus, D. S. et al. (2007). Open Access Series of Imaging Studies (OASIS): cross-sectional MRI
    data in young, middle aged, nondemented, and demented older adults. Journal of Cognitive
    Neuroscience, 19, 1498-1507.

    Examples
    --------
    >>> from nimdtl import StageTransferDecoder
    >>> from nimdtl.datasets import fetch_oasis
    >>> oasis = fetch_oasis()  # doctest: +SKIP
    >>> decoder = StageTransferDecoder(target=oasis.target, stages=oasis.stages)  # doctest: +SKIP
    >>> decoder.fit(oasis.participants["gm"], oasis.participants["diagnosis"])  # doctest: +SKIP
    """
    from nilearn.datasets import fetch_oasis_vbm

    oasis = fetch_oasis_vbm(data_dir=data_dir, verbose=verbose)
    # nilearn gives the table in its file's order, and the maps in their own.
    maps = {"gm": oasis.gray_matter_maps, "wm": oasis.white_matter_maps}
    paths = pd.DataFrame({key: {Path(p).parent.name: str(p) for p in maps[key]} for key in maps})
    people = oasis.ext_vars.set_index("id")[list(_COLUMNS)].rename(columns=_COLUMNS)
    people = people[people["diagnosis"].notna() & (people["age"] >= min_age)]
    return Bunch(
        participants=people.join(paths).sort_index().rename_axis("participant_id"),
        target=(0.0, 0.5),
        stages=(0.0, 0.5, (1.0, 2.0)),
        data_usage_agreement=oasis.data_usage_agreement,
    )
