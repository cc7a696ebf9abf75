from ctsieve import Marks
from ctsieve.candidates.merge import merged, thinned


def test_a_mass_is_one_mark_even_if_a_corner_of_it_scores_best():
    centres = [[15, 0, 0], [0, 0, 0], [-15, 0, 0], [70, 0, 0]]
    marks = Marks.of("a", centres, diameters_mm=[8, 50, 8, 6], probabilities=[0.9, 0.8, 0.7, 0.6])
    kept = merged(marks, limit=100)
    assert kept.centres_mm.tolist() == [[0, 0, 0], [70, 0, 0]]
    assert (kept.diameters_mm[0], kept.probabilities[0]) == (50, 0.9)


def test_an_unlikely_mass_does_not_swallow_a_nodule():
    marks = Marks.of("a", [[15, 0, 0], [0, 0, 0]], diameters_mm=[8, 50], probabilities=[0.9, 0.1])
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
