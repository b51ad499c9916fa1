"""Painting a simulated cohort into NIfTI files."""

import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from nimdtl._records import write_table
from nimdtl._utils.feature_names import modality_of, without_modality
from nimdtl._utils.images import write_compressed
from nimdtl._utils.modalities import TRACERS
from nimdtl.atlases import Atlas, load_atlas
from nimdtl.datasets._tables import SimulatedCohort

# Each modality's file name, and the value of white matter where that of grey matter is 1.
_SCANS = {
    "gm": ("mwp1{}.nii.gz", 0),
    "fdg": ("{}_trc-18FFDG_pet.nii.gz", 0.25),
    "amyloid": ("{}_trc-18FAV45_pet.nii.gz", 1.8),
    "tau": ("{}_trc-18FAV1451_pet.nii.gz", 1.1),
}
_VOXEL_NOISE = 0.04
_TYPICAL_ACTIVITY = 10_000


def write_scans(
    cohort: SimulatedCohort, folder: str | os.PathLike[str], *, voxel_size: int = 4
) -> pd.DataFrame:
    """Write a simulated cohort as scans in MNI space, with a participants table.

    Each CerebrA region of nilearn's ICBM 152 tissue maps is multiplied by the scan's value in
    ``cohort.X``, and voxel noise is added. Grey matter is modulated, in ``gm/mwp1<id>.nii.gz``.
    PET is raw, with a scale of its own per scan, in ``fdg/<id>_trc-18FFDG_pet.nii.gz``, and
    likewise in ``amyloid/`` as florbetapir and in ``tau/`` as flortaucipir.

    Parameters
    ----------
    cohort : SimulatedCohort
        From `make_cohort`, with 102 regions at most.
    folder : path
        Where the scans and ``participants.tsv`` go. It must not hold a study already.
    voxel_size : int, default=4
        In mm, from 1 to 8.

    Returns
    -------
    DataFrame
        ``cohort.participants``, with a column of paths per modality (NaN for a missing scan).

    Examples
    --------
    >>> import tempfile
    >>> from nimdtl.datasets import make_cohort, write_scans
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     study = write_scans(make_cohort(2, modalities=("gm", "fdg")), folder)
    >>> study.columns.tolist()
    ['diagnosis', 'age', 'sex', 'icv', 'site', 'gm', 'fdg']
    """
    folder = Path(folder)
    if voxel_size not in range(1, 9):
        raise ValueError(f"voxel_size is {voxel_size!r}: give a whole number of mm, from 1 to 8.")
    for name in ("participants.tsv", *_SCANS):
        if (folder / name).exists():
            raise FileExistsError(f"{folder / name} exists already. Choose an empty folder.")
    atlas = load_atlas("cerebra")
    if cohort.X.shape[1] > len(atlas.names) * len(cohort.modalities):
        raise ValueError(f"Scans have CerebrA's {len(atlas.names)} regions: simulate no more.")

    grey, white, affine, shape = _tissue_by_region(atlas, int(voxel_size))
    scan_ids = cohort.X.index.to_frame().agg("_".join, axis=1)
    study = cohort.participants.copy()
    for modality in cohort.modalities:
        file_name, in_white = _SCANS[modality]
        tissue = grey + in_white * white
        paths: list[str | None] = []
        for scan_id, gains in zip(scan_ids, _gains(cohort, modality, atlas), strict=True):
            if np.isnan(gains).any():
                paths.append(None)
                continue
            path = folder / modality / file_name.format(scan_id)
            rng = np.random.default_rng(list(path.name.encode()))
            if modality in TRACERS:
                gains = gains * _TYPICAL_ACTIVITY * rng.lognormal(sigma=0.3)
            _write_scan(tissue @ gains, shape, affine, rng, path)
            paths.append(str(path))
        study[modality] = paths
    write_table(cohort.participants.reset_index(), folder / "participants.tsv")
    return study


def _gains(cohort: SimulatedCohort, modality: str, atlas: Atlas) -> NDArray[np.float64]:
    """Each scan's factor for the tissue outside the atlas, then for each of its regions."""
    table = cohort.X / cohort.healthy
    own = [column for column in table if modality_of(column) in ("", modality)]
    table = table[own].rename(columns=lambda column: without_modality(column, modality))
    position = table.columns.get_indexer(["", *atlas.names])
    values = table.to_numpy()
    # The position -1, of a region that is not simulated, picks the scan's mean.
    return np.column_stack([values, values.mean(axis=1)])[:, position].clip(min=0)


def _tissue_by_region(
    atlas: Atlas, voxel_size: int
) -> tuple[sparse.csc_array, sparse.csc_array, NDArray[np.float64], tuple[int, ...]]:
    """The grey and the white matter that each region has in each voxel, and the voxels' grid."""
    from nilearn import datasets

    grey, white = datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()
    shape = tuple(-(-size // voxel_size) for size in grey.shape)
    coarse_to_fine = nib.affines.from_matvec(voxel_size * np.eye(3), [(voxel_size - 1) / 2] * 3)
    to_atlas = np.linalg.solve(atlas.affine, grey.affine)

    def by_region(tissue: nib.Nifti1Image) -> sparse.csc_array:
        density = np.asarray(tissue.dataobj)
        voxels = np.nonzero(density > 0.01)
        in_atlas = nib.affines.apply_affine(to_atlas, np.transpose(voxels)).round().astype(int)
        region = atlas.positions[tuple(in_atlas.clip(0, np.subtract(atlas.shape, 1)).T)]
        coarse = np.ravel_multi_index([axis // voxel_size for axis in voxels], shape)
        return sparse.csc_array(
            (density[voxels] / voxel_size**3, (coarse, region)),
            shape=(np.prod(shape), len(atlas.names) + 1),
        )

    return by_region(grey), by_region(white), grey.affine @ coarse_to_fine, shape


def _write_scan(
    values: NDArray[np.float64],
    shape: tuple[int, ...],
    affine: NDArray[np.float64],
    rng: np.random.Generator,
    path: Path,
) -> None:
    brain = np.flatnonzero(values > 0)
    noisy = values[brain] * rng.normal(1, _VOXEL_NOISE, brain.size)
    step = noisy.max() / 255
    stored = np.zeros(values.size, np.uint8)
    stored[brain] = np.rint(noisy / step)
    image = nib.Nifti1Image(stored.reshape(shape), affine)
    image.header.set_slope_inter(step, 0)
    image.header.set_xyzt_units("mm")
    image.set_sform(affine, code="mni")
    write_compressed(image, path)
