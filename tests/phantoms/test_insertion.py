from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from ctsieve import InputError, Marks, Scan
from ctsieve.geometry.resampling import resampled
from ctsieve.phantoms import insert_lesions
from ctsieve.phantoms.insertion.lesions import lump, sham
from ctsieve.phantoms.insertion.pasting import Host, HostPatch, edge_blur
from tests.phantom_cases import phantom

TASKS = ("lymph-node", "bone-lesion", "colon-polyp")


@cache
def inserted(task):
    host = phantom(task)
    return insert_lesions(host.source, task, 3, seed=1, known=host.lesions)


def changes(task):
    """The place and the change in HU of each voxel that differs from the host's."""
    host = phantom(task).source
    change = inserted(task).source.hu.astype(int) - host.hu
    return host.to_mm(np.argwhere(change)), change[change != 0]


def even_host(noise_hu):
    """A blurred ball of fat in air, whose noise has a grain."""
    rng = np.random.default_rng(0)
    radii = np.linalg.norm(np.indices((72, 72, 72)) - 35.6, axis=0)
    hu = ndimage.gaussian_filter(-1000 + 900 * np.clip(30.5 - radii, 0, 1), 0.8)
    noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape), (0, 0.5, 0.5))
    scan = Scan.from_array(hu + noise_hu * noise / noise.std(), np.eye(4)[[2, 1, 0, 3]])
    return Host(scan, resampled(scan, 2.5), rng)


@pytest.mark.parametrize("task", TASKS)
def test_each_annotation_lies_at_the_centre_of_added_tissue(task):
    points_mm, change = changes(task)
    lesions = inserted(task).lesions
    assert len(lesions) == 3
    for centre_mm, diameter_mm in zip(lesions.centres_mm, lesions.diameters_mm, strict=True):
        added = (np.linalg.norm(points_mm - centre_mm, axis=1) < diameter_mm) & (change > 60)
        found_mm = np.average(points_mm[added], axis=0, weights=change[added])
        assert np.linalg.norm(found_mm - centre_mm) < 0.2 * diameter_mm


def test_a_polyps_volume_is_that_of_the_gas_that_it_displaces():
    points_mm, change = changes("colon-polyp")
    case = inserted("colon-polyp")
    nearest = cdist(points_mm, case.lesions.centres_mm).argmin(axis=1)
    volumes_mm3 = np.bincount(nearest, change / 1040) * np.prod(case.source.spacing_mm)
    assert case.lesions.columns["volume_mm3"] == pytest.approx(volumes_mm3, rel=0.25)


@pytest.mark.parametrize("task", TASKS)
def test_only_lesions_and_as_many_healthy_look_alikes_are_touched(task):
    points_mm, change = changes(task)
    case = inserted(task)
    places = Marks.concatenate([case.lesions, case.rejected])
    distances_mm = cdist(points_mm, places.centres_mm)
    assert (distances_mm < places.diameters_mm + 8).any(axis=1).all()
    assert len(case.rejected) == 3
    for near in (distances_mm < places.diameters_mm / 2).T[3:]:
        assert change[near].std() > 3
        assert abs(change[near].mean()) < 5


@pytest.mark.parametrize("task", TASKS)
def test_known_lesions_are_left_alone_and_excluded(task):
    known, case = phantom(task).lesions, inserted(task)
    assert case.excluded.centres_mm == pytest.approx(known.centres_mm)
    assert (cdist(changes(task)[0], known.centres_mm) > known.diameters_mm / 2).all()
    assert {*case.excluded.scan_ids, *case.lesions.scan_ids, case.source.id} == {case.id}
    assert case.patient_id == phantom(task).id


def test_the_seed_decides_the_lesions():
    host, first = phantom("colon-polyp"), inserted("colon-polyp")
    again, other = (
        insert_lesions(host.source, "colon-polyp", 3, seed=seed, known=host.lesions)
        for seed in (1, 2)
    )
    assert np.array_equal(again.source.hu, first.source.hu)
    assert other.id != first.id
    assert not np.allclose(other.lesions.centres_mm, first.lesions.centres_mm)


@pytest.mark.parametrize(("axis", "blur"), [(0, 0.5), (1, 0.8), (2, 1.2)])
def test_the_scanners_blur_is_read_from_its_edges(axis, blur):
    across, along, _ = np.indices((30, 80, 8))
    hu = -1000 + 1000 * ndtr((across - 10 - 0.07 * along) / blur)
    assert edge_blur(np.moveaxis(hu, 0, axis), axis) == pytest.approx(blur, rel=0.05)


@pytest.mark.parametrize("noise_hu", [8, 40])
@pytest.mark.parametrize("healthy", [False, True])
def test_what_is_pasted_has_the_hosts_noise(noise_hu, healthy):
    host, centre_mm = even_host(noise_hu), np.full(3, 35.0)
    if healthy:
        sham(host, centre_mm, 26)
    else:
        patch = HostPatch(host, centre_mm, 17)
        patch.paste(patch.cover(lump(host.rng, [13] * 3, np.eye(3), 0)), lambda hu: 0 * hu + 50)
    core = host.scan.hu[30:41, 30:41, 30:41]
    assert core.mean() == pytest.approx(-100 if healthy else 50, abs=4)
    assert core.std() == pytest.approx(noise_hu, rel=0.2)


def test_a_scan_with_little_room_says_how_many_lesions_it_took(caplog):
    case = insert_lesions(phantom("bone-lesion").source, "bone-lesion", 60)
    assert f"room for only {len(case.lesions)} of the 60" in caplog.text


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("hu", [-1000, 1000])
def test_a_scan_without_a_site_is_refused(task, hu):
    with pytest.raises(InputError, match="no room"):
        insert_lesions(Scan.from_array(np.full((30, 30, 30), hu), np.eye(4)), task)


@pytest.mark.parametrize(
    ("task", "count", "message"),
    [("lung-nodule", 1, "Choose lymph-node"), ("lymph-node", 101, "count from 0 to 100")],
)
def test_what_cannot_be_inserted_is_refused(task, count, message):
    with pytest.raises(InputError, match=message):
        insert_lesions(phantom("lymph-node").source, task, count)
