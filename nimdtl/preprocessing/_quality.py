"""Quality control: a scan's scores, with their limits, and slices by which a reader judges it."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from nimdtl.preprocessing._raster import Raster, move

_NOT_ALIGNED = (
    "Check that it is a T1 scan of a whole brain, with the right orientation in its header."
)
_CROPPED = "Give an uncropped scan of this person's head."

# (axis, position) in the template: through the hippocampi, the ventricles and the midline.
_CUTS = ((2, -18), (2, 10), (2, 42), (1, -20), (0, -26), (0, -5))
_CENTRE = np.array([0, -18, 5])
_SPAN = np.arange(-105, 105, 0.7, dtype=np.float32)
_COLOURS = ((255, 90, 79), (53, 208, 255), (255, 221, 0), (255, 221, 0))
_TITLE_PIXELS = 26


@dataclass(frozen=True)
class Score:
    title: str
    meaning: str
    least: float = -math.inf
    most: float = math.inf
    remedy: str = _NOT_ALIGNED


# The limits catch failures, not disease: a strict limit would drop the most atrophied brains.
SCORES = {
    "icv": Score("ICV", "intracranial volume, in mL", 800, 2400),
    "gm_ml": Score("GM", "grey matter, in mL"),
    "wm_ml": Score("WM", "white matter, in mL"),
    "csf_ml": Score("CSF", "fluid in the brain mask, in mL"),
    "affine_r": Score("Affine r", "correlation with the template before deformation", 0.5),
    "template_r": Score("Warp r", "correlation with the template after deformation", 0.7),
    "coverage": Score("In view", "share of the brain in the field of view", 0.9, remedy=_CROPPED),
    "cnr": Score("CNR", "contrast between white and grey matter, over their noise", 1),
    "min_jacobian": Score("Jacobian", "smallest Jacobian determinant in the brain", 0),
    "gm_kept": Score("GM kept", "modulated grey matter over native grey matter", 0.97, 1.03),
    "pet_motion_mm": Score("Motion", "largest mean displacement of a PET frame, in mm"),
    "pet_coverage": Score("PET in view", "share of the brain in the PET", 0.7, remedy=_CROPPED),
    "pet_r": Score(
        "PET r",
        "correlation of PET, capped at its median, with the best mix of the T1 scan's tissues",
        0.6,
        remedy="Check that both scans are this person's, and that their headers are correct.",
    ),
}


class Scorecard(dict[str, float]):
    """Scores so far. Entering one that is past its limits raises, so a failure stops early."""

    def enter(self, name: str, value: float) -> None:
        score = SCORES[name]
        self[name] = round(float(value), 4)
        if not score.least <= value <= score.most:
            limit = f"above {score.most:g}" if value > score.most else f"below {score.least:g}"
            raise ValueError(f"{name} ({score.meaning}) is {value:.2f}, {limit}. {score.remedy}")


def _mosaic_points() -> np.ndarray:
    """The template's points for each pixel of the slices, side by side, with left on the left."""
    slices = []
    for axis, position in _CUTS:
        across, up = (other for other in range(3) if other != axis)
        points = np.full((3, len(_SPAN), len(_SPAN)), position, np.float32)
        points[[across, up]] = np.meshgrid(_CENTRE[across] + _SPAN, _CENTRE[up] + _SPAN)
        slices.append(points)
    return np.concatenate(slices, axis=2)


@dataclass
class Picture:
    """Rows of slices, which are added as the work goes on, so that a failure has some to show."""

    rows: dict[str, tuple[np.ndarray, list[np.ndarray]]] = field(default_factory=dict)
    points: np.ndarray = field(default_factory=_mosaic_points)

    def add(self, title: str, scan: Raster, matrix: np.ndarray, *outlines: Raster) -> None:
        """Add a row. `matrix` takes the template to the space of the scan and its outlines."""
        points = move(matrix, self.points)
        self.rows[title] = scan.at(points), [outline.at(points) for outline in outlines]

    def save(self, path: Path) -> None:
        # Matplotlib would add a tenth to a scan's time.
        height = len(_SPAN) + _TITLE_PIXELS
        picture = Image.new("RGB", (self.points.shape[2], height * len(self.rows)))
        for place, (title, (values, outlines)) in enumerate(self.rows.items()):
            brightest = np.percentile(values, 99.5)
            grey = np.clip(values / brightest, 0, 1) if brightest > 0 else np.zeros_like(values)
            pixels = np.repeat(255 * grey[..., None], 3, axis=2).astype(np.uint8)
            for outline, colour in zip(outlines, _COLOURS, strict=False):
                pixels[(outline > 0.5) & ~ndimage.binary_erosion(outline > 0.5)] = colour
            picture.paste(Image.fromarray(pixels[::-1]), (0, place * height + _TITLE_PIXELS))
            for text, top in ((title, 4), ("L", height - _TITLE_PIXELS)):
                ImageDraw.Draw(picture).text((6, place * height + top), text, font_size=18)
        picture.save(path, quality=85, subsampling=0)
