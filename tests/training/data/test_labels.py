from dataclasses import replace

import numpy as np

from ctsieve import Case, Marks, Scan, load_recipe
from ctsieve.datasets.crops import Crop
from ctsieve.training.data.labels import (
    FALSE,
    TRUE,
    UNKNOWN,
    label_marks,
    lesion_chances,
    with_spiculation,
)

RECIPE = load_recipe()


def test_only_tissue_known_to_be_healthy_is_negative():
    lesion, spot = Marks.of("a", [[0, 0, 0]], diameters_mm=10), Marks.of("a", [[50, 0, 0]])
    marks = Marks.of("a", [[4, 0, 0], [7, 0, 0], [50, 0, 0], [90, 0, 0]])
    case = Case("a", "a", None, lesion, excluded=spot)
    assert label_marks(marks, case, RECIPE).tolist() == [TRUE, UNKNOWN, UNKNOWN, FALSE]
    reviewed = replace(case, excluded=Marks.empty(), rejected=spot, fully_annotated=False)
    assert label_marks(marks, reviewed, RECIPE).tolist() == [TRUE, UNKNOWN, FALSE, UNKNOWN]


def test_large_faint_and_spiculated_nodules_are_drawn_more_often():
    hu = np.zeros((4, 4, 200))
    hu[..., 70:90] = -600
    scan = Scan.from_array(hu, np.eye(4)[[2, 1, 0, 3]])
    places = [(x, 2, 2) for x in (10, 40, 80, 120, 160)]
    lesions = Marks.of("a", places, diameters_mm=[5, 12, 5, 5, 5])
    crops = [
        Crop(
            patient, "a", np.array(places[row], float), 5, None, None, columns={"spiculation": cell}
        )
        for patient, row, cell in (("p", 3, "4"), ("p", 4, "2"), ("other", 0, "5"))
    ]
    (case,) = with_spiculation([Case("a", "p", scan, lesions)], crops)
    near = replace(lesions, centres_mm=lesions.centres_mm + 1)  # as a proposer would mark them
    assert lesion_chances(scan, near, case.lesions, load_recipe()).tolist() == [1, 1.4, 2, 2, 1]
