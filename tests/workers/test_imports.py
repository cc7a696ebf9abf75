import subprocess
import sys

PROGRAM = """
import sys
from ctsieve.workers.imports import defer_numpy_parts
defer_numpy_parts()
import scipy.ndimage
assert "numpy.f2py.rules" not in sys.modules
from numpy.testing import assert_equal
assert_equal(scipy.ndimage.label([1, 0, 1])[1], 2)
"""


def test_parts_of_numpy_are_loaded_only_when_they_are_used():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
