import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ctsieve import Case, Marks, Scan
from ctsieve.anatomy.region import Region
from ctsieve.training.blending.copies import Sites, blend
from ctsieve.training.blending.donors import lift
from ctsieve.training.blending.paste import Placement, paste
from ctsieve.training.blending.scanners import Scanner, imitated
from tests.training.lesion_sets import ball_crop

RNG = np.random.default_rng(0)


def lung(slice_mm=1.0):
    affine = np.array([[0, 0, 0.8, -30], [0, 0.8, 0, 5], [slice_mm, 0, 0, -90], [0, 0, 0, 1]])
    scan = Scan.from_array(np.full((int(80 / slice_mm), 100, 100), -850), affine)
    return scan, Region(np.ones(scan.hu.shape, bool), affine, 0)


@pytest.fixture
def donor(tmp_path):
    return lift(ball_crop(tmp_path, "a", background_hu=-780, lesion_hu=40))


@pytest.mark.parametrize(("slice_mm", "zoom"), [(1, 1), (5, 1), (2, 1.3), (2, 4)])
def test_a_lesion_lands_where_its_label_says_with_its_volume(donor, slice_mm, zoom):
    scan, region = lung(slice_mm)
    place = Placement(np.array([9.0, 44, -51]), Rotation.random(rng=1).as_matrix(), zoom)
    centre, diameter = paste(scan, region, donor, place, RNG)
    filled = (scan.hu + 850) / 890
    middle = scan.to_mm([np.average(axis, weights=filled) for axis in np.indices(filled.shape)])
    assert np.linalg.norm(middle - centre) < 0.5
    assert np.cbrt(6 / np.pi * filled.sum() * 0.64 * slice_mm) == pytest.approx(diameter, rel=0.08)


def test_the_chest_wall_is_not_changed_and_hides_no_lesion(donor):
    scan, region = lung()
    scan.hu[:, :, 50:] = 60
    wall_mm = scan.to_mm((40, 50, 49.5))
    assert (
        paste(scan, region, donor, Placement(wall_mm + np.array([3, 0, 0]), np.eye(3)), RNG) is None
    )
    assert paste(scan, region, donor, Placement(wall_mm - np.array([3, 0, 0]), np.eye(3)), RNG)
    assert (scan.hu[:, :, 50:] == 60).all()


def test_blended_lesions_keep_clear_of_each_other_and_of_real_ones(donor):
    scan, region = lung(2)
    own = Marks.of("a", [[10, 45, -50]], diameters_mm=30)
    added = blend(scan, Case("a", "a", scan, own), Sites.of(scan, region), [donor] * 20, RNG)
    apart = np.linalg.norm(added.centres_mm[:, None] - added.centres_mm, axis=-1)
    assert len(added) > 10
    assert apart[np.triu_indices(len(added), 1)].min() > 15
    assert np.linalg.norm(added.centres_mm - own.centres_mm, axis=1).min() > 25


def test_another_scanner_adds_its_noise_and_thickens_slices():
    other = imitated(lung()[0], Scanner(slice_mm=5, noise_hu=40), RNG)
    assert other.spacing_mm[0] == 5
    assert other.hu.std() == pytest.approx(40, rel=0.05)
