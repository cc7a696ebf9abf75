import numpy as np
import pytest

from ctsieve.core.findings import Findings, Outline
from ctsieve.core.marks import Marks


def voxel_at(x):
    affine = np.diag([2.0, 2, 2, 1])
    affine[0, 3] = x
    return Outline(np.ones((1, 1, 1), bool), affine)


def four_findings():
    """Each lies at x = 10 times its row. All but row 2 have an outline."""
    marks = Marks.of("a", np.outer(range(4), (10, 0, 0)), probabilities=(0.1, 0.4, 0.3, 0.2))
    outlines = {row: voxel_at(10 * row) for row in (0, 1, 3)}
    return Findings(**vars(marks), limits=("Cut off.",), outlines=outlines, seconds={"score": 1})


@pytest.mark.parametrize(
    ("rows", "outlined_x"),
    [
        (np.array([False, True, True, True]), {0: 10, 2: 30}),
        (slice(None, None, -2), {0: 30, 1: 10}),
        ([2, -1, 0, 0], {1: 30, 2: 0, 3: 0}),
        ([], {}),
    ],
)
def test_rows_that_are_taken_keep_their_outlines(rows, outlined_x):
    taken = four_findings().take(rows)
    assert {row: outline.affine[0, 3] for row, outline in taken.outlines.items()} == outlined_x
    assert (taken.limits, taken.seconds) == (("Cut off.",), {"score": 1})


def test_ranked_findings_lie_in_their_outlines():
    ranked = four_findings().ranked()
    inside = {row: o.contains(ranked.centres_mm[row]) for row, o in ranked.outlines.items()}
    assert inside == {0: True, 2: True, 3: True}


def test_an_outline_ends_at_its_voxels():
    points = [[10.9, 0, 0], [11.1, 0, 0], [8.9, 0, 0], [10, 0, -50]]
    assert voxel_at(10).contains(points).tolist() == [True, False, False, False]
