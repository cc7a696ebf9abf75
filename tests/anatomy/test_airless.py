"""Missing lung is named with its side, place and volume, and sound shapes are left alone."""

import re
from dataclasses import replace

import numpy as np
import pytest

from ctsieve import Scan, read_scan
from ctsieve.anatomy.airless import AirlessPart
from ctsieve.anatomy.header_checks import header_conflicts
from ctsieve.anatomy.lung import lung_region
from ctsieve.core.findings import Outline
from ctsieve.core.limits import LimitKind
from ctsieve.geometry.resampling import resampled
from ctsieve.phantoms import make_phantom
from tests import lung_disease as disease
from tests.anatomy.header_checks.changes import rearranged


@pytest.fixture(scope="module", params=["phantom", "LIDC-IDRI-0001"])
def chest(request):
    if request.param == "phantom":
        return resampled(make_phantom("lung-nodule", number=4).source, 2.5)
    shared = request.getfixturevalue("shared")
    return resampled(read_scan(shared / f"data/scans/{request.param}.zip"), 2.5)


@pytest.fixture(scope="module", params=["right", "left"])
def side(request, chest):
    return disease.Side(chest, request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_sound_chest_lacks_nothing(chest):
    region = lung_region(chest)
    assert (region.limits, region.missing.masses, region.missing.shape.mirrored) == ((), (), ())


def test_an_effusion_is_named_with_its_side_place_and_volume(side, rng):
    sick, points_mm = disease.effusion(side, 0.2, rng)
    (limit,) = lung_region(sick).limits
    assert limit.kind is LimitKind.MISSING_LUNG
    assert f"{side.name} lung" in limit and "at the back" in limit
    volume, *centre = re.search(r"about (.+) mL.*\((.+), (.+), (.+)\)", limit).groups()
    assert 0.5 < float(volume.replace(",", "")) / (len(points_mm) / 64) < 2
    assert np.linalg.norm(np.array(centre, float) - points_mm.mean(axis=0)) < 25


@pytest.mark.parametrize("lobe", ["upper", "lower"])
def test_a_collapsed_lobe_is_the_fault_of_the_lung_and_not_of_the_header(side, lobe, rng):
    sick = disease.collapse(side, lobe, rng)[0]
    region = lung_region(replace(sick, trust_header=True))
    assert region.limits[0].startswith(f"The {lobe} part of the {side.name} lung")
    assert "header" not in " ".join(region.limits)
    assert header_conflicts(sick, region) == ()


def test_patches_of_consolidation_are_named(side, rng):
    limits = lung_region(disease.consolidation(side, 10, rng)[0]).limits
    assert limits and all(f"{side.name} lung" in limit and " mL" in limit for limit in limits)


def test_a_raised_diaphragm_is_no_limit(side, rng):
    region = lung_region(disease.raised_diaphragm(side, 45, rng)[0])
    assert region.volume_ml < lung_region(side.scan).volume_ml - 200
    assert (region.limits, region.missing.masses) == ((), ())


@pytest.mark.parametrize(("hu", "is_lung"), [(35, True), (-100, False), (250, False)])
def test_fat_and_an_artery_are_no_missing_lung(chest, hu, is_lung):
    side = disease.Side(chest, "right")
    inside = side.ball(side.edge_mm(np.array([-1, 0, 0])) + np.array([12, 0, 0]), 50)
    sick = replace(chest, hu=np.where(inside, np.int16(hu), chest.hu))
    assert bool(lung_region(sick).missing.masses) == is_lung


def test_only_an_outline_that_holds_the_missing_lung_explains_it(side, rng):
    missing = lung_region(disease.mass(side, "apex", 70, rng)[0]).missing
    (part,) = missing.reported
    speck = Outline(side.ball(part.centre_mm, 10), side.scan.affine)
    assert len(missing.limits()) == len(missing.limits([speck])) == 1
    assert missing.limits([part.outline]) == ()


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_each_mirroring_is_told_and_loses_no_lung(chest, axis):
    mirrored = rearranged(chest, flips=(axis,))
    region = lung_region(mirrored)
    assert region.missing.shape.mirrored == (axis,)
    assert region.limits == ()
    (conflict,) = header_conflicts(mirrored)
    assert conflict.kind is LimitKind.HEADER and "header" in conflict


def test_missing_lung_in_a_mirrored_chest_lies_on_the_side_that_the_header_gives(chest, rng):
    sick = disease.mass(disease.Side(chest, "right"), "apex", 70, rng)[0]
    (limit,) = lung_region(rearranged(sick, flips=(2,))).limits
    assert "left lung" in limit


def test_lungs_that_are_hazy_throughout_are_limited(chest):
    lung = lung_region(chest).mask & (chest.hu < -280)
    assert lung_region(Scan(np.where(lung, np.int16(-280), chest.hu), chest.affine)).limits


def test_a_lost_lung_is_named_although_bowel_lies_in_its_place(shared):
    scan = read_scan(shared / "data/cancers/PD-1-Lung-00002.zip")
    (limit,) = lung_region(resampled(scan, 2.5)).limits
    assert limit.kind is LimitKind.MISSING_LUNG and "left lung" in limit


@pytest.mark.parametrize(("mass_probability", "count"), [(0.1, 1), (0.7, 0)])
def test_a_small_part_is_named_unless_it_is_left_to_the_networks(chest, mass_probability, count):
    side = disease.Side(chest, "left")
    ball = Outline(side.ball(side.edge_mm(np.array([-1, 0, 0])), 27), chest.affine)
    parts = (AirlessPart(ball, 0.65, mass_probability),)
    assert len(replace(lung_region(chest).missing, parts=parts).limits()) == count


def test_a_real_tumour_that_merges_with_the_hilum_and_the_aorta_is_named(shared):
    scan = read_scan(shared / "data/cancers/113_HM10395.zip")
    limit = lung_region(resampled(scan, 2.5)).limits[0]
    centre_mm = np.array(re.search(r"\((.+), (.+), (.+)\)", limit).groups(), float)
    assert "left lung" in limit and np.linalg.norm(centre_mm - (62, 144, -947)) < 30
