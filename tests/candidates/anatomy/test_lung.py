import numpy as np
import pytest

from ctsieve import Scan, read_scan
from ctsieve.candidates.anatomy.lung import lung_region
from ctsieve.candidates.regions import search_region

Z, Y, X = (np.indices((110, 130, 140)) - np.reshape((55, 55, 70), (3, 1, 1, 1))) * 2.5
LUNGS = ((np.abs(X) - 70) / 55) ** 2 + (Y / 75) ** 2 + (Z / 115) ** 2 < 1
FOAM = (np.abs(Y - 150) < 18) & (np.abs(X) < 140)


def chest(lung_hu=-850, box=np.s_[:]):
    hu = np.where((X / 155) ** 2 + (Y / 110) ** 2 < 1, 30, -1000)
    hu[(np.abs(Y - 150) < 21) & (np.abs(X) < 143)] = 100
    hu[FOAM], hu[LUNGS] = -900, lung_hu
    return Scan.from_array(hu[box], np.diag([2.5, 2.5, 2.5, 1])[:, [2, 1, 0, 3]])


def test_the_lungs_are_found_without_the_foam_of_the_table():
    region = lung_region(chest())
    assert (region.mask ^ LUNGS).sum() < 0.01 * LUNGS.sum()
    assert region.limits == ()


def test_the_margin_takes_in_the_pleura():
    scan = chest()
    edge_mm = scan.to_mm((55, 55, 70 + 125 / 2.5))
    inside = lung_region(scan).contains(edge_mm + np.array([[4, 0, 0], [15, 0, 0]]))
    assert inside.tolist() == [True, False]


def test_a_field_of_view_that_cuts_a_lung_keeps_it():
    box = np.s_[:, :, 25:]
    assert (lung_region(chest(box=box)).mask & LUNGS[box]).sum() > 0.98 * LUNGS[box].sum()


def test_gas_is_not_lung():
    assert "no lung" in lung_region(chest(lung_hu=-1000)).limits[0]


def test_a_scan_that_ends_within_the_lungs_says_where():
    assert "lower part" in lung_region(chest(box=np.s_[40:])).limits[0]


@pytest.mark.parametrize("name", ["HCC_048", "CTC-0518"])
def test_an_abdomen_is_not_taken_for_a_chest(shared, name):
    region = search_region(read_scan(shared / "data" / "abdomen" / f"{name}.zip"), "lung")
    assert region.limits[0].startswith("Little")
