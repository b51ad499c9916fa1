import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def best_stumps(
    order: NDArray[np.intc],
    columns: _Floats,
    pulls: _Floats,
    used: NDArray[np.bool_],
    halves: _Floats,
) -> list[tuple[int, float, float]]: ...
