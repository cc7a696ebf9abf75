import numpy as np
import pytest
from scipy import signal

from ctsieve.patients.blocks import products


@pytest.mark.parametrize(
    ("shape", "mode"), [((5, 4, 11), "valid"), ((5, 4, 11), "full"), ((13, 2, 12), "full")]
)
def test_products_are_scipys_correlation(shape, mode):
    random = np.random.default_rng(0)
    volume, pattern = random.normal(size=(7, 13, 11)), random.normal(size=shape)
    expected = signal.correlate(volume, pattern, mode, "direct")
    assert products(volume, pattern, overhang=mode == "full") == pytest.approx(expected)
