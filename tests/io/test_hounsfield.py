import numpy as np
import pytest

from ctsieve.io.hounsfield import rescale_into


@pytest.mark.parametrize("intercept", [0, -1024, 1000, -32768, -40000, 40000, -70000, 0.5])
@pytest.mark.parametrize("dtype", ["i1", "u1", "<i2", ">i2", "<u2", ">u2"])
def test_every_stored_value_is_shifted_and_clipped_without_wrapping(dtype, intercept):
    limits = np.iinfo(dtype)
    exact = np.arange(limits.min, limits.max + 1).reshape(16, -1)
    target = np.empty(exact.shape, np.int16)
    sample = rescale_into(target, exact.astype(dtype), 1, intercept, "a file")
    assert np.array_equal(target, np.rint(exact + intercept).clip(-1024, 32767))
    assert sample[0] == np.rint(limits.min + intercept)
