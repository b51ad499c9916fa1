"""Folders of DICOM files: finding them, and converting them with dcm2niix."""

import os
from pathlib import Path

from nimdtl._utils.feature_names import some_of

_PREAMBLE_BYTES = 128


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


def as_image(scan: Path, scratch: Path) -> Path:
    """The scan itself or, of a folder, its one series as NIfTI with a sidecar in `scratch`."""
    if not scan.is_dir():
        return scan
    import dcm2niix

    scratch.mkdir(parents=True)
    # -g i ignores the user's saved defaults.
    options = ["-g", "i", "-b", "y", "-z", "n", "-f", "%s_%d"]
    done = dcm2niix.main([*options, "-o", str(scratch), str(scan)], capture_output=True)
    images = sorted(scratch.glob("*.nii"))
    said = (done.stdout + done.stderr).decode(errors="replace").splitlines()
    faults = [line for line in said if "error" in line.lower() or "missing" in line.lower()]
    if done.returncode or faults or not images:
        cause = (faults or said or ["it wrote nothing"])[-1].strip()
        raise ValueError(f"dcm2niix could not convert it ({cause}). Export the whole series again.")
    if len(images) > 1:
        raise ValueError(
            f"it holds {len(images)} series ({some_of(image.stem for image in images)}). "
            "Give each scan a folder of its own."
        )
    return images[0]
