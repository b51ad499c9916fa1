"""What passes between a run and a session's process. It imports little, since each one loads it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nimdtl.preprocessing._frames import Window
from nimdtl.preprocessing._raster import Raster

OUTCOME = "outcome.pickle"
RESULTS = "results"
PICTURE = "quality.jpg"


@dataclass(frozen=True)
class Options:
    pet_fwhm: float
    pet_window: Window | None
    fast: bool
    random_state: int

    @property
    def method(self) -> str:
        """The mark in every image's header, by which maps that must not be mixed are told apart.

        Its number rises with each change to the maps. The first method left no mark.
        """
        return "nimdtl preprocess method 5" + (" fast" if self.fast else "")


@dataclass(frozen=True)
class Task:
    """A session. The voxels of `atlas` hold places in `ids`, which starts with the background."""

    name: str
    t1: Path
    pet: Path | None
    scan: Raster
    atlas: Raster
    ids: np.ndarray
    atlas_entity: str
    options: Options


@dataclass
class Outcome:
    """`status` is "ok", "pet-failed" (the T1's maps stand) or "failed"."""

    status: str = "failed"
    problem: str = ""
    scores: dict[str, float] = field(default_factory=dict)
