"""The program that `run_isolated` starts: one session, from its scans to its files."""

import json
import pickle
import signal
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

from nimdtl._utils.images import write_compressed
from nimdtl.preprocessing._picture import Picture
from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._scores import Scorecard
from nimdtl.preprocessing._t1 import Anatomy, process_t1
from nimdtl.preprocessing._task import OUTCOME, PICTURE, RESULTS, Outcome, Task
from nimdtl.preprocessing._template import SPACE, output_grid


def _scaled(part: Raster, whole: Raster, dtype: type[np.integer]) -> nib.Nifti1Image:
    """In whole numbers and a slope. Rounding the crop first saves nibabel's passes over all."""
    slope = float(np.abs(part.data).max()) / np.iinfo(dtype).max
    image = part.with_data(np.rint(part.data / slope).astype(dtype)).padded_to(whole).image()
    image.header.set_slope_inter(slope, 0)
    return image


def _anatomical_images(scan: Raster, anatomy: Anatomy, atlas: str) -> dict[str, nib.Nifti1Image]:
    """Those in the person's own space lie voxel for voxel on `scan`."""
    images = {
        "desc-preproc_T1w": _scaled(anatomy.corrected, scan, np.int16),
        "desc-brain_mask": anatomy.brain.padded_to(scan).image(),
        f"{atlas}_dseg": anatomy.labels.padded_to(scan).image(),
    }
    for name, tissue in anatomy.tissues.items():
        images[f"label-{name}_probseg"] = _scaled(tissue, scan, np.uint8)
        images[f"space-{SPACE}_label-{name}_mod"] = (
            anatomy.modulated[name].padded_to(output_grid()).image()
        )
    return images


def process(task: Task, scratch: Path) -> Outcome:
    """Write a session's files to ``scratch / RESULTS``. A failed scan leaves only its picture."""

    def destination(kind: str, ending: str) -> Path:
        # Without its parents: a process that outlives a killed run must not make `scratch` anew.
        (scratch / RESULTS / kind).mkdir(exist_ok=True)
        return scratch / RESULTS / kind / f"{task.name}_{ending}"

    def save(image: nib.Nifti1Image, kind: str, name: str) -> None:
        image.header["descrip"] = task.options.method
        write_compressed(image, destination(kind, f"{name}.nii.gz"))
        if name.endswith(("_T1w", "_pet")):
            # The one field that BIDS requires.
            fields = {"SkullStripped": kind == "anat" and anatomy.stripped}
            destination(kind, f"{name}.json").write_text(json.dumps(fields) + "\n")

    (scratch / RESULTS).mkdir()
    scores, picture = Scorecard(), Picture()
    status, problem, source = "failed", "", task.t1
    try:
        anatomy = process_t1(task, scores, picture)
        for name, image in _anatomical_images(task.scan, anatomy, task.atlas_entity).items():
            save(image, "anat", name)
        if task.pet:
            # These load the readers, and with them scikit-learn.
            from nimdtl.preprocessing._dicom import as_image
            from nimdtl.preprocessing._pet import process_pet, tracer_entity

            status, source = "pet-failed", task.pet
            path = as_image(source, scratch / "pet")
            pet = process_pet(path, anatomy, scores, picture, task.options)
            save(pet.image(), "pet", f"{tracer_entity(source, path)}space-{SPACE}_desc-preproc_pet")
        status = "ok"
    except ValueError as error:
        problem = f"{source}: {error}"
    if picture.rows:
        picture.save(destination("", PICTURE))
    return Outcome(status, problem, dict(scores))


def main() -> None:
    # Python's own handler would wait for ITK to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    task, scratch = pickle.load(sys.stdin.buffer)
    (scratch / OUTCOME).write_bytes(pickle.dumps(process(task, scratch)))


if __name__ == "__main__":
    main()
