"""A lung nodule's type, from the densities inside its outline."""

import numpy as np
from numpy.typing import NDArray

TYPES = ("solid", "part-solid", "ground-glass", "calcified")


def nodule_type(hu: NDArray[np.int16], mask: NDArray[np.bool_], spacing_mm: NDArray[np.float64]) -> str:
    top = np.percentile(hu[mask], 90)
    return "calcified" if top > 200 else "solid" if top > -300 else "ground-glass"
