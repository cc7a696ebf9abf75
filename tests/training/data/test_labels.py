from dataclasses import replace

from ctsieve import Case, Marks, load_recipe
from ctsieve.training.data.labels import FALSE, TRUE, UNKNOWN, label_marks

RECIPE = load_recipe()


def test_only_tissue_known_to_be_healthy_is_negative():
    lesion, spot = Marks.of("a", [[0, 0, 0]], diameters_mm=10), Marks.of("a", [[50, 0, 0]])
    marks = Marks.of("a", [[4, 0, 0], [7, 0, 0], [50, 0, 0], [90, 0, 0]])
    case = Case("a", "a", None, lesion, excluded=spot)
    assert label_marks(marks, case, RECIPE).tolist() == [TRUE, UNKNOWN, UNKNOWN, FALSE]
    reviewed = replace(case, excluded=Marks.empty(), rejected=spot, fully_annotated=False)
    assert label_marks(marks, reviewed, RECIPE).tolist() == [TRUE, UNKNOWN, FALSE, UNKNOWN]
