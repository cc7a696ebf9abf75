from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from ctsieve import Marks, Scan, load_recipe
from ctsieve.anatomy.region import Region
from ctsieve.phantoms import make_phantom
from ctsieve.training.blending.copies import Sites
from ctsieve.training.blending.tumour_shapes import Growth
from ctsieve.training.blending.tumours import PLACES, TumourSites, grow, grow_tumours
from ctsieve.training.budget import Budget
from ctsieve.training.copies import store_copies
from ctsieve.training.data.preparation import opened, prepare
from ctsieve.training.tier_one import FirstTier
from ctsieve.training.tier_two import examples_of
from tests.training.lesion_sets import plain_job

LUNG_HU, LEFT, CENTRE = -850, np.array([1.0, 0, 0]), np.array([65.0, 0, 0])
AFFINE = np.array([[0, 0, 1.5, -150], [0, 1.5, 0, -90], [1.5, 0, 0, -120], [0, 0, 0, 1]])
X, Y, Z = np.moveaxis(np.indices((160, 120, 200)), 0, -1).dot(AFFINE[:3, :3].T).T.swapaxes(1, 3)
X, Y, Z = X - 150, Y - 90, Z - 120
BODY = (np.abs(X) < 135) & (np.abs(Y) < 80)
LUNGS = ((np.abs(X) - 65) / 52) ** 2 + (Y / 65) ** 2 + (Z / 105) ** 2 < 1


def chest():
    return Scan.from_array(np.where(LUNGS, LUNG_HU, np.where(BODY, 40, -1000)), AFFINE)


@pytest.fixture(scope="module")
def sites():
    region = Region(LUNGS[::2, ::2, ::2], AFFINE @ np.diag([2, 2, 2, 1]), 5.0)
    return TumourSites.of(Sites.of(chest(), region))


def grown(sites, centre=CENTRE, diameter_mm=40, **kind):
    scan = chest()
    label = grow(scan, sites, centre, Growth(diameter_mm, LEFT, **kind), np.random.default_rng(1))
    return scan.hu, label


def test_a_tumour_has_the_place_and_volume_of_its_label(sites):
    hu, (centre_mm, diameter_mm, reach_mm) = grown(sites)
    dense = LUNGS & (hu > -400)
    points_mm = np.column_stack([X[dense], Y[dense], Z[dense]])
    assert points_mm.mean(axis=0) == pytest.approx(centre_mm, abs=1)
    assert np.cbrt(6 / np.pi * dense.sum()) * 1.5 == pytest.approx(diameter_mm, rel=0.02)
    assert np.linalg.norm(points_mm - centre_mm, axis=1).max() == pytest.approx(reach_mm, abs=2)
    assert diameter_mm == pytest.approx(40, rel=0.15)


def test_a_cavity_is_enclosed_air_and_counts_towards_the_size(sites):
    hu, (_, diameter_mm, _) = grown(sites, cavitary=True)
    wall = LUNGS & (hu > -400)
    whole = ndimage.binary_fill_holes(wall)
    assert (whole & ~wall).sum() > 0.02 * whole.sum()
    assert np.cbrt(6 / np.pi * whole.sum()) * 1.5 == pytest.approx(diameter_mm, rel=0.03)


def test_spicules_reach_out_of_the_tumour(sites):
    def beyond(**kind):
        hu, (centre_mm, _, reach_mm) = grown(sites, diameter_mm=20, **kind)
        away_mm = np.linalg.norm(np.stack([X, Y, Z], -1) - centre_mm, axis=-1)
        return (LUNGS & (hu > LUNG_HU + 150) & (away_mm > reach_mm + 2.5)).sum()

    assert beyond() == 0 < beyond(spicules=20)


def test_collapse_lies_behind_the_tumour(sites):
    hilum = np.array([35.0, 0, 0])
    plain, blocked = (LUNGS & (grown(sites, hilum, collapse_mm=mm)[0] > -400) for mm in (0, 35))
    assert X[blocked].max() == pytest.approx(35 + 20 + 35, abs=8)
    assert X[plain].max() < 65


def test_an_infiltrating_tumour_thickens_a_vessel_the_more_the_nearer(sites):
    def widths(infiltration_mm):
        scan = chest()
        scan.hu[LUNGS & ((X - 65) ** 2 + Y**2 < 5)] = 40
        growth = Growth(20, LEFT, infiltration_mm=infiltration_mm)
        grow(scan, sites, CENTRE, growth, np.random.default_rng(1))
        return [(LUNGS & (scan.hu > -400) & (z == Z)).sum() for z in (18, 27, 60)]

    (near, further, far), plain = widths(25), widths(0)
    assert len(set(plain)) == 1
    assert near > further >= far == plain[0]


def test_a_faint_tumour_fills_its_share_of_the_air(sites):
    hu, _ = grown(sites, diameter_mm=20, density=0.3)
    assert np.median(hu[(X - 65) ** 2 + Y**2 + Z**2 < 16]) == pytest.approx(
        -850 + 0.3 * 890, abs=25
    )


def test_one_that_would_hide_in_the_wall_changes_nothing(sites):
    hu, label = grown(sites, np.array([125.0, 0, 0]))
    assert label is None
    assert (hu == chest().hu).all()


def test_tumours_grow_at_every_place_and_stay_in_their_lung(sites):
    found, taken = [], Marks.of("a", [CENTRE], diameters_mm=20)
    for seed in range(6):
        scan = chest()
        found.append(
            grow_tumours(scan, sites, taken, np.random.default_rng(seed), masses=3, nodules=6)
        )
        assert (scan.hu[~BODY] == -1000).all()
        assert (scan.hu[(X - 65) ** 2 + Y**2 + Z**2 < 25] < -500).all()
    tumours = Marks.concatenate(found)
    at = {place: tumours.centres_mm[tumours.columns["site"] == place] for place in PLACES}
    assert all(len(at[place]) for place in PLACES.keys() - {"vessel"})  # this chest has none
    assert at["apex"][:, 2].min() > 40 and at["diaphragm"][:, 2].max() < -30
    assert np.abs(np.vstack([at["hilum"], at["mediastinum"]])[:, 0]).max() < 65


def test_a_partly_annotated_chest_hosts_tumours_but_gives_no_sure_negative(tmp_path):
    cases = [make_phantom("lung-nodule", 0, n) for n in range(2)]
    cases[1] = replace(cases[1], fully_annotated=False)
    recipe = load_recipe(tumour_copies=2, presume_healthy=True, cross_fit=False, validation_share=0)
    job = plain_job(cases, recipe, tmp_path)
    originals = [opened(each.case, prepare(each), 0) for each in job.preparations]
    copies = store_copies(job, originals, tmp_path / "copies", Budget())
    assert sorted(copy.case.fully_annotated for copy in copies) == [False, True]
    assert all(copy.case.lesions.diameters_mm.max() > 25 for copy in copies)

    first = FirstTier([*originals, *copies], [None] * 4, tmp_path / "graph", tmp_path, None)
    examples = examples_of(job, first, [0], training=True)
    wide = ~examples.labels & (examples.zooms > 2)
    assert {first.scans[row].origin for row in examples.scan_rows[wide]} == {cases[0].id}
    assert not originals[0].region().in_mask(examples.centres_mm[wide]).any()
