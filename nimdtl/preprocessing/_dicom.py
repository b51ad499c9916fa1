"""Reading raw scans: folders of DICOM files become images, and unfit images are refused."""

import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel.affines import voxel_sizes

from nimdtl._utils.feature_names import some_of
from nimdtl._utils.images import DAMAGE
from nimdtl.maskers import Scan
from nimdtl.preprocessing._raster import Raster

_PREAMBLE_BYTES = 128
# dcm2niix converts an incomplete series with a warning. Its other warnings are harmless.
_FAULT = re.compile(r"^Error|[Mm]issing (images|DICOMs)|be missing|0037 missing|distance varies")
_DAY_SECONDS = 24 * 3600

_FIELD_OF_VIEW_MM = (60, 2200)
_COARSEST_T1_MM = 4


def _is_slice(path: Path) -> bool:
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(_PREAMBLE_BYTES + 4)[_PREAMBLE_BYTES:] == b"DICM"


def dicom_folders(root: Path) -> list[Path]:
    """The folders, at any depth, that hold DICOM files themselves."""
    return sorted(
        Path(folder)
        for folder, _, names in os.walk(root, followlinks=True)
        if any(_is_slice(Path(folder, name)) for name in names)
    )


def _seconds(time: str) -> float:
    """Since midnight, from DICOM's HHMMSS.F or dcm2niix's HH:MM:SS.F."""
    digits = time.replace(":", "").strip().ljust(6, "0")
    return 3600 * int(digits[:2]) + 60 * int(digits[2:4]) + float(digits[4:])


def _add_injection(sidecar: Path, series: Path) -> None:
    """Give a PET scan's sidecar the InjectionStart that dcm2niix leaves out."""
    fields = json.loads(sidecar.read_text("latin-1"))
    first = next(filter(_is_slice, series.rglob("*")), None)
    if first is None or fields.get("Modality") != "PT":
        return
    from pydicom import dcmread

    header = dcmread(first, stop_before_pixels=True)
    drug = (header.get("RadiopharmaceuticalInformationSequence") or [{}])[0]
    # Anonymisers shift dates, so only the times of day are compared.
    injected = drug.get("RadiopharmaceuticalStartTime") or ""
    injected = injected or (drug.get("RadiopharmaceuticalStartDateTime") or "")[8:14]
    if injected and {"AcquisitionTime", "FrameTimesStart"} <= set(fields):
        waited = _seconds(fields["AcquisitionTime"]) - _seconds(injected)
        start = fields["FrameTimesStart"][0] - math.remainder(waited, _DAY_SECONDS)
        sidecar.write_text(json.dumps(fields | {"InjectionStart": start}))


def as_image(scan: Path, scratch: Path) -> Path:
    """The scan itself or, of a folder, its one series as NIfTI with a sidecar in `scratch`."""
    if not scan.is_dir():
        return scan
    import dcm2niix

    scratch.mkdir()
    # -g i ignores the user's saved defaults.
    options = ["-g", "i", "-b", "y", "-z", "n", "-f", "%s_%d"]
    done = dcm2niix.main([*options, "-o", str(scratch), str(scan)], capture_output=True)
    images = sorted(scratch.glob("*.nii"))
    said = (done.stdout + done.stderr).decode(errors="replace").splitlines()
    faults = list(filter(_FAULT.search, said))
    if done.returncode or faults or not images:
        cause = (faults or said or ["it wrote nothing"])[-1].strip()
        raise ValueError(f"dcm2niix could not convert it ({cause}). Export the whole series again.")
    if len(images) > 1:
        raise ValueError(
            f"it holds {len(images)} series ({some_of(image.stem for image in images)}). "
            "Give each scan a folder of its own."
        )
    _add_injection(images[0].with_suffix(".json"), scan)
    return images[0]


def read_volumes(path: Path, coarsest: float) -> Iterator[tuple[Raster, int]]:
    """Each volume in turn, with zero for what is not finite, and the number of volumes."""
    try:
        scan = Scan.open(str(path))
        if not scan.has_orientation:
            raise ValueError(
                "its header does not say which side is left. Convert it again from DICOM."
            )
        spacing = voxel_sizes(scan.image.affine)
        extent = spacing * scan.image.shape[:3]
        least, most = _FIELD_OF_VIEW_MM
        if spacing.max() > coarsest or extent.min() < least or extent.max() > most:
            raise ValueError(
                f"it spans {' × '.join(f'{side:.3g}' for side in extent)} mm, in voxels of up to "
                f"{spacing.max():.3g} mm. Give a whole head, in voxels of {coarsest} mm or less."
            )
        for volume in scan.volumes():
            values = np.empty(volume.stored.shape, np.float32, order="F")
            # Slice by slice, the steps in between stay in the processor's cache.
            for place in range(np.size(values, 2)):
                values[..., place] = volume.values((..., place))
            yield Raster(values, volume.grid.affine), scan.n_volumes
    except DAMAGE as error:
        raise ValueError(f"it cannot be read ({error}). Copy or convert it again.") from error


def read_t1(path: Path) -> Raster:
    scan, count = next(read_volumes(path, _COARSEST_T1_MM))
    if count > 1:
        raise ValueError(f"it holds {count} volumes. Give one 3D T1 scan per file.")
    return scan
