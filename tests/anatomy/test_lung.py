import numpy as np
import pytest

from ctsieve import Scan, read_scan
from ctsieve.anatomy.lung import lung_region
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


def veined(hu=None, lungs=LUNGS, lung_hu=-850):
    """The chest with noise, and with vessels that cross the slices as specks."""
    rng = np.random.default_rng(0)
    hu = chest().hu.astype(float) if hu is None else hu
    hu[lungs] = lung_hu
    hu[lungs & (rng.random(hu.shape[1:]) < 0.04)] *= 0.5
    return hu + rng.normal(0, 6, hu.shape)


def region_of(hu):
    return lung_region(Scan.from_array(hu, chest().affine))


def found(region, lungs):
    return (region.mask & lungs).sum() / lungs.sum()


@pytest.mark.parametrize("padding_hu", [-3024, -1000, 0])
@pytest.mark.parametrize(("width_mm", "middle_mm"), [(235, 0), (150, 0), (180, 45)])
def test_all_lung_in_a_round_field_is_searched_and_the_cut_is_named(
    width_mm, middle_mm, padding_hu
):
    inside = np.hypot(X - middle_mm, Y) < width_mm / 2
    region = region_of(np.where(inside, veined(), padding_hu))
    assert found(region, LUNGS & inside) > 0.98
    assert not (region.mask & ~LUNGS).any()
    cut = "the right lung" if middle_mm else "the lungs"
    assert any(f"cuts off {cut} at the side" in limit for limit in region.limits)


@pytest.mark.parametrize("padding_hu", [-1024, 0])
def test_a_field_that_holds_both_lungs_is_no_limit(padding_hu):
    assert region_of(np.where(np.hypot(X, Y) < 135, veined(), padding_hu)).limits == ()


@pytest.mark.parametrize(("kept", "lost"), [(np.s_[:66], "left"), (np.s_[74:], "right")])
def test_a_lung_outside_the_scan_is_named(kept, lost):
    hu = veined()
    hu[(X / 45) ** 2 + (Y / 45) ** 2 < 1] = 40  # a heart, around which the lungs curve
    assert region_of(hu[:, :, kept]).limits == (f"The {lost} lung lies outside the scan.",)


def limits_without_air_in(solid):
    hu = np.where(solid & LUNGS, 20, veined())
    hu[(X / 45) ** 2 + (Y / 45) ** 2 < 1] = 40
    return region_of(hu).limits


@pytest.mark.parametrize(
    ("solid", "part"),
    [
        (X > 0, ("The left lung", "Most of the left lung")),
        ((X < 0) & (Z > 40), "The upper part of the right lung"),
        ((X > 0) & (Z < -20), "The lower part of the left lung"),
    ],
)
def test_lung_without_air_is_named(solid, part):
    (limit,) = limits_without_air_in(solid)
    assert limit.startswith(part) and "too dense to be searched" in limit


def test_two_lungs_without_air_in_their_upper_halves_are_called_too_short():
    first, right, left = limits_without_air_in(Z > -10)
    assert first.startswith("The aerated lungs are only") and "too dense to be searched" in first
    assert right.startswith("The upper part of the right lung")
    assert left.startswith("The upper part of the left lung")


@pytest.mark.parametrize(
    ("dense", "part"), [(X > 0, "left lung"), ((X < 0) & (Z < 0), "lower part of the right lung")]
)
def test_a_dense_lung_is_searched_and_named(dense, part):
    region = region_of(np.where(dense & LUNGS, 0.39, 1) * veined())
    assert found(region, LUNGS) > 0.99
    (limit,) = region.limits
    assert limit.startswith(f"The {part} is too dense (about -330 HU)")


@pytest.mark.parametrize("lung_hu", [-985, -690, -560])
def test_emphysema_and_expiration_are_searched(lung_hu):
    region = region_of(veined(lung_hu=lung_hu))
    assert found(region, LUNGS) > 0.99
    assert region.limits == ()


def test_an_open_airway_does_not_join_the_room_to_the_lungs():
    hu = veined()
    hu[(hu < -950) & (Y < 0)] += 40  # a blanket
    hu[(np.hypot(X, Y) < 9) & (Z > 0)] = -1000
    hu[(np.hypot(Y, Z) < 8) & (np.abs(X) < 30)] = -1000
    hu[(np.hypot(X, Z - 110) < 9) & (Y < 0)] = -1000
    region = region_of(hu)
    assert found(region, LUNGS) > 0.99
    assert not region.mask[Y < -110].any()
    assert region.limits == ()


def test_a_hole_in_the_chest_wall_does_not_make_the_room_lung():
    hu = veined()
    hu[(hu < -950) & (Y < 0)] += 40
    hu[(np.hypot(X - 70, Z) < 9) & (Y < -60)] = -960
    region = region_of(hu)
    assert found(region, LUNGS) > 0.99
    assert not region.mask[Y < -110].any()
    assert region.limits == ()


def test_bowel_behind_a_thinned_diaphragm_stays_out():
    lungs = LUNGS & (Z > -70)
    bowel = np.sqrt((X - 70) ** 2 + Y**2 + (Z + 95) ** 2) < 28
    hu = veined(np.where(LUNGS, 30.0, chest().hu), lungs)
    hu[bowel & (Z < -70)], hu[bowel & (Z == -70)] = -1000, -600
    region = region_of(hu)
    assert found(region, lungs) > 0.98
    assert not region.mask[Z < -75].any()


def test_a_prone_chest_has_the_same_region():
    hu = veined()
    assert (region_of(hu[:, ::-1, ::-1]).mask[:, ::-1, ::-1] == region_of(hu).mask).all()


def test_blank_slices_do_not_hide_a_cut():
    (limit,) = region_of(np.where(Z > 60, -1024, veined())).limits
    assert "cuts off the upper part of the lungs" in limit


@pytest.mark.parametrize("name", ["HCC_048", "CTC-0518"])
def test_an_abdomen_is_not_taken_for_a_chest(shared, name):
    region = search_region(read_scan(shared / "data" / "abdomen" / f"{name}.zip"), "lung")
    assert region.limits[0].startswith("Little")
