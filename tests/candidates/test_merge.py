from ctsieve import Marks
from ctsieve.candidates.merge import merged, thinned


def test_an_enclosing_mark_never_moves_a_better_one():
    marks = Marks.of("a", [[15, 0, 0], [0, 0, 0]], diameters_mm=[8, 50], probabilities=[0.9, 0.8])
    assert merged(marks, limit=100).centres_mm.tolist() == [[15, 0, 0], [0, 0, 0]]


def test_merging_keeps_the_best_of_neighbours_and_makes_no_chains():
    marks = Marks.of(
        "a",
        [(x, 0, 0) for x in (4, 0, 8, 30)],
        diameters_mm=20,
        probabilities=[0.8, 0.9, 0.7, 0.1],
    )
    assert thinned(marks, limit=9, within_radius=False).centres_mm[:, 0].tolist() == [0, 8, 30]
    assert thinned(marks, limit=2, within_radius=False).centres_mm[:, 0].tolist() == [0, 8]
    assert thinned(marks, limit=9).centres_mm[:, 0].tolist() == [0, 30]
