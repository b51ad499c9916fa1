"""The result of measuring one volume."""

from typing import NamedTuple

from numpy.typing import ArrayLike


class VolumeResult(NamedTuple):
    """One volume's result. `message` is the error if it has no values, or else a warning.

    `appearance` is from `measure_appearance`, and `mark` is the scan's.
    """

    values: ArrayLike | None = None
    coverage: ArrayLike | None = None
    message: str | None = None
    appearance: ArrayLike | None = None
    mark: str = ""
