"""A coarse chest with a nodule in the left lung, far from the scanner's origin."""

import numpy as np

from ctsieve.core.scan import Scan, transform
from tests.measure.shapes import LUNG, ball, tube

NODULE = np.array([70.0, 20.0, 10.0])  # from the middle of the body
BEAD = NODULE + np.array([15.0, -15.0, 15.0])  # to its left, front and head
RIGHT_LUNG, LEFT_LUNG = ball((50, 60, 90), (-70, 0, 0)), ball((50, 60, 90), (70, 0, 0))


def chest(middle_mm=(-200, 50, -100), *, lungs=(RIGHT_LUNG, LEFT_LUNG), bone_hu=500):
    affine = np.array([[0, 0, 3.0, -175], [0, 3.0, 0, -100], [3.0, 0, 0, -38], [0, 0, 0, 1]])
    points = transform(affine, np.moveaxis(np.indices((28, 76, 104)), 0, -1))
    hu = np.full(points.shape[:-1], -1000)
    layers = [
        (ball((130, 90, 1e6)), 30),
        (lambda p: (abs(p[..., 1] - 110) < 2) & (p[..., 0] < 0), 400),  # a table, off centre
        *((lung, LUNG) for lung in lungs),
        (tube(15, (0, 0, 1), (0, 55, 0)), bone_hu),
        (ball(7, NODULE), 30),
    ]
    for inside, value in layers:
        hu[inside(points)] = value
    # Three beads, so that each plane through the nodule cuts one.
    for axis in range(3):
        hu[ball(3.2, np.where(np.arange(3) == axis, NODULE, BEAD))(points)] = 1900
    affine[:3, 3] += middle_mm
    return Scan.from_array(hu, affine, id="chest")
